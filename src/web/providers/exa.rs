use serde_json::json;

use super::domains::with_domains;
use crate::web::api::{Extract, Provider, Search};
use crate::web::error::Error;
use crate::web::reply::{page, text};

pub static PROVIDER: Provider = Provider {
    key_header: "x-api-key",
    extract: Some(Extract {
        request: |api, url| api.post("/contents").json(&json!({ "urls": [url], "text": true })),
        // A URL that failed shows only among the statuses.
        reply: |reply, url| match reply.entry("/statuses", url)?.filter(|status| status["status"] == "error")
        {
            Some(status) => Err(Error::page(text(&status["error"]["tag"]))),
            None => Ok(reply
                .entry("/results", url)?
                .map(|found| page(found, ["url", "text"]))
                .unwrap_or_default()),
        },
    }),
    ..Provider::hosted("exa", "https://api.exa.ai", "EXA_API_KEY", SEARCH)
};

const SEARCH: Search = Search {
    request: |api, query| {
        let body =
            json!({ "query": query.text, "numResults": query.limit, "contents": { "highlights": true } });
        api.post("/search").json(&with_domains(body, query, ["includeDomains", "excludeDomains"]))
    },
    reply: |reply| reply.pages("/results", ["url", "highlights"]),
};
