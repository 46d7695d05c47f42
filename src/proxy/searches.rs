//! Runs a round's web tasks, all at once. A failure is a result for the model, and never the turn's.

use futures_util::future::join_all;

use super::exchange::Exchange;
use crate::conversation::{SearchFailure, SearchOptions, Source};
use crate::turn::{Found, Task};
use crate::web::{Cause, Domains, Page};

pub async fn run(exchange: &Exchange, tasks: Vec<(Task, SearchOptions)>) -> Vec<Found> {
    let Some(web) = &exchange.proxy.web else { return Vec::new() };
    let run = |(task, terms): (Task, SearchOptions)| async move {
        let domains = &Domains { allowed: terms.allowed_domains, blocked: terms.blocked_domains };
        let (tool, provider, outcome) = match task {
            Task::Search { query, limit } => {
                ("search", web.search_provider(), web.search(&query, limit, domains).await)
            }
            Task::Read { url, char_limit, offset } => (
                "extract",
                web.extract_provider(),
                web.read(&url, char_limit, offset, domains).await.map(|page| vec![page]),
            ),
        };
        exchange.proxy.metrics.count_web(tool, provider, outcome.is_ok());
        let source = |Page { url, title, text }| Source { url, title, text };
        outcome.map(|pages| pages.into_iter().map(source).collect()).map_err(|error| {
            tracing::warn!(
                id = exchange.ticket.id,
                tool,
                provider,
                // It may quote the query or the address, which the model wrote.
                error = exchange.proxy.config.log.content.then_some(&error.message),
                cause = ?error.cause,
                fix = error.fix,
                "web tool failed"
            );
            let failure = match error.cause {
                Cause::BadInput => SearchFailure::BadInput,
                Cause::RateLimit => SearchFailure::TooManyRequests,
                Cause::Unavailable => SearchFailure::Unavailable,
            };
            (failure, error.message)
        })
    };
    join_all(tasks.into_iter().map(run)).await
}
