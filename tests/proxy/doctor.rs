//! `doctor`, on each verdict.

use crate::rig::*;

const WEATHER: &str =
    "<tool_call>\n<function=get_weather>\n<parameter=city>\nLisbon\n</parameter>\n</function>\n</tool_call>";

/// Answers the request with native tools by `direct`, and one with them in the prompt by `prompted`.
fn model(
    direct: impl Fn(&mut Exchange) + Send + Sync,
    prompted: &'static str,
) -> impl Fn(&mut Exchange) + Send + Sync {
    move |exchange| match exchange.path() {
        "/v1/models" => exchange.json(200, json!({"data": [{"id": "an-embedder"}, {"id": "m"}]})),
        "/api/ps" => exchange.json(200, json!({"models": [{"name": "m", "context_length": 4096}]})),
        _ if exchange.request.text().contains(r#""tools":"#) => direct(exchange),
        _ => exchange.say(prompted),
    }
}

#[track_caller]
fn check(verdict: &str, is_ok: bool, words: &[&str], answer: impl Fn(&mut Exchange) + Send + Sync + 'static) {
    let backend = Backend::start(answer);
    let output = run(&["doctor", "--json", "--upstream", &backend.url], &[], b"");
    let findings: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        json!([findings["verdict"], findings["model"], output.status.success()]),
        json!([verdict, "m", is_ok]),
        "{findings}"
    );
    assert_has(
        String::from_utf8(run(&["doctor", "--upstream", &backend.url], &[], b"").stdout).unwrap(),
        words,
    );
}

#[test]
fn each_verdict_is_given_in_plain_words() {
    let native = Said { native: Some(("get_weather", json!({"city": "Lisbon"}))), ..Said::default() };
    check("native", true, &["native, structured calls"], model(saying(&[native]), ""));
    check("text", true, &["in the qwen-xml format", "<function=get_weather>"], model(saying(&[WEATHER]), ""));
    check(
        "unreadable",
        false,
        &["ends inside the call", "tools.retries"],
        model(saying(&[&WEATHER[..50]]), ""),
    );

    let refuse =
        |exchange: &mut Exchange| exchange.json(400, r#"{"error":{"message":"m does not support tools"}}"#);
    check("refused", true, &["refuses tools", "into the prompt"], model(refuse, WEATHER));
    check("swallowed", true, &["swallowed", "asks again"], ollama(true, model(saying(&[""]), WEATHER)));
    check("ignored", false, &["ignores tools", "--mode prompt"], model(saying(&["No idea."]), WEATHER));

    let counted = |exchange: &mut Exchange| {
        exchange.json(200, Chat.whole(&"No.".into()).to_string().replace(":11,", ":99,"))
    };
    check(
        "no_call",
        false,
        &["did not call it", "Up to 32768 tokens", "repeat penalty"],
        ollama(true, model(counted, "No.")),
    );
    check(
        "error",
        false,
        &["status 500: broken"],
        model(|exchange| exchange.json(500, r#"{"error":"broken"}"#), ""),
    );
}

#[test]
fn a_backend_that_cannot_be_asked_is_named() {
    let backend = Backend::start(|exchange| exchange.json(401, "{}"));
    let output = run(&["doctor", "--upstream", &backend.url], &[], b"");
    assert!(
        !output.status.success() && String::from_utf8(output.stderr).unwrap().contains("upstream.api_key")
    );
}

#[test]
fn the_web_providers_are_shown_and_tried() {
    let (backend, searxng) =
        (Backend::start(model(saying(&[WEATHER]), "")), Backend::start(|exchange| exchange.json(403, "")));
    let output =
        run(&["doctor", "--upstream", &backend.url], &[&format!("web_searxng_url={}", searxng.url)], b"");
    assert_has(
        String::from_utf8(output.stdout).unwrap(),
        &["search by searxng, pages by builtin", "search.formats"],
    );
}

#[test]
fn a_whole_loop_is_tried_on_each_wire_and_the_window_is_compared() {
    let backend = Backend::start(|exchange| match exchange.path() {
        "/v1/models" => exchange.json(200, json!({"data": [{"id": "m"}]})),
        "/props" => exchange
            .json(200, json!({"chat_template": "tools", "default_generation_settings": {"n_ctx": 4096}})),
        "/v1/chat/completions" | "/v1/messages" => {
            exchange.say(if exchange.request.text().contains("sunny") { "It is sunny." } else { WEATHER })
        }
        _ => exchange.json(404, r#"{"error":"not found"}"#),
    });
    let output = run(&["doctor", "--json", "--upstream", &backend.url], &[], b"");
    let findings: Value = serde_json::from_slice(&output.stdout).unwrap();
    let row = |trial: &Value| json!([trial["wire"], trial["translated_to"], trial["call"], trial["answer"]]);
    assert_eq!(
        Value::from_iter(list(&findings["wires"]).iter().map(row)),
        json!([
            ["chat", null, true, true],
            ["ollama", "chat", true, true],
            ["messages", null, true, true],
            ["responses", "chat", true, true],
            ["gemini", "chat", true, true]
        ])
    );
    assert_eq!(findings["window"]["tokens"], 4096);
    assert_has(&findings["window"]["fix"], &["-c 32768"]);
    assert_has(String::from_utf8(output.stderr).unwrap(), &["on the responses wire ..."]);
}

#[test]
fn a_call_that_fails_its_schema_is_named() {
    let native = Said { native: Some(("get_weather", json!({"town": "Lisbon"}))), ..Said::default() };
    check("native", true, &["fails its schema", "city"], model(saying(&[native]), ""));
}
