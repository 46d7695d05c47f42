//! Every provider against a mock of its documented API.

use crate::rig::*;
use crate::web::{call, result_of};

const URL: &str = "https://sea.test/tides";

/// What the model is told, what the provider was sent, and the proxy.
fn try_provider(name: &str, tool: &str, status: u16, reply: impl ToString) -> (Value, Message, Proxy) {
    let reply = reply.to_string();
    let mock = Backend::start(move |exchange| exchange.json(status, &reply));
    let mut settings = vec![format!("web_provider={name}"), format!("web_{name}_url={}", mock.url)];
    settings
        .extend((!["searxng", "duckduckgo"].contains(&name)).then(|| format!("web_{name}_api_key=sesame")));
    let arguments =
        if tool == "web_search" { json!({"query": "high tide", "limit": 3}) } else { json!({"urls": [URL]}) };
    let (result, proxy) =
        result_of(&settings.iter().map(String::as_str).collect::<Vec<_>>(), &call(tool, arguments));
    (result, mock.seen("/").remove(0), proxy)
}

fn duckduckgo(results: &str) -> Value {
    format!("<div id=links>{results}</div>").into()
}

fn text(reply: &Value) -> String {
    reply.as_str().map_or_else(|| reply.to_string(), str::to_owned)
}

#[test]
fn searches_are_mapped_both_ways() {
    let hit = |key: &str, value: Value| json!([{"url": URL, "link": URL, "title": "Tides", key: value}]);
    let noon = || Value::from("At noon.");
    let written = |results| json!({"output": [{"content": [{"type": "output_text", "text": format!("Here: {}", json!({"results": results}))}]}]});
    let page = |href| {
        format!(
            "<div class=web-result><h2><a href='{href}'>Tides</a></h2><a class=result__snippet>At <b>noon</b>.</a></div>"
        )
    };
    let ducks = page("https://duckduckgo.com/y.js?ad=1")
        + &page("//duckduckgo.com/l/?uddg=https%3A%2F%2Fsea.test%2Ftides");
    for (name, line, header, sent, found, empty) in [
        (
            "searxng",
            "GET /search?q=high+tide&format=json ",
            "",
            "",
            json!({"results": hit("content", noon())}),
            json!({"results": []}),
        ),
        (
            "brave",
            "GET /res/v1/web/search?q=high+tide&count=3&",
            "x-subscription-token",
            "",
            json!({"web": {"results": hit("description", noon())}}),
            json!({}),
        ),
        ("duckduckgo", "POST /html/ ", "", "q=high+tide&b=", duckduckgo(&ducks), duckduckgo("")),
        (
            "tavily",
            "POST /search ",
            "authorization",
            r#""max_results":3"#,
            json!({"results": hit("content", noon())}),
            json!({"results": []}),
        ),
        (
            "exa",
            "POST /search ",
            "x-api-key",
            r#""numResults":3"#,
            json!({"results": hit("highlights", json!(["At", "noon."]))}),
            json!({"results": []}),
        ),
        (
            "parallel",
            "POST /v1/search ",
            "x-api-key",
            r#""search_queries":["high tide"]"#,
            json!({"results": hit("excerpts", json!(["At noon."]))}),
            json!({"results": []}),
        ),
        (
            "firecrawl",
            "POST /v2/search ",
            "authorization",
            r#""limit":3"#,
            json!({"success": true, "data": {"web": hit("description", noon())}}),
            json!({"success": true, "data": {}}),
        ),
        (
            "scavio",
            "POST /api/v2/google ",
            "authorization",
            r#""query":"high tide""#,
            json!({"organic_results": hit("snippet", noon())}),
            json!({}),
        ),
        (
            "xai",
            "POST /v1/responses ",
            "authorization",
            r#""type":"web_search""#,
            written(hit("description", noon())),
            written(json!([])),
        ),
    ] {
        let (result, request, _) = try_provider(name, "web_search", 200, text(&found));
        assert_eq!(
            result,
            json!({"results": [{"title": "Tides", "url": URL, "description": "At noon."}]}),
            "{name}"
        );
        assert!(request.line.starts_with(line) && request.text().contains(sent), "{request:?}");
        assert!(header.is_empty() || request.header(header).ends_with("sesame"), "{name}");
        assert_eq!(try_provider(name, "web_search", 200, text(&empty)).0, json!({"results": []}), "{name}");
    }
    let cited = try_provider("xai", "web_search", 200, json!({"output": [], "citations": [URL]})).0;
    assert_eq!(cited["results"][0]["url"], URL);
}

