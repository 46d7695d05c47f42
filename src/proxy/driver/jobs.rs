//! Runs a round's jobs, all at once. A failure is a result for the model, and never the turn's.

use futures_util::future::join_all;

use super::link::Link;
use crate::conversation::{SearchFailure, Source};
use crate::turn::{Job, JobResult, Task};
use crate::web::{Cause, Domains, Page};

pub async fn run(link: &Link, jobs: Vec<Job>) -> Vec<JobResult> {
    let Some(web) = &link.proxy.web else { return Vec::new() };
    let run = |Job { task, options, most_chars }| async move {
        let domains = &Domains { allowed: options.allowed_domains, blocked: options.blocked_domains };
        let (tool, provider, outcome) = match task {
            Task::Search { query, limit } => {
                ("search", web.search_provider(), web.search(&query, limit, domains).await)
            }
            Task::Fetch { url, char_limit, offset } => (
                "extract",
                web.extract_provider(),
                web.read(&url, Some(char_limit.unwrap_or(web.char_limit()).min(most_chars)), offset, domains)
                    .await
                    .map(|page| vec![page]),
            ),
        };
        link.proxy.shared.metrics.count_web(tool, provider, outcome.is_ok());
        let source = |Page { url, title, text }| Source { url, title, text };
        outcome.map(|pages| pages.into_iter().map(source).collect()).map_err(|error| {
            tracing::warn!(
                id = link.request.id,
                tool,
                provider,
                // It may quote the query or the address, which the model wrote.
                error = link.proxy.config.log.content.then_some(&error.message),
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
    join_all(jobs.into_iter().map(run)).await
}
