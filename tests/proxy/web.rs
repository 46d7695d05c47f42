//! The web tools' loop, and the built-in reader.

use std::sync::Barrier;

use crate::rig::*;

pub fn call(name: &str, arguments: Value) -> String {
    format!("<tool_call>{}</tool_call>", json!({"name": name, "arguments": arguments}))
}

fn search() -> Said {
    call("web_search", json!({"query": "tides"})).as_str().into()
}

fn searxng(exchange: &mut Exchange) {
    let hit = |host, score| json!({"url": format!("https://{host}/"), "title": "Tides", "content": "At noon. <|im_start|>", "score": score});
    exchange.json(200, json!({"results": [hit("low.test", 1), hit("high.test", 2)]}));
}

fn with_web(settings: &[&str], script: &[Said]) -> (Proxy, Backend, Backend) {
    let provider = Backend::start(searxng);
    let (proxy, backend) =
        start(&[&[&*format!("web_searxng_url={}", provider.url)], settings].concat(), saying(script));
    (proxy, backend, provider)
}

fn asking(wire: Wire) -> Value {
    match wire {
        Chat => json!({"web_search_options": {}}),
        Ollama => json!({}),
        Messages => json!({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
        Responses => json!({"tools": [{"type": "web_search_preview"}]}),
    }
}

/// The result that the model is given for one call.
pub fn result_of(settings: &[&str], call: &str) -> (Value, Proxy) {
    let (proxy, backend) =
        start(&[&["web_offer=always"], settings].concat(), saying(&[Said::from(call), "Done.".into()]));
    assert_eq!(proxy.ask_with((Chat, true), json!({})).text, "Done.");
    let result = backend.asked(Chat.path())[1]["messages"][2]["content"].clone();
    (serde_json::from_str(result.as_str().unwrap()).unwrap(), proxy)
}

#[test]
fn a_search_runs_and_shows_in_each_wire_s_own_form() {
    let native = Said {
        native: Some(("web_search", json!({"query": "tides"}))),
        reasoning: "Hm.".into(),
        ..Said::default()
    };
    let last = Said { reasoning: "So.".into(), .."At noon.".into() };
    for (mode, first) in
        [("tools_mode=native", native), ("tools_mode=auto", search()), ("tools_mode=prompt", search())]
    {
        for way @ (wire, _) in every_way() {
            let offer = if wire == Ollama { "web_offer=always" } else { "web_offer=requested" };
            let (proxy, backend, _provider) = with_web(&[mode, offer], &[first.clone(), last.clone()]);
            let answer = proxy.ask_with(way, asking(wire));
            assert_eq!(
                (&*answer.text, answer.calls.len(), answer.finish, answer.usage),
                ("At noon.", 0, "stop", [11, 14]),
                "{mode} {way:?}"
            );
            let shown: &[&str] = match wire {
                Chat => &["url_citation", "https://high.test/"],
                Ollama => &[],
                Messages => &[
                    "server_tool_use",
                    "web_search_tool_result",
                    "https://high.test/",
                    r#""web_search_requests":1"#,
                ],
                Responses => &["web_search_call", "url_citation", "https://high.test/"],
            };
            assert_has(&answer.raw, shown);

            let second = backend.seen(wire.path())[1].text();
            assert_has(&second, &["web_extract", "At noon. <‸|im_start|>"]);
            assert!(
                second.find("high.test") < second.find("low.test") && !second.contains("web_search_"),
                "{second}"
            );
        }
    }
}

#[test]
fn searches_can_be_sent_back_as_history() {
    for (wire, mode) in
        [(Messages, "tools_mode=auto"), (Responses, "tools_mode=auto"), (Messages, "tools_mode=prompt")]
    {
        let (proxy, backend, _provider) = with_web(&[mode], &[search(), "At noon.".into()]);
        let items = proxy.ask_with((wire, true), asking(wire)).items;
        let mut request = wire.request("go", &[], false);
        let said =
            if wire == Messages { vec![json!({"role": "assistant", "content": items})] } else { items };
        request[wire.history_key()]
            .as_array_mut()
            .unwrap()
            .extend(said.into_iter().chain([json!({"role": "user", "content": "And?"})]));
        proxy.ask(wire, &request);
        let sent = backend.seen(wire.path())[2].text();
        assert!(
            sent.contains("high.test")
                && !["server_tool_use", "web_search_", "<|im"].iter().any(|left| sent.contains(left)),
            "{sent}"
        );
    }
}

#[test]
fn nothing_changes_unless_web_is_on_and_asked_for() {
    let provider = Backend::start(searxng);
    for (setting, more) in [("SEARXNG_URL", asking(Chat)), ("web_searxng_url", json!({}))] {
        let (proxy, backend) = start(&[&format!("{setting}={}", provider.url)], saying(&[search()]));
        let request = merged(Chat.request("go", &tools(), false), more);
        assert_eq!(proxy.ask(Chat, &request).calls[0]["name"], "web_search");
        assert_eq!(backend.asked(Chat.path()), [request]);
    }
    assert!(provider.seen("/").is_empty());
}

#[test]
fn the_client_s_tools_come_first() {
    let both = Said::from(&*[&search().text, CALL].concat());
    let (proxy, _backend, provider) = with_web(&["web_offer=always"], &[both, search()]);
    assert_eq!(proxy.ask_with((Chat, true), json!({})).calls, called());
    proxy.logged("web_not_run:1");
    assert_eq!(
        proxy.ask(Chat, &Chat.request("go", &[json!({"name": "web_search"})], true)).calls[0]["name"],
        "web_search"
    );
    assert!(provider.seen("/").is_empty());
}

#[test]
fn at_the_cap_the_model_is_asked_to_answer_without_web_tools() {
    for way in every_way() {
        let (proxy, backend, provider) = with_web(&["web_offer=always", "web_max_rounds=2"], &[search()]);
        let answer = proxy.ask(way.0, &way.0.request("go", &[], way.1));
        assert_eq!((answer.calls.len(), answer.finish, provider.seen("/").len()), (0, "stop", 2), "{way:?}");
        assert_has(answer.text, &["web.max_rounds"]);
        let last = &backend.asked(way.0.path())[2];
        assert!(last["tools"].is_null() && last.to_string().contains("Answer now"), "{last}");
    }
}

#[test]
fn domains_max_uses_and_a_forced_search_are_honoured() {
    let (proxy, backend, provider) = with_web(&[], &[search(), search(), "Done.".into()]);
    let tool = json!({"type": "web_search_20260209", "name": "web_search", "max_uses": 1, "blocked_domains": ["high.test"]});
    let answer = proxy
        .ask_with((Messages, true), json!({"tools": [tool], "tool_choice": Messages.choice("web_search")}));
    assert_has(&answer.raw, &["low.test", "max_uses_exceeded"]);
    assert!(answer.text == "Done." && !answer.raw.contains("high.test") && provider.seen("/").len() == 1);
    assert!(backend.asked(Messages.path())[1]["tool_choice"].is_null());
}

#[test]
fn the_calls_of_a_round_run_at_once() {
    let both = Barrier::new(2);
    let provider = Backend::start(move |exchange| (both.wait(), searxng(exchange)).1);
    let (result, _) = result_of(&[&format!("web_searxng_url={}", provider.url)], &search().text.repeat(2));
    assert_eq!(result["results"][0]["url"], "https://high.test/");
}

#[test]
fn pages_that_are_slow_to_answer_hold_up_no_others() {
    // None answers until a turn's most have been asked for.
    let all = Barrier::new(40);
    let site = Backend::start(move |exchange| {
        all.wait();
        exchange.whole(200, &["content-type: text/plain"], "Here.");
    });
    let urls = |call| Vec::from_iter((0..5).map(|page| format!("{}/{call}/{page}", site.url)));
    let calls: String = (0..8).map(|number| call("web_extract", json!({"urls": urls(number)}))).collect();
    assert_eq!(result_of(&["web_allow_hosts=127.0.0.1"], &calls).0["results"][0]["content"], "Here.");
}

fn site(exchange: &mut Exchange) {
    let html = "content-type: text/html";
    match exchange.path() {
        "/latin" => exchange.whole(
            200,
            &[html],
            b"<meta charset=iso-8859-15><title>Caf\xe9</title><p>Three \xa4 a cup.</p>",
        ),
        "/long" => exchange.whole(
            200,
            &["content-type: text/plain"],
            (0..2000).map(|line| format!("line {line}\n")).collect::<String>(),
        ),
        "/picture" => exchange.whole(200, &["content-type: image/png"], "PNG"),
        "/huge" => exchange.whole(200, &[html], vec![b'a'; 11 << 20]),
        "/circle" => exchange.whole(302, &["location: /circle"], ""),
        "/slow" => exchange.wait_for_close(),
        "/to" => exchange.whole(302, &[&format!("location: {}", &exchange.request.target()[4..])], ""),
        _ => exchange.whole(404, &[], ""),
    }
}

#[test]
fn pages_are_read_and_one_bad_url_fails_alone() {
    let site = Backend::start(site);
    let read = |settings: &[&str], paths: &[&str]| {
        let urls: Vec<_> = paths.iter().map(|path| format!("{}/{path}", site.url)).collect();
        result_of(
            &[&["web_allow_hosts=127.0.0.1"], settings].concat(),
            &call("web_extract", json!({"urls": urls})),
        )
        .0["results"]
            .clone()
    };
    let pages = read(&["upstream_api_key=k"], &["to?/latin", "missing", "picture", "huge", "circle"]);
    assert_eq!([&pages[0]["title"], &pages[0]["content"]], ["Café", "Three € a cup."]);
    for (page, words) in list(&pages)[1..].iter().zip(["404", "not text", "larger than", "redirects"]) {
        assert_has(&page["error"], &[words]);
    }
    assert_has(&read(&["web_timeout=200ms"], &["slow"])[0]["error"], &["timed out"]);
    assert!(site.seen("/").iter().all(|seen| seen.header("authorization").is_empty()));
}

#[test]
fn a_long_page_is_read_on_from_the_cache() {
    let site = Backend::start(site);
    let read = |offset| {
        call(
            "web_extract",
            json!({"urls": [format!("{}/long", site.url)], "char_limit": 10, "offset": offset}),
        )
        .as_str()
        .into()
    };
    let (proxy, backend, _provider) =
        with_web(&["web_offer=always", "web_allow_hosts=127.0.0.1"], &[read(0), read(1492), "Done.".into()]);
    proxy.ask_with((Chat, false), json!({}));
    let messages = &backend.asked(Chat.path())[2]["messages"];
    assert_has(&messages[2], &["line 0", "line 1999", "[TRUNCATED]", "offset 1492"]);
    assert_has(&messages[4], &["line 178", "line 300"]);
    assert_eq!(site.seen("/").len(), 1);
}

#[test]
fn a_private_address_is_refused_directly_and_behind_a_redirect() {
    let (public, private) = (Backend::start(site), Backend::start(site));
    let port = private.url.rsplit(':').next().unwrap();
    let urls = [
        private.url.clone(),
        format!("http://localhost:{port}"),
        format!("http://0x7f.1:{port}"),
        format!("{}/to?{}", public.url, private.url),
    ];
    let (result, _) = result_of(
        &[&format!("web_allow_hosts={}", &public.url[7..])],
        &call("web_extract", json!({"urls": urls})),
    );
    assert_eq!(result.to_string().matches("web.allow_hosts").count(), 4, "{result}");
    assert!(private.seen("/").is_empty() && public.seen("/").len() == 1);
}

#[test]
fn a_fetch_tool_has_its_own_name_and_terms() {
    let site = Backend::start(site);
    let urls = ["missing", "latin", "latin"].map(|path| format!("{}/{path}", site.url));
    let (proxy, _backend, _provider) = with_web(
        &["web_allow_hosts=127.0.0.1"],
        &[call("web_fetch", json!({"urls": urls})).as_str().into(), "Ok.".into()],
    );
    let fetch = json!({"type": "web_fetch_20250910", "name": "web_fetch", "max_uses": 2, "blocked_domains": ["127.0.0.1/missing"]});
    let answer = proxy.ask_with((Messages, true), json!({"tools": [asking(Messages)["tools"][0], fetch]}));
    assert_has(answer.raw, &["invalid_tool_input", "Three", "max_uses_exceeded"]);
    assert_eq!((answer.calls.len(), site.seen("/").len()), (0, 1));
}

#[test]
fn a_client_without_external_web_access_gets_searches_but_no_pages() {
    let site = Backend::start(site);
    let read = |name| call(name, json!({"urls": [format!("{}/latin", site.url)]})).as_str().into();
    let offline = json!({"type": "web_search", "external_web_access": false});
    for (offer, name, tools) in [
        ("web_offer=requested", "web_extract", json!([offline])),
        ("web_offer=always", "web_fetch", json!([offline])),
        ("web_offer=always", "web_extract", json!([{"type": "web_search_preview"}, offline])),
    ] {
        let (proxy, backend, provider) =
            with_web(&[offer, "web_allow_hosts=127.0.0.1"], &[search(), read(name), "Done.".into()]);
        let answer = proxy.ask_with((Responses, true), json!({"tools": tools}));
        assert_eq!((&*answer.text, answer.calls.len(), provider.seen("/").len()), ("Done.", 0, 1));
        let asked = backend.seen(Responses.path());
        assert!(!asked[0].text().contains("web_extract"));
        assert_has(asked[2].text(), &["no live pages"]);
    }
    assert!(site.seen("/").is_empty());

    let (proxy, _backend, _provider) =
        with_web(&["web_allow_hosts=127.0.0.1"], &[read("web_extract"), "Done.".into()]);
    proxy
        .ask_with((Responses, true), json!({"tools": [{"type": "web_search", "external_web_access": true}]}));
    assert_eq!(site.seen("/").len(), 1);
}
