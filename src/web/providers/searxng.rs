use serde_json::Value;

use super::domains::with_sites;
use crate::web::api::{Provider, Search};
use crate::web::error::Error;
use crate::web::reply::{page, text};

pub static PROVIDER: Provider = Provider {
    url: None,
    url_variable: Some("SEARXNG_URL"),
    key_variable: None,
    statuses: &[
        (403, "SearXNG has its JSON format switched off; add json to search.formats in its settings.yml"),
        (429, "SearXNG's limiter blocks API clients; set server.limiter to false in its settings.yml"),
    ],
    ..Provider::hosted("searxng", "", "", SEARCH)
};

const SEARCH: Search = Search {
    request: |api, query| api.get("/search").query(&[("q", &*with_sites(query)), ("format", "json")]),
    reply: |reply| {
        let (mut results, silent) =
            (reply.results("/results")?.to_vec(), reply.list("/unresponsive_engines")?);
        if results.is_empty() && !silent.is_empty() {
            let silent: Vec<_> = silent.iter().map(text).collect();
            let message = format!("its engines did not answer: {}", silent.join(", "));
            return Err(Error::provider(message, "see SearXNG's log, or enable other engines"));
        }
        let score = |result: &Value| result["score"].as_f64().unwrap_or(0.0);
        results.sort_by(|one, other| score(other).total_cmp(&score(one)));
        Ok(results.iter().map(|result| page(result, ["url", "content"])).collect())
    },
};
