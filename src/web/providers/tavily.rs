use serde_json::json;

use super::domains::with_domains;
use crate::web::api::{Extract, Provider, Search};
use crate::web::error::Error;
use crate::web::reply::{page, text};

pub static PROVIDER: Provider = Provider {
    extract: Some(Extract {
        request: |api, url| api.post("/extract").json(&json!({ "urls": [url], "format": "markdown" })),
        reply: |reply, url| match (reply.entry("/failed_results", url)?, reply.entry("/results", url)?) {
            (Some(failed), found) if found.is_none() || failed["url"] == url => {
                Err(Error::page(text(&failed["error"])))
            }
            (_, found) => Ok(found.map(|found| page(found, ["url", "raw_content"])).unwrap_or_default()),
        },
    }),
    ..Provider::hosted("tavily", "https://api.tavily.com", "TAVILY_API_KEY", SEARCH)
};

const SEARCH: Search = Search {
    request: |api, query| {
        let body = json!({ "query": query.text, "max_results": query.limit });
        api.post("/search").json(&with_domains(body, query, ["include_domains", "exclude_domains"]))
    },
    reply: |reply| reply.pages("/results", ["url", "content"]),
};
