//! Every client wire, on a backend that serves only another.

use crate::rig::*;

const PNG: &str = "iVBORw0KGgo=";

/// Has `answer`'s backend serve only `wire`, and list its model as vLLM does.
pub fn only(
    wire: Wire,
    answer: impl Fn(&mut Exchange) + Send + Sync,
) -> impl Fn(&mut Exchange) + Send + Sync {
    move |exchange| match exchange.path() {
        "/v1/models" => {
            exchange.json(200, json!({"data": [{"id": "m", "owned_by": "vllm", "max_model_len": 9000}]}))
        }
        path if path == wire.path() => answer(exchange),
        _ => exchange.json(404, r#"{"detail":"Not Found"}"#),
    }
}

fn sent(settings: &[&str], backend_wire: Wire, wire: Wire, more: Value) -> Value {
    let (proxy, backend) = start(settings, only(backend_wire, saying(&["Fine."])));
    assert_eq!(proxy.ask_with((wire, false), more).text, "Fine.");
    backend.asked(backend_wire.path()).pop().unwrap()
}

fn chunks(deltas: &[Value], finish: &str) -> String {
    let chunk = |delta: &Value, finish: Option<&str>| {
        let choices = json!([{"index": 0, "delta": delta, "finish_reason": finish}]);
        format!(
            "data: {}\n\n",
            json!({"id": "c", "object": "chat.completion.chunk", "created": 1, "choices": choices})
        )
    };
    deltas
        .iter()
        .map(|delta| chunk(delta, None))
        .chain([chunk(&json!({}), Some(finish)), "data: [DONE]\n\n".into()])
        .collect()
}

pub fn streaming(deltas: &[Value], finish: &str) -> impl Fn(&mut Exchange) + Send + Sync + use<> {
    let stream = chunks(deltas, finish);
    move |exchange| exchange.whole(200, &["content-type: text/event-stream"], &stream)
}

#[test]
fn text_reasoning_and_both_kinds_of_call_arrive_on_either_backend() {
    let said = Said {
        reasoning: "Hm.".into(),
        native: Some(("other", json!({"query": "é"}))),
        ..format!("Both. {CALL}").as_str().into()
    };
    for (setting, backend_wire) in [("upstream_api=chat", Chat), ("upstream_api=ollama", Ollama)] {
        let (proxy, _backend) = start(&[setting], only(backend_wire, saying(std::slice::from_ref(&said))));
        for way in every_way() {
            let answer = proxy.ask_with(way, json!({"stream_options": {"include_usage": true}}));
            assert_eq!((&*answer.text, answer.finish, answer.usage), ("Both. ", "calls", [11, 7]), "{way:?}");
            assert_eq!(
                answer.calls,
                [json!({"name": "other", "arguments": {"query": "é"}}), called()[0].clone()]
            );
            assert_has(answer.raw, &["Hm."]);
        }
    }
}

#[test]
fn a_missing_route_is_tried_once_and_logged() {
    let (proxy, backend) = start(&[], only(Chat, saying(&[CALL])));
    for _ in 0..3 {
        let reply = proxy.send(
            "POST /v1/messages?beta=true",
            &["x-api-key: theirs"],
            Messages.request("go", &tools(), true).to_string(),
        );
        assert_eq!(Messages.read(&reply).calls, called());
    }
    assert_eq!(backend.seen(Messages.path()).len(), 1);
    let asked = &backend.seen(Chat.path())[0];
    assert_eq!((asked.target(), asked.header("authorization")), (Chat.path(), "Bearer theirs"));
    proxy.logged(r#"wire="messages" backend_wire="chat""#);
}

#[test]
fn only_a_missing_route_is_translated() {
    let lm_studio = r#"{"error":"Unexpected endpoint or method. (POST /api/chat). Returning 200 anyway"}"#;
    for (setting, status, body, is_translated) in [
        ("upstream_api=chat", 200, lm_studio, true),
        ("tools_mode=native", 405, "", true),
        ("upstream_api=chat", 404, r#"{"error":"model 'm' not found"}"#, false),
        ("upstream_api=same", 404, r#"{"error":"no"}"#, false),
    ] {
        let (proxy, _backend) = start(&[setting], move |exchange| {
            if exchange.path() == Ollama.path() { exchange.json(status, body) } else { exchange.say(CALL) }
        });
        assert_eq!(
            proxy.ask_with((Ollama, true), json!({})).calls.len(),
            usize::from(is_translated),
            "{body}"
        );
    }
}

#[test]
fn a_history_keeps_its_order_its_images_and_its_failures() {
    let image =
        json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}});
    let call = |id| json!({"type": "tool_use", "id": id, "name": "search", "input": {"query": id}});
    let request = json!({
        "system": [{"type": "text", "text": "x-anthropic-billing-header: cch=1;"}, {"type": "text", "text": "Be brief."}],
        "stop_sequences": ["END"], "top_k": 5, "metadata": {"user_id": "u"}, "thinking": {"type": "adaptive"},
        "tool_choice": {"type": "auto", "disable_parallel_tool_use": true},
        "messages": [
            {"role": "user", "content": "go"},
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "Plan.", "signature": ""}, call("a"), call("b")]},
            {"role": "user", "content": [
                {"type": "text", "text": "And?"},
                {"type": "tool_result", "tool_use_id": "a", "content": [image]},
                {"type": "tool_result", "tool_use_id": "b", "content": "No such page.", "is_error": true},
            ]},
        ],
    });
    let chat = sent(&[], Chat, Messages, request.clone());
    let roles: Vec<_> =
        list(&chat["messages"]).iter().map(|message| message["role"].as_str().unwrap()).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "tool", "user", "user"]);
    let messages = &chat["messages"];
    assert_eq!(
        [&messages[0]["content"], &messages[2]["reasoning"], &messages[4]["content"]],
        ["Be brief.", "Plan.", "Error: No such page."]
    );
    assert_eq!(messages[5]["content"][0]["image_url"]["url"], format!("data:image/png;base64,{PNG}"));
    assert!(
        chat["stop"] == json!(["END"])
            && chat["top_k"] == 5
            && chat["parallel_tool_calls"] == false
            && chat["metadata"].is_null()
    );

    let ollama = sent(&["upstream_api=ollama"], Ollama, Messages, request);
    let messages = &ollama["messages"];
    assert_eq!(
        [&messages[2]["thinking"], &messages[3]["tool_name"], &messages[3]["images"][0]],
        ["Plan.", "search", PNG]
    );
    assert_eq!(messages[2]["tool_calls"][1]["function"]["arguments"], json!({"query": "b"}));
    assert_eq!(ollama["options"]["stop"], json!(["END"]));
}

