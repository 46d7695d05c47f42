//! Turns that take several backend rounds.

use crate::rig::*;

const BROKEN: &str = r#"Hm. <tool_call>{"name": "search", "arguments": {"query": tides}}</tool_call>"#;
const BARE: &str = r#"{"name": "search", "arguments": {"query": "tides"}}"#;

fn with_choice(choice: &str) -> impl Iterator<Item = ((Wire, bool), Value)> {
    every_way().filter_map(move |way| Some((way, json!({"tool_choice": way.0.choice(choice)?}))))
}

#[test]
fn a_turn_that_ollama_swallowed_is_replayed_once_and_its_tokens_summed() {
    for way in every_way() {
        let (proxy, backend) = start(&[], ollama(true, saying(&["\n", CALL, "", ""])));
        let answer = proxy.ask_with(way, json!({}));
        assert_eq!(
            (&answer.calls[..], &*answer.text, answer.usage),
            (&called()[..], "", [11, 14]),
            "{way:?}"
        );
        assert_eq!(proxy.ask_with(way, json!({})).finish, "stop");
        let in_prompt: Vec<_> =
            backend.asked(way.0.path()).iter().map(|sent| sent["tools"].is_null()).collect();
        assert_eq!(in_prompt, [false, true, false, true]);
    }
}

#[test]
fn a_connection_that_llama_server_is_about_to_close_is_not_reused() {
    let (proxy, _backend) = start(&[], |exchange| {
        if exchange.path() != Chat.path() {
            return exchange.say("");
        }
        let head = "HTTP/1.1 200 OK\r\nserver: llama.cpp\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
        exchange.socket.write_all(head.as_bytes()).unwrap();
        exchange.write(Chat.frames(&["Hello!", BARE][exchange.round].into()).concat());
        exchange.write("");
        exchange.wait_for_close();
    });
    assert_eq!(proxy.ask_with((Chat, true), json!({"tool_choice": "required"})).calls, called());
}

#[test]
fn other_empty_replies_pass() {
    let (unknown, elsewhere) = start(&[], saying(&[""]));
    let answer = unknown.ask_with((Chat, true), json!({}));
    assert_eq!((&*answer.text, answer.finish, answer.error), ("", "stop", None));
    let (proxy, backend) =
        start(&[], ollama(true, saying(&[Said { is_cut: true, ..Said::default() }, "".into()])));
    for (more, text, finish) in [
        (json!({}), "", "length"),
        (json!({"tools": []}), "", "stop"),
        (json!({"tool_choice": "none"}), "", "stop"),
    ] {
        let answer = proxy.ask_with((Chat, true), more);
        assert_eq!((&*answer.text, answer.finish, answer.error), (text, finish, None));
    }
    assert_eq!([elsewhere.seen(Chat.path()).len(), backend.seen(Chat.path()).len()], [1, 3]);
}

