use super::domains::with_sites;
use crate::web::api::{Provider, Search};

pub static PROVIDER: Provider = Provider {
    key_header: "x-subscription-token",
    ..Provider::hosted("brave", "https://api.search.brave.com", "BRAVE_SEARCH_API_KEY", SEARCH)
};

const SEARCH: Search = Search {
    request: |api, query| {
        // Brave refuses more than 50 words or 400 characters.
        let words = with_sites(query).split_whitespace().take(50).collect::<Vec<_>>().join(" ");
        let fields = [
            ("q", crate::web::budget::head(&words, 400)),
            ("count", &query.limit.to_string()),
            ("text_decorations", "false"),
        ];
        api.get("/res/v1/web/search").header("accept", "application/json").query(&fields)
    },
    reply: |reply| reply.pages("/web/results", ["url", "description"]),
};