#[test]
fn what_a_wire_cannot_carry_is_logged_or_refused() {
    let (proxy, _backend) = start(&["upstream_api=chat-only"], only(Chat, saying(&["Fine."])));
    proxy.ask_with(
        (Responses, false),
        json!({"client_metadata": {"a": 1}, "tools": [{"type": "web_search"}]}),
    );
    proxy.logged(r#"left_out="client_metadata,web_search""#);
    let pdf = json!({"type": "document", "source": {"type": "base64", "data": "AA"}});
    for (wire, more, name) in [
        (Responses, json!({"previous_response_id": "r"}), "`previous_response_id`"),
        (Responses, json!({"tools": [{"type": "file_search"}], "tool_choice": "required"}), "`file_search`"),
        (Messages, json!({"messages": [{"role": "user", "content": [pdf]}]}), "`document`"),
    ] {
        assert_has(proxy.ask_with((wire, true), more).error.unwrap(), &[name]);
    }
}

#[test]
fn codex_s_tools_go_as_functions_and_come_back_in_their_own_form() {
    let namespace = format!("mcp__{}", "long".repeat(20));
    let tools = json!([
        {"type": "namespace", "name": namespace, "tools": [{"type": "function", "name": "find"}]},
        {"type": "custom", "name": "patch"},
        {"type": "tool_search", "execution": "client", "parameters": {"type": "object"}},
    ]);
    let (proxy, backend) = start(
        &[],
        only(Chat, |exchange| {
            let call = |(index, tool): (usize, &Value)| {
                let function = json!({"name": tool["function"]["name"], "arguments": r#"{"input": "x"}"#});
                json!({"tool_calls": [{"index": index, "id": format!("c{index}"), "function": function}]})
            };
            let deltas: Vec<_> =
                list(&exchange.request.json()["tools"]).iter().enumerate().map(call).collect();
            streaming(&deltas, "tool_calls")(exchange);
        }),
    );
    for stream in [true, false] {
        let items = proxy.ask_with((Responses, stream), json!({"tools": tools})).items;
        assert_eq!(
            [&items[0]["namespace"], &items[0]["name"], &items[1]["input"]],
            [&*namespace, "find", "x"]
        );
        assert_eq!(
            (&items[2]["type"], &items[2]["arguments"]),
            (&json!("tool_search_call"), &json!({"input": "x"}))
        );

        proxy.ask_with((Responses, stream), json!({"tools": tools, "input": items}));
        let sent = backend.asked(Chat.path()).pop().unwrap();
        let names = |entries: &Value| {
            list(entries).iter().map(|one| one["function"]["name"].clone()).collect::<Vec<_>>()
        };
        assert_eq!(names(&sent["messages"][0]["tool_calls"]), names(&sent["tools"]));
        assert_eq!(names(&sent["tools"])[0].as_str().unwrap().len(), 64);
    }
}

#[test]
fn calls_whose_pieces_are_mixed_or_long_arrive_whole() {
    let long = "word ".repeat(900);
    let piece = |index, arguments: &str| json!({"tool_calls": [{"index": index, "function": {"arguments": arguments}}]});
    let head = |index| json!({"tool_calls": [{"index": index, "function": {"name": "search", "arguments": "{\"query\":\""}}]});
    let deltas = [
        head(0),
        piece(0, &long),
        json!({"content": "Wait."}),
        head(1),
        piece(1, "b"),
        piece(0, "\"}"),
        piece(1, "\"}"),
    ];
    let (proxy, _backend) = start(&[], only(Chat, streaming(&deltas, "stop")));
    for way in every_way().filter(|(wire, _)| *wire != Chat) {
        let answer = proxy.ask_with(way, json!({}));
        let queries: Vec<_> =
            answer.calls.iter().map(|call| call["arguments"]["query"].as_str().unwrap()).collect();
        assert_eq!((&*answer.text, answer.finish, queries), ("Wait.", "calls", vec![&*long, "b"]), "{way:?}");
    }
}

#[test]
fn a_call_that_is_cut_aborted_or_broken_is_never_a_finished_one() {
    for (arguments, finish, is_error) in [
        ("{\"query\":", "length", false),
        ("{}", "content_filter", false),
        ("{}", "abort", true),
        ("{oops}", "tool_calls", true),
    ] {
        let delta = json!({"tool_calls": [{"index": 0, "id": "c", "function": {"name": "search", "arguments": arguments}}]});
        let (proxy, _backend) = start(&[], only(Chat, streaming(&[delta], finish)));
        for way in every_way().filter(|(wire, _)| matches!(wire, Messages | Ollama)) {
            let answer = proxy.ask_with(way, json!({}));
            assert_eq!((answer.calls.len(), answer.error.is_some()), (0, is_error), "{finish} {way:?}");
        }
    }
}

#[test]
fn a_character_split_between_frames_hides_no_fence() {
    let deltas =
        ["See HIGH", "LOW:\n```\n", CALL, "\n```"].map(|text| json!({"role": "assistant", "content": text}));
    let stream = chunks(&deltas, "stop").replace("HIGH", r"\ud83d").replace("LOW", r"\ude00");
    let (proxy, _backend) = start(
        &[],
        only(Chat, move |exchange| exchange.whole(200, &["content-type: text/event-stream"], &stream)),
    );
    for way in every_way() {
        assert_eq!(proxy.ask_with(way, json!({})).text, format!("See 😀:\n```\n{CALL}\n```"), "{way:?}");
    }
}

#[test]
fn the_settings_name_the_model() {
    assert_eq!(sent(&["upstream_model=local"], Chat, Chat, json!({}))["model"], "local");
    let file = tempfile::NamedTempFile::new().unwrap();
    let entries = "[[models]]\nmatch = 'claude-*'\nmodel = 'big'\n[[models]]\nmatch = 'big'\nmode = 'prompt'";
    std::fs::write(file.path(), entries).unwrap();
    let setting = format!("config={}", file.path().display());
    let asked = sent(&[&setting], Chat, Messages, json!({"model": "claude-x"}));
    assert!(asked["model"] == "big" && asked["tools"].is_null(), "{asked}");
}

#[test]
fn small_routes_are_answered_in_the_backend_s_place() {
    let (proxy, _backend) = start(&[], only(Chat, saying(&["Fine."])));
    assert_eq!(proxy.send("GET /api/tags", &[], "").json()["models"][0]["model"], "m");
    assert_has(proxy.send("POST /api/show", &[], r#"{"model":"m:latest"}"#).text(), &["tools", "9000"]);
    assert_eq!(proxy.send("POST /api/show", &[], r#"{"model":"other"}"#).status(), 404);
    let count = |text: &str| {
        let request = Messages.request(text, &[], false).to_string();
        proxy.send("POST /v1/messages/count_tokens", &[], request).json()["input_tokens"].as_u64().unwrap()
    };
    assert!((1000..1500).contains(&count(&"word ".repeat(800))));

    for (setting, has_tools) in
        [("tools_mode=auto", true), ("tools_mode=native", false), ("upstream_api=same", false)]
    {
        let (proxy, _backend) = start(&[setting], ollama(false, saying(&[""])));
        assert_eq!(proxy.send("POST /api/show", &[], r#"{"model":"m"}"#).text().contains("tools"), has_tools);
    }
}

#[test]
fn each_server_is_known_by_its_own_sign() {
    let listing = |entry: Value| ("/v1/models", json!({"data": [merged(json!({"id": "m"}), entry)]}));
    for (name, (path, body)) in [
        ("sglang", ("/api/show", json!({"capabilities": ["completion"], "details": {"format": "sglang"}}))),
        ("sglang", listing(json!({"owned_by": "sglang"}))),
        ("vllm", listing(json!({"owned_by": "vllm"}))),
        ("lm-studio", listing(json!({"owned_by": "organization_owner"}))),
        ("groq", listing(json!({"owned_by": "Meta", "active": true, "context_window": 8192}))),
        ("tgi", listing(json!({"owned_by": "m"}))),
        ("mlx-lm", listing(json!({}))),
        ("openai-compatible", listing(json!({"owned_by": "openai"}))),
    ] {
        let backend = Backend::start(move |exchange| match exchange.path() {
            asked if asked == path => exchange.json(200, &body),
            "/v1/chat/completions" => exchange.say(CALL),
            _ => exchange.whole(404, &[], "Not Found"),
        });
        let output = run(&["doctor", "--json", "--model", "m", "--upstream", &backend.url], &[], b"");
        assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["backend"], name);
    }
}

fn piece(id: &str, name: &str, arguments: &str) -> Value {
    json!({"tool_calls": [{"index": 0, "id": id, "function": {"name": name, "arguments": arguments}}]})
}

const KYIV: &str = r#"{"city":"Kyiv"}"#;

#[test]
fn pieces_are_joined_into_the_calls_that_the_model_made() {
    let (kyiv, braces) = (json!({"city": "Kyiv"}), json!({"city": "${a}{b}"}));
    let cases = [
        (
            vec![piece("a", "search", "{\"city\":"), piece("", "", "\"Kyiv\"}"), piece("a", "search", KYIV)],
            vec![("search", kyiv.clone())],
        ),
        (vec![piece("a", "search", "{}"), piece("a", "search", KYIV)], vec![("search", kyiv.clone())]),
        (
            vec![piece("a", "search", "{\"city\":\"${a}"), piece("a", "search", "{b}\"}")],
            vec![("search", braces)],
        ),
        (
            vec![piece("", "other", ""), piece("", "search", KYIV)],
            vec![("other", json!({})), ("search", kyiv.clone())],
        ),
        (
            vec![piece("a", "sea", ""), piece("", "rch", ""), piece("", "", KYIV)],
            vec![("search", kyiv.clone())],
        ),
        (vec![piece("", "", ""), piece("a", "search", KYIV)], vec![("search", kyiv.clone())]),
    ];
    for (deltas, calls) in cases {
        let (proxy, _backend) = start(&[], only(Chat, streaming(&deltas, "tool_calls")));
        for wire in [Messages, Responses, Ollama] {
            let answer = proxy.ask_with((wire, true), json!({}));
            let calls: Vec<_> =
                calls.iter().map(|(name, arguments)| json!({"name": name, "arguments": arguments})).collect();
            assert_eq!(answer.calls, calls, "{wire:?} {deltas:?}");
        }
    }
}

#[test]
fn a_call_after_the_first_finish_reason_is_made_too() {
    let first = chunks(&[piece("a", "search", KYIV)], "tool_calls").replace("data: [DONE]\n\n", "");
    let second =
        json!({"tool_calls": [{"index": 1, "id": "b", "function": {"name": "other", "arguments": "{}"}}]});
    let stream = first + &chunks(&[second], "tool_calls");
    let (proxy, _backend) = start(
        &[],
        only(Chat, move |exchange| exchange.whole(200, &["content-type: text/event-stream"], &stream)),
    );
    for wire in [Messages, Responses, Ollama] {
        let answer = proxy.ask_with((wire, true), json!({}));
        let names: Vec<_> = answer.calls.iter().map(|call| call["name"].clone()).collect();
        assert_eq!((names, answer.finish), (vec![json!("search"), json!("other")], "calls"), "{wire:?}");
    }
}

#[test]
fn a_call_that_has_lost_a_piece_or_is_garbled_fails_the_reply() {
    let long = format!("{{\"city\":\"{}", "x".repeat(3000));
    let lost =
        chunks(&[piece("a", "search", "{\"city\":\"New"), json!("LOST"), piece("", "", "\"}")], "tool_calls");
    let garbled =
        chunks(&[piece("a", "search", ""), piece("", "", &long), piece("", "", "\" ]")], "tool_calls");
    for stream in [lost.replace("\"LOST\"", "{\" York"), garbled] {
        let (proxy, _backend) = start(
            &[],
            only(Chat, move |exchange| exchange.whole(200, &["content-type: text/event-stream"], &stream)),
        );
        let answer = proxy.ask_with((Messages, true), json!({}));
        assert!(
            answer.error.as_deref().is_some_and(|error| error.contains("backend's call")),
            "{}",
            answer.raw
        );
    }
}

#[test]
fn reasoning_does_not_cut_into_a_long_call() {
    let long = "x".repeat(3000);
    let deltas = [
        piece("a", "search", "{\"city\":\""),
        piece("", "", &long),
        json!({"reasoning_content": "Hm."}),
        piece("", "", "\"}"),
    ];
    let (proxy, _backend) = start(&[], only(Chat, streaming(&deltas, "tool_calls")));
    for wire in [Messages, Responses] {
        let answer = proxy.ask_with((wire, true), json!({}));
        assert_eq!(answer.calls, [json!({"name": "search", "arguments": {"city": long}})], "{wire:?}");
        assert_has(&answer.raw, &["Hm."]);
    }
}
