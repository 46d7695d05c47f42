//! `demo`, `parse`, `health`, and starting up.

use crate::rig::*;

fn parse(tools: &Value, reply: &[u8]) -> Value {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\u{feff}{tools:#}").replace('\n', "\r\n")).unwrap();
    serde_json::from_slice(&run(&["parse", "--tools", file.path().to_str().unwrap()], &[], reply).stdout)
        .unwrap()
}

#[test]
fn the_demo_shows_text_directly_and_a_call_through_the_proxy() {
    let output = String::from_utf8(run(&["demo"], &[], b"").stdout).unwrap();
    let (direct, proxied) = output.split_once("Through toolcall-proxy").unwrap();
    assert_has(direct, &["scripted", "<tool_call>", "tool_calls:    null"]);
    assert_has(proxied, &[r#""name":"get_weather""#, r#"finish_reason: "tool_calls""#]);

    let served = Proxy::spawn(command(&[]).args(["demo", "--serve", "--listen", "0"]));
    for (wire, stream) in every_way() {
        let mut request = wire.request("go", &[], stream);
        assert_eq!(served.ask(wire, &request).calls[0]["name"], "get_weather");
        wire.add_result(&mut request, "sunny");
        assert_has(served.ask(wire, &request).text, &["sunny"]);
    }
}

#[test]
fn parse_takes_tools_in_any_spelling_and_text_in_any_encoding() {
    let reply = "Hé.\r\n{\"name\": \"search\", \"arguments\": {\"query\": \"tides\",}}";
    let utf16: Vec<_> = format!("\u{feff}{reply}").encode_utf16().flat_map(u16::to_be_bytes).collect();
    let requests = every_way().map(|(wire, _)| wire.request("go", &tools(), false));
    let spellings = requests
        .flat_map(|request| [request["tools"].clone(), request])
        .chain([tools()[0].clone(), json!({"search": {}})]);
    for (tools, bytes) in spellings.zip([reply.as_bytes(), &utf16].into_iter().cycle()) {
        let call = json!({"name": "search", "arguments": {"query": "tides"}, "format": "json", "repairs": ["trailing_comma"]});
        assert_eq!(
            parse(&tools, bytes),
            json!({"text": "Hé.\r\n", "calls": [call], "rejections": [], "invented_bytes": 0})
        );
    }
}

#[test]
fn parse_gives_each_rejection_its_reason_and_place() {
    let rejection = &parse(&json!([]), "One\né <tool_call>{\"name\": \"a".as_bytes())["rejections"][0];
    assert_eq!(
        json!([rejection["reason"], rejection["offset"], rejection["line"], rejection["column"]]),
        json!(["cut_off", 7, 2, 3])
    );
}

#[test]
fn parse_says_why_a_call_fails_its_schema() {
    let tool = json!({"name": "search", "parameters": {"required": ["query", "site"]}});
    assert_has(&parse(&tool, CALL.as_bytes())["calls"][0]["faults"], &["site"]);
}

#[test]
fn parse_shows_reasoning_where_it_is_asked_for() {
    let output = run(&["parse", "--reasoning"], &[], b"<think>Hm.</think>Hi.").stdout;
    let output: Value = serde_json::from_slice(&output).unwrap();
    assert_eq!([&output["reasoning"], &output["text"]], ["Hm.", "Hi."]);
}

#[test]
fn a_failure_to_start_is_one_line_naming_the_cause() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    for (arguments, cause) in [
        (&["--listen", &address][..], "in use"),
        (&["--mode", "promt"], r#"--mode: "promt""#),
        (&["--config", "nowhere.toml"], "nowhere.toml"),
        (&["--upstream", "ftp://box"], "only http and https"),
        (&["parse", "nowhere.txt"], "nowhere.txt"),
        (&["parse"], "not UTF-8"),
    ] {
        let output = run(arguments, &[], b"\xff");
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(1) && error.lines().count() == 1 && error.contains(cause),
            "{error}"
        );
    }
}

#[test]
fn a_key_file_is_found_at_home_in_the_working_directory_or_beside_the_config() {
    let root = tempfile::tempdir().unwrap();
    for file in ["home/keys", "etc/keys", "etc/both", "work/both", "work/only"] {
        let path = root.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, file).unwrap();
    }
    let backend = Backend::start(saying(&["Hi."]));
    for (path, key) in
        [("~/keys", "home/keys"), ("keys", "etc/keys"), ("only", "work/only"), ("both", "work/both")]
    {
        std::fs::write(root.path().join("etc/proxy.toml"), format!("upstream.api_key_file = '{path}'"))
            .unwrap();
        let mut command = command(&["listen=0", &format!("upstream_url={}", backend.url)]);
        command.envs(["HOME", "USERPROFILE"].map(|name| (name, root.path().join("home"))));
        let proxy = Proxy::spawn(
            command.current_dir(root.path().join("work")).args(["--config", "../etc/proxy.toml"]),
        );
        proxy.post(Chat, &Chat.request("go", &tools(), false));
        let headers = format!("{:?}", backend.seen("/v1/chat/completions").last().unwrap().headers);
        assert_has(headers, &[&format!("Bearer {key}")]);
    }
}

#[test]
fn health_tells_up_from_ready() {
    let (proxy, _backend) = start(&["access_api_keys=k", "threads=2"], |exchange| exchange.json(503, "{}"));
    let listen = format!("listen=0.0.0.0:{}", proxy.port);
    assert_eq!(
        [&["health"][..], &["health", "--ready"]].map(|words| run(words, &[&listen], b"").status.success()),
        [true, false]
    );
}

#[test]
fn the_version_and_completions_are_printed() {
    let output = |arguments| String::from_utf8(run(arguments, &[], b"").stdout).unwrap();
    assert_eq!(output(&["--version"]), format!("toolcall-proxy {}\n", env!("CARGO_PKG_VERSION")));
    assert_has(output(&["completions", "bash"]), &["doctor", "--upstream"]);
}