#[test]
fn pages_are_mapped_both_ways() {
    let page = |key: &str| json!({"results": [{"url": URL, key: "At noon."}]});
    for (name, path, found, failed) in [
        (
            "tavily",
            "/extract",
            page("raw_content"),
            json!({"results": [], "failed_results": [{"url": URL, "error": "gone 404"}]}),
        ),
        (
            "exa",
            "/contents",
            page("text"),
            json!({"results": [], "statuses": [{"id": URL, "status": "error", "error": {"tag": "404"}}]}),
        ),
        (
            "parallel",
            "/v1/extract",
            page("full_content"),
            json!({"results": [], "errors": [{"url": URL, "error_type": "http_404"}]}),
        ),
        (
            "firecrawl",
            "/v2/scrape",
            json!({"data": {"markdown": "At noon."}}),
            json!({"data": {"markdown": "x", "metadata": {"statusCode": 404}}}),
        ),
        (
            "scavio",
            "/api/v1/extract",
            json!({"data": {"content": "At noon."}}),
            json!({"error": {"message": "404"}}),
        ),
    ] {
        let (result, request, _) = try_provider(name, "web_extract", 200, found);
        assert!(
            result["results"][0]["content"] == "At noon."
                && request.target() == path
                && request.text().contains(URL),
            "{name}"
        );
        assert_has(&try_provider(name, "web_extract", 200, failed).0["results"][0]["error"], &["404"]);
    }
}

#[test]
fn a_failure_is_an_error_for_the_model_and_a_fix_for_the_operator() {
    let error = |message| json!({"error": {"message": message}});
    for (name, status, reply, fix) in [
        ("searxng", 403, json!("Forbidden"), "search.formats"),
        ("searxng", 429, json!(""), "server.limiter"),
        ("searxng", 500, json!({"error": "search error"}), "see the status"),
        (
            "searxng",
            200,
            json!({"results": [], "unresponsive_engines": [["google", "timeout"]]}),
            "other engines",
        ),
        ("searxng", 200, json!("<html>"), "base URL"),
        (
            "brave",
            422,
            json!({"error": {"code": "SUBSCRIPTION_TOKEN_INVALID", "detail": "invalid"}}),
            "web.brave_api_key",
        ),
        ("brave", 429, json!({"error": {"code": "RATE_LIMITED"}}), "limiting the rate"),
        ("duckduckgo", 202, duckduckgo(""), "throttling"),
        ("duckduckgo", 200, json!("<form id=challenge-form>"), "throttling"),
        ("tavily", 401, json!({"detail": {"error": "bad key sesame"}}), "web.tavily_api_key"),
        ("tavily", 432, json!({"detail": {"error": "plan"}}), "over its plan"),
        ("exa", 200, json!({"message": "quota exceeded"}), "credit"),
        ("exa", 402, json!({"error": "no credit"}), "out of credit"),
        ("exa", 401, json!({"error": "bad key"}), "web.exa_api_key"),
        ("parallel", 401, error("bad key"), "web.parallel_api_key"),
        ("parallel", 429, error("slow down"), "limiting the rate"),
        ("firecrawl", 200, json!({"success": false, "error": "failed"}), "see the status"),
        ("firecrawl", 402, json!({"success": false, "error": "no credit"}), "out of credit"),
        ("scavio", 429, json!({"error": "slow down"}), "limiting the rate"),
        ("scavio", 401, error("bad key"), "web.scavio_api_key"),
        ("xai", 200, error("overloaded"), "see the status"),
        ("xai", 200, json!({"output": []}), "web.xai_model"),
    ] {
        let (result, _, proxy) = try_provider(name, "web_search", status, text(&reply));
        assert!(
            result["error"].as_str().is_some_and(|error| error.starts_with(name)),
            "{name} {status}: {result}"
        );
        assert!(!proxy.logged(fix).contains("sesame") && !result.to_string().contains("sesame"));
    }
    let silent = Backend::start(|exchange| exchange.wait_for_close());
    let settings = [&format!("web_searxng_url={}", silent.url), "web_timeout=200ms"];
    assert_has(result_of(&settings, &call("web_search", json!({"query": "a"}))).0, &["timed out"]);
}
