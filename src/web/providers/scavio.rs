use serde_json::json;

use super::domains::with_sites;
use crate::web::api::{Extract, Provider, Search};
use crate::web::reply::{page, unexpected};

pub static PROVIDER: Provider = Provider {
    extract: Some(Extract {
        request: |api, url| api.post("/api/v1/extract").json(&json!({ "url": url, "format": "markdown" })),
        reply: |reply, _| Ok(page(reply.json.get("data").ok_or_else(unexpected)?, ["url", "content"])),
    }),
    ..Provider::hosted("scavio", "https://api.scavio.dev", "SCAVIO_API_KEY", SEARCH)
};

const SEARCH: Search = Search {
    request: |api, query| api.post("/api/v2/google").json(&json!({ "query": with_sites(query) })),
    reply: |reply| reply.pages("/organic_results", ["link", "snippet"]),
};