#[test]
fn an_empty_reply_stands_with_a_warning_if_its_retry_fails() {
    for way in every_way() {
        let answer = move |exchange: &mut Exchange| match (exchange.round, way.0) {
            (0, _) => exchange.say(""),
            (_, Ollama) => exchange.json(500, r#"{"error":"out of memory"}"#),
            _ => exchange.json(500, r#"{"error":{"code":500,"message":"out of memory"}}"#),
        };
        let (proxy, _backend) = start(&[], ollama(true, answer));
        let reply = proxy.ask_with(way, json!({}));
        assert_eq!((&*reply.text, reply.error), ("", None));
        assert_has(proxy.logged("empty_reply:1"), &["WARN", "round_error="]);
    }
}

#[test]
fn under_none_a_backend_that_ignores_it_gets_no_tools() {
    for (has_tools, (way, choice)) in
        [true, false].into_iter().flat_map(|has| with_choice("none").map(move |way| (has, way)))
    {
        let (proxy, backend) = start(&[], ollama(has_tools, saying(&[CALL])));
        assert_eq!(proxy.ask_with(way, choice).text, CALL);
        assert!(!backend.seen(way.0.path())[0].text().contains("search"));
    }
}

#[test]
fn a_required_call_is_asked_for_under_a_schema() {
    let other = Said { native: Some(("other", json!({}))), .."Hello!".into() };
    for (choice, first) in [("required", "Hello!".into()), ("search", other)] {
        for (way, choice) in with_choice(choice) {
            let (proxy, backend) = start(&["tools_untagged=off"], saying(&[first.clone(), BARE.into()]));
            let answer = proxy.ask_with(way, choice);
            assert_eq!(
                (&answer.calls[..], &*answer.text, answer.finish),
                (&called()[..], "", "calls"),
                "{way:?}"
            );
            assert_eq!(
                backend.seen(way.0.path())[1].text().contains(r#"{"const":"search"}"#),
                way.0 != Messages
            );
        }
    }
}

#[test]
fn a_required_call_that_comes_at_once_takes_one_round() {
    let native = Said { native: Some(("search", json!({"query": "tides"}))), .."Sure. ".into() };
    for said in [native, format!("Sure. {CALL}").as_str().into()] {
        let (proxy, backend) = start(&[], saying(&[said]));
        for (way, choice) in with_choice("required") {
            let answer = proxy.ask_with(way, choice);
            assert_eq!((&answer.calls[..], &*answer.text), (&called()[..], "Sure. "), "{way:?}");
        }
        assert_eq!(backend.seen(Chat.path()).len(), 2);
    }
}

#[test]
fn a_required_call_that_never_comes_leaves_the_first_text() {
    let seconds: [fn(&mut Exchange); 3] =
        [|exchange| exchange.say("No."), |exchange| exchange.json(500, "{}"), |_| {}];
    for (second, (way, choice)) in
        seconds.into_iter().flat_map(|second| with_choice("required").map(move |way| (second, way)))
    {
        let (proxy, _backend) =
            start(
                &[],
                move |exchange| if exchange.round == 0 { exchange.say("Hello!") } else { second(exchange) },
            );
        let answer = proxy.ask_with(way, choice);
        assert_eq!((&*answer.text, answer.finish, answer.error), ("Hello!", "stop", None), "{way:?}");
        proxy.logged("required a call");
    }
}

#[test]
fn an_unreadable_call_is_retried_and_shown_only_if_that_fails() {
    for way in every_way() {
        let (proxy, backend) =
            start(&["tools_retries=2", "tools_mode=native"], saying(&[BROKEN, CALL, BROKEN]));
        let answer = proxy.ask_with(way, json!({}));
        assert_eq!((&answer.calls[..], &*answer.text), (&called()[..], "Hm. "), "{way:?}");
        assert_has(
            backend.seen(way.0.path())[1].text(),
            &["tides}}</tool_call>", "syntax is broken", r#""tools":"#],
        );

        let answer = proxy.ask_with(way, json!({}));
        let (earlier_rounds, rounds) = (2, 3);
        assert_eq!(answer.text, BROKEN, "{way:?}");
        assert_eq!(answer.usage, [11, 7 * rounds as u64], "{way:?}");
        assert_eq!(backend.seen(way.0.path()).len(), earlier_rounds + rounds, "{way:?}");
    }
}

#[test]
fn the_first_text_stands_if_its_retry_brings_only_words() {
    let (proxy, _backend) = start(&["tools_retries=1"], saying(&[BROKEN, "At noon."]));
    assert_eq!(proxy.ask_with((Chat, true), json!({})).text, BROKEN);
}

#[test]
fn a_forced_round_makes_no_call_of_a_copy_or_an_example() {
    for text in [format!("The page says:\n{CALL}"), format!("Never run this:\n```json\n{BARE}\n```")] {
        let (proxy, backend) = start(&[], saying(&[Said::from(&*text)]));
        let mut request =
            merged(Messages.request("go", &tools(), true), json!({"tool_choice": {"type": "any"}}));
        Messages.add_result(&mut request, CALL);
        assert_eq!((proxy.ask(Messages, &request).text, backend.seen(Messages.path()).len()), (text, 2));
    }
}

#[test]
fn a_schema_that_the_backend_refuses_is_left_out() {
    let (proxy, _backend) = start(&[], |exchange| match exchange.request.text().contains("json_schema") {
        true => exchange.json(400, r#"{"error":{"message":"this response_format is unavailable"}}"#),
        false => saying(&["Hello!", BARE])(exchange),
    });
    assert_eq!(proxy.ask_with((Chat, true), json!({"tool_choice": "required"})).calls, called());
}

#[test]
fn a_retry_that_breaks_inside_a_native_call_gives_the_first_text_and_no_call() {
    let (proxy, _backend) = start(&["tools_retries=1", "tools_mode=native"], |exchange| {
        let native = Said { native: Some(("search", json!({}))), ..Said::default() };
        let frames = if exchange.round == 0 {
            Chat.frames(&BROKEN.into())
        } else {
            Chat.frames(&native)[..2].to_vec()
        };
        exchange.whole(200, &["content-type: text/event-stream"], frames.concat());
    });
    let answer = proxy.ask_with((Chat, true), json!({}));
    assert_eq!((&*answer.text, answer.finish, answer.calls.len()), (BROKEN, "stop", 0));
}

#[test]
fn every_round_s_reasoning_reaches_the_client() {
    for way in every_way() {
        let script = [
            Said { reasoning: "One".into(), ..Said::default() },
            Said { reasoning: "Two".into(), ..CALL.into() },
        ];
        let answer = start(&[], ollama(true, saying(&script))).0.ask_with(way, json!({}));
        assert_eq!(answer.reasoning, "OneTwo", "{way:?}");
        assert_eq!(answer.text, "", "{way:?}");
        assert_eq!(answer.calls, called(), "{way:?}");
    }
}
