use serde_json::json;

use super::domains::with_domains;
use crate::web::api::{Extract, Provider, Search};
use crate::web::error::Error;
use crate::web::reply::{page, text};

pub static PROVIDER: Provider = Provider {
    key_header: "x-api-key",
    extract: Some(Extract {
        request: |api, url| {
            api.post("/v1/extract")
                .json(&json!({ "urls": [url], "advanced_settings": { "full_content": true } }))
        },
        reply: |reply, url| match (reply.entry("/errors", url)?, reply.entry("/results", url)?) {
            (Some(failed), found) if found.is_none() || failed["url"] == url => {
                Err(Error::page(text(&failed["error_type"])))
            }
            (_, Some(found)) if found["full_content"].is_null() => Ok(page(found, ["url", "excerpts"])),
            (_, found) => Ok(found.map(|found| page(found, ["url", "full_content"])).unwrap_or_default()),
        },
    }),
    ..Provider::hosted("parallel", "https://api.parallel.ai", "PARALLEL_API_KEY", SEARCH)
};

const SEARCH: Search = Search {
    request: |api, query| {
        let mut settings = json!({ "max_results": query.limit });
        if !query.domains.is_empty() {
            settings["source_policy"] =
                with_domains(json!({}), query, ["include_domains", "exclude_domains"]);
        }
        let body =
            json!({ "search_queries": [query.text], "objective": query.text, "advanced_settings": settings });
        api.post("/v1/search").json(&body)
    },
    reply: |reply| reply.pages("/results", ["url", "excerpts"]),
};
