use serde_json::json;

use super::domains::with_sites;
use crate::web::api::{Extract, Provider, Search};
use crate::web::error::Error;
use crate::web::page::Page;
use crate::web::reply::{text, unexpected};

pub static PROVIDER: Provider = Provider {
    url_variable: Some("FIRECRAWL_API_URL"),
    extract: Some(Extract {
        request: |api, url| {
            api.post("/v2/scrape")
                .json(&json!({ "url": url, "formats": ["markdown"], "onlyMainContent": true }))
        },
        reply: |reply, url| {
            let data = reply.json.get("data").ok_or_else(unexpected)?;
            match data["metadata"]["statusCode"].as_u64() {
                Some(status @ 400..) => Err(Error::page(format!("status {status}"))),
                _ => Ok(Page {
                    url: url.into(),
                    title: text(&data["metadata"]["title"]),
                    text: text(&data["markdown"]),
                }),
            }
        },
    }),
    ..Provider::hosted("firecrawl", "https://api.firecrawl.dev", "FIRECRAWL_API_KEY", SEARCH)
};

const SEARCH: Search = Search {
    request: |api, query| {
        api.post("/v2/search").json(&json!({ "query": with_sites(query), "limit": query.limit }))
    },
    reply: |reply| reply.pages("/data/web", ["url", "description"]),
};
