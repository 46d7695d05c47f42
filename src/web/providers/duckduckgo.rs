//! DuckDuckGo has no results API, so this reads its page for browsers without JavaScript.

use dom_query::Selection;

use super::domains::with_sites;
use crate::web::address::parse_url;
use crate::web::api::{Provider, Search};
use crate::web::error::{Cause, Error};
use crate::web::page::Page;
use crate::web::reply::unexpected;
use crate::web::{budget, html};

const THROTTLED: &str = "DuckDuckGo is throttling this address; wait, or set web.search to another provider";

pub static PROVIDER: Provider = Provider {
    key_variable: None,
    is_detected: false,
    statuses: &[(202, THROTTLED), (403, THROTTLED), (429, THROTTLED)],
    ..Provider::hosted("duckduckgo", "https://html.duckduckgo.com", "", SEARCH)
};

const SEARCH: Search = Search {
    request: |api, query| api.post("/html/").form(&[("q", &*with_sites(query)), ("b", ""), ("l", "wt-wt")]),
    reply: |reply| {
        let document = html::parse(reply.text, "").ok_or_else(unexpected)?;
        if document.select("form#challenge-form").exists() {
            return Err(Error {
                cause: Cause::RateLimit,
                ..Error::provider("it asked for proof of a human", THROTTLED)
            });
        }
        if !document.select("#links, .no-results").exists() {
            return Err(unexpected());
        }
        Ok(document.select("#links > div.web-result").iter().filter_map(|result| hit(&result)).collect())
    },
};

fn hit(result: &Selection) -> Option<Page> {
    let link = result.select_single("h2 a");
    let mut url = parse_url(link.attr("href")?.trim_start_matches("//")).ok()?;
    // Its own links are advertisements, or redirects that name their target.
    if url.domain() == Some("duckduckgo.com") {
        url = parse_url(&url.query_pairs().find(|(key, _)| key == "uddg")?.1).ok()?;
    }
    let (title, text) =
        (link.text().to_string(), result.select_single(".result__snippet").text().to_string());
    // Results that nest each hold the text of all within, so it is cut at once.
    (url.domain() != Some("duckduckgo.com")).then(|| budget::clip_hit(Page { url: url.into(), title, text }))
}
