//! Who gets in, and what the operator sees.

use crate::rig::*;

fn open_backend(exchange: &mut Exchange) {
    exchange.json(200, "{}");
}

#[test]
fn keys_guard_every_route_but_health_and_never_reach_the_backend() {
    let (proxy, backend) = start(&["access_api_keys=one,two"], open_backend);
    let paths = "/v1/models /api/chat / //v1/models /_proxy/metrics /_proxy/health/ /_proxy/health/../../api/tags /%5Fproxy/health \
        /api/tags?/_proxy/health http://localhost/api/tags";
    for path in paths.split_whitespace() {
        for (method, header) in
            [("GET", "a: b"), ("POST", "authorization: Bearer on"), ("OPTIONS", "x-api-key: one,two")]
        {
            assert_eq!(
                proxy.send(&format!("{method} {path}"), &[header], "").status(),
                401,
                "{method} {path}"
            );
        }
    }
    assert!(backend.seen("/").is_empty());
    for (route, header) in [
        ("_proxy/health", "a: b"),
        ("_proxy/ready", "a: b"),
        ("a", "authorization: bearer one"),
        ("b", "x-api-key: two"),
    ] {
        assert_eq!(proxy.send(&format!("GET /{route}"), &[header], "").status(), 200);
    }
    proxy.send("POST /api/chat", &["x-api-key: two"], Ollama.request("go", &tools(), false).to_string());
    assert!(
        backend
            .seen("/")
            .iter()
            .all(|seen| seen.header("authorization").is_empty() && seen.header("x-api-key").is_empty())
    );
}

#[test]
fn the_upstream_key_replaces_the_client_s_credentials() {
    let (proxy, backend) =
        start(&["upstream_api_key=sesame", "log_level=debug", "log_content=true"], saying(&[CALL]));
    let request = Messages.request("go", &tools(), false).to_string();
    proxy.send("POST /v1/messages", &["authorization: Bearer theirs", "x-api-key: theirs"], request);
    for seen in backend.seen("/") {
        assert_eq!([seen.header("authorization"), seen.header("x-api-key")], ["Bearer sesame", "sesame"]);
    }
    assert!(!proxy.logged(" turn ").contains("sesame"));
}

#[test]
fn an_open_port_with_keys_to_spend_is_refused_at_start() {
    // The address is reserved for documentation, so a start that passes the check fails to bind.
    let error = |settings: &[&str]| {
        String::from_utf8(run(&["--listen", "192.0.2.1:1"], settings, b"").stderr).unwrap()
    };
    assert_has(error(&["upstream_api_key=k"]), &["access.allow_anonymous"]);
    assert_has(error(&["web_search=brave", "BRAVE_SEARCH_API_KEY=k"]), &["access.allow_anonymous"]);
    assert_has(error(&["upstream_url=127.0.0.1:1/v1?api_key=k"]), &["access.allow_anonymous"]);
    for permit in ["access_allow_anonymous=yes", "access_api_keys=c"] {
        assert_has(error(&["upstream_api_key=k", permit]), &["cannot listen"]);
    }
}

#[test]
fn a_foreign_host_is_refused() {
    let (proxy, _backend) = start(&["access_allowed_hosts=Proxy,*.corp.test"], open_backend);
    let ask = |host: &str| proxy.send("GET /api/tags", &[&format!("host: {host}")], "");
    let own = gethostname::gethostname().into_string().unwrap();
    for host in [
        "localhost:1",
        "10.0.0.1",
        "[::1]:1",
        "a.localhost",
        "box.local",
        "host.docker.internal",
        "proxy:9",
        "a.corp.test",
        &own,
    ] {
        assert_eq!(ask(host).status(), 200, "{host}");
    }
    for host in ["site.test", "localhost.site.test", "127.0.0.1.site.test", "notlocal", "xcorp.test"] {
        assert_eq!(ask(host).status(), 403);
        assert_has(ask(host).text(), &[host, "access.allowed_hosts"]);
    }
}

#[test]
fn a_foreign_page_cannot_spend_the_proxy_s_key() {
    let (proxy, backend) = start(
        &["upstream_api_key=k", "access_api_keys=c", "access_allowed_origins=https://chat.test/"],
        open_backend,
    );
    let ask = |origin: &str| {
        proxy.send("GET /v1/models", &[&format!("origin: {origin}"), "x-api-key: c"], "").status()
    };
    assert_eq!(["https://chat.test", "http://localhost:3000", "app://obsidian.md"].map(ask), [200; 3]);
    assert_eq!(
        ["https://chat.test.evil.test", "http://chat.test", "null", "http://localhost.evil.test"].map(ask),
        [403; 4]
    );

    let asking = ["access-control-request-method: POST", "access-control-request-headers: authorization"];
    let preflight = |origin| proxy.send("OPTIONS /api/chat", &[origin, asking[0], asking[1]], "{}");
    let listed = preflight("origin: https://chat.test");
    assert_eq!(
        ["origin", "headers"].map(|name| listed.header(&format!("access-control-allow-{name}"))),
        ["https://chat.test", "authorization"]
    );
    assert_eq!(
        [preflight("origin: http://localhost").status(), preflight("origin: https://evil.test").status()],
        [200, 403]
    );
    assert!(preflight("origin: http://localhost").body.is_empty());
    let forwarded = &backend.seen("/api/chat")[0];
    assert!(forwarded.body.is_empty() && forwarded.header("authorization").is_empty());
}

#[test]
fn a_path_cannot_climb_out_of_the_backend_s_prefix() {
    let backend = Backend::start(open_backend);
    let proxy = Proxy::start(&format!("{}/team/v1", backend.url), &[]);
    assert_eq!(
        ["/v1/../../admin", "/%2e%2e/admin", "/v1/a..b"]
            .map(|path| proxy.send(&format!("GET {path}"), &[], "").status()),
        [400, 400, 200]
    );
}

#[test]
fn a_request_that_comes_back_does_not_loop() {
    let (proxy, backend) = start(&[], open_backend);
    proxy.send("GET /a", &[], "");
    let via = format!("via: 1.1 gateway, {}", backend.seen("/a")[0].header("via"));
    assert_eq!(proxy.send("GET /a", &[&via], "").status(), 508);
    assert_has(
        String::from_utf8(run(&["--upstream", "localhost:11435"], &[], b"").stderr).unwrap(),
        &["this proxy's own address"],
    );
}

#[test]
fn a_turn_is_one_log_line_that_holds_no_content_and_cannot_be_forged() {
    for format in ["log_format=text", "log_format=json"] {
        let (proxy, _backend) = start(&[format], |exchange| {
            exchange.say(&*format!("{CALL}\n<tool_call>{{\"tides\"}}</tool_call>"))
        });
        let request = merged(
            Chat.request("a private question", &tools(), true),
            json!({"model": "m\n\u{1b}[2J INFO forged"}),
        );
        assert_eq!(
            proxy
                .send("POST /v1/chat/completions", &["x-request-id: abc-1"], request.to_string())
                .header("x-request-id"),
            "abc-1"
        );
        let log = proxy.logged("abc-1");
        let is_of_start = |line: &&str| line.contains("http://127.0.0.1:");
        let [line] = log.lines().filter(|line| !is_of_start(line)).collect::<Vec<_>>()[..] else {
            panic!("{log}")
        };
        assert_has(line, &["WARN", "chat", "hermes:1", "malformed:1", "syntax is broken"]);
        assert!(!["tides", "private", "\u{1b}"].iter().any(|content| line.contains(content)), "{line}");
        assert_eq!(serde_json::from_str::<Value>(line).is_ok(), format.ends_with("json"));
    }
}

#[test]
fn metrics_count_what_happened_under_fixed_labels() {
    let (proxy, _backend) = start(
        &["tools_retries=1"],
        saying(&["<tool_call>{1}</tool_call>".into(), Said::from(&*CALL.replace("}}", "},}"))]),
    );
    proxy.ask_with((Chat, true), json!({"model": "secret-model"}));
    proxy.logged(" turn ");
    let metrics = proxy.send("GET /_proxy/metrics", &[], "").text();
    assert_has(
        &metrics,
        &[
            r#"toolcall_proxy_turns_total{wire="chat",mode="native",outcome="calls"} 1"#,
            r#"toolcall_proxy_calls_total{format="hermes"} 1"#,
            r#"toolcall_proxy_repairs_total{repair="trailing_comma"} 1"#,
            r#"toolcall_proxy_rejections_total{reason="malformed"} 1"#,
            r#"toolcall_proxy_replays_total{reason="retry"} 1"#,
            "toolcall_proxy_first_byte_seconds_count 1",
            "toolcall_proxy_open_streams 0",
        ],
    );
    assert!(!metrics.contains("secret-model"));
}

#[test]
fn a_key_that_the_backend_quotes_reaches_neither_client_nor_log() {
    let quoting = |exchange: &mut Exchange| {
        exchange.json(401, json!({"error": format!("bad key {}", exchange.request.header("authorization"))}));
    };
    let (proxy, _backend) = start(&["upstream_api_key=sesame", "log_content=true"], quoting);
    let replies = [
        proxy.ask_with((Ollama, true), json!({})).raw,
        proxy.ask_with((Ollama, false), json!({})).raw,
        proxy.send("GET /v1/models", &[], "").text(),
    ];
    assert!(replies.iter().all(|reply| reply.contains("bad key Bearer [key]")), "{replies:?}");
    assert!(!proxy.logged("backend_error").contains("sesame"));
}
