//! A backend that refuses the request, or fails on the model's reply.

use crate::rig::*;
use crate::translation::only;

fn refuse(exchange: &mut Exchange, status: u16, message: &str) {
    exchange.json(status, json!({"error": {"message": message}}));
}

/// Refuses, in words that no server uses, each request whose text holds `disliked`.
fn disliking(disliked: &'static str) -> impl Fn(&mut Exchange) + Send + Sync {
    move |exchange| match exchange.request.text().contains(disliked) {
        true => refuse(exchange, 400, "This will not do."),
        false => exchange.say(CALL),
    }
}

fn with_late_system(wire: Wire, is_streamed: bool) -> Value {
    let mut request = wire.request("go", &tools(), is_streamed);
    wire.add_result(&mut request, "Full.");
    request[wire.history_key()].as_array_mut().unwrap().push(json!({"role": "system", "content": "Hurry."}));
    request
}

#[test]
fn a_fallback_that_two_requests_in_a_row_need_is_remembered_on_every_wire() {
    for (wire, is_streamed) in every_way() {
        for backend_wire in [wire, Chat] {
            let (proxy, backend) = start(&[], only(backend_wire, disliking(r#""role":"system""#)));
            for _ in 0..3 {
                assert_eq!(proxy.ask(wire, &with_late_system(wire, is_streamed)).calls, called(), "{wire:?}");
            }
            let asked = backend.asked(backend_wire.path());
            assert_eq!(asked.len(), 5, "{wire:?}");
            assert_eq!(asked[1], asked[4], "{wire:?}");
            assert_has(&asked[4], &["[System message]", "Hurry.", "Full.", "moon", r#""tools":"#]);
            assert_has(proxy.logged("plain_messages:1"), &[r#"refusal="the backend answered 400"#]);
        }
    }
}

#[test]
fn a_refused_schema_keeps_the_messages_and_the_keyword() {
    let tool = json!({"name": "search", "parameters": {"properties": {"query": {"type": "string", "pattern": "t+"}}}});
    for (wire, is_streamed) in every_way() {
        let (proxy, backend) = start(&[], only(wire, disliking(r#""pattern":"#)));
        assert_eq!(
            proxy.ask(wire, &wire.request("go", std::slice::from_ref(&tool), is_streamed)).calls,
            called()
        );
        assert_has(backend.asked(wire.path()).pop().unwrap(), &[r#"(pattern: \"t+\")"#, r#""tools":"#]);
    }
}

#[test]
fn the_last_fallbacks_are_reached_on_a_guess_but_not_remembered() {
    let (proxy, backend) = start(
        &[],
        only(Chat, |exchange| {
            let request = exchange.request.json();
            let is_plain = request["tools"].is_null() && request["messages"][0]["role"] == "user";
            if is_plain { exchange.say(CALL) } else { refuse(exchange, 400, "No.") }
        }),
    );
    for _ in 0..2 {
        let before = backend.asked(Chat.path()).len();
        assert_eq!(proxy.ask(Chat, &with_late_system(Chat, true)).calls, called());
        let asked = &backend.asked(Chat.path())[before..];
        assert!(asked.len() <= 5 && asked[0]["tools"].is_array());
    }
}

#[test]
fn a_request_that_is_wrong_for_good_gets_its_first_error() {
    for (status, words, most) in [
        (400, "No", 5),
        (500, "No", 5),
        (401, "No", 1),
        (429, "No", 1),
        (503, "No", 1),
        (400, "The model does not exist", 1),
        (400, "Stopped by our content filter", 1),
    ] {
        let (proxy, backend) = start(
            &[],
            only(Chat, move |exchange| refuse(exchange, status, &format!("{words} {}", exchange.round))),
        );
        let mut request = with_late_system(Chat, true);
        request["tools"][0]["function"]["parameters"]["minProperties"] = json!(1);
        let reply = proxy.post(Chat, &request);
        assert_eq!(
            (reply.status(), &reply.json()["error"]["message"]),
            (status, &json!(format!("{words} 0")))
        );
        assert_eq!(backend.asked(Chat.path()).len(), most, "{status} {words}");
    }
}

#[test]
fn a_request_that_is_taken_goes_as_it_is() {
    let (proxy, backend) = start(&[], only(Chat, saying(&[CALL])));
    let request = with_late_system(Chat, true);
    proxy.ask(Chat, &request);
    assert_eq!(
        backend.seen(Chat.path()).iter().map(|seen| seen.text()).collect::<Vec<_>>(),
        [request.to_string()]
    );
}

#[test]
fn an_error_at_the_start_of_a_stream_is_a_refusal_too() {
    let (proxy, _backend) = start(
        &[],
        only(Chat, |exchange| match exchange.round {
            0 => exchange.whole(
                200,
                &["content-type: text/event-stream"],
                "data: {\"error\":{\"message\":\"No.\"}}\n\n",
            ),
            _ => exchange.say(CALL),
        }),
    );
    assert_eq!(proxy.ask(Messages, &with_late_system(Messages, true)).calls, called());
}

#[test]
fn a_whole_call_in_a_parsers_error_is_made_and_half_of_one_is_not() {
    for (wire, is_streamed) in every_way() {
        for (generation, is_whole) in [(CALL, true), (&CALL[..50], false)] {
            let error = json!({"error": {"message": "No.", "code": "tool_use_failed", "failed_generation": generation}});
            let (proxy, backend) =
                start(&["tools_retries=0"], only(Chat, move |exchange| exchange.json(400, &error)));
            let reply = proxy.post(wire, &wire.request("go", &tools(), is_streamed));
            if is_whole {
                let answer = wire.read(&reply);
                assert_eq!((answer.calls, answer.finish), (called().to_vec(), "calls"), "{wire:?}");
            } else {
                assert_eq!(reply.status(), 400);
            }
            assert_eq!(backend.asked(Chat.path()).len(), 1);
        }
    }
}

#[test]
fn a_parser_that_fails_mid_stream_is_asked_again_without_repeating_the_text() {
    let failing = |exchange: &mut Exchange| {
        if exchange.round > 0 {
            return exchange.say(&*format!("One moment. {CALL}"));
        }
        let words = Ollama.frames(&"One moment.".into());
        let lines = words[..words.len() - 1].concat()
            + "{\"error\":\"XML syntax error\"}
";
        exchange.whole(200, &["content-type: application/x-ndjson"], lines);
    };
    for wire in [Chat, Ollama, Messages, Responses] {
        let (proxy, _backend) = start(&["upstream_api=ollama"], ollama(true, failing));
        let answer = proxy.ask_with((wire, true), json!({}));
        assert_eq!((answer.text.trim(), &answer.calls[..]), ("One moment.", &called()[..]), "{wire:?}");
        proxy.logged(r#"replays="parser""#);
    }
    let (proxy, _backend) = start(&[], ollama(true, failing));
    let answer = proxy.ask_with((Ollama, true), json!({"model": "m:cloud"}));
    assert_eq!(answer.error.as_deref(), Some("XML syntax error"), "a model that may charge was asked again");
}

#[test]
fn a_reply_begins_before_a_slow_backend_does() {
    for wire in [Chat, Ollama, Messages, Responses] {
        for status in [200, 429] {
            let (go, wait) = std::sync::mpsc::channel();
            let wait = std::sync::Mutex::new(wait);
            let slow = move |exchange: &mut Exchange| {
                wait.lock().unwrap().recv().unwrap();
                if status == 200 { exchange.say(CALL) } else { refuse(exchange, status, "Slow down.") }
            };
            let (proxy, _backend) = start(&["limits_header_wait=50ms"], only(wire, slow));
            let (mut reply, mut reader) = proxy.open(wire);
            assert!(reply.status() == 200 && reply.read_chunk(&mut reader).unwrap());
            go.send(()).unwrap();
            reply.read_rest(&mut reader).unwrap();
            match wire.read(&reply) {
                answer if status == 200 => assert_eq!(answer.calls, called()),
                answer => assert_has(answer.error.unwrap(), &["429", "Slow down."]),
            }
        }
    }
}

#[test]
fn what_one_client_needed_does_not_lock_another_out() {
    let (proxy, backend) = start(
        &[],
        only(Chat, |exchange| {
            let text = exchange.request.text();
            let is_wrong = text.contains("Hurry") && text.contains(r#""role":"system""#)
                || text.contains("Signed") && !text.contains("signature");
            if is_wrong { refuse(exchange, 400, "No.") } else { exchange.say(CALL) }
        }),
    );
    proxy.ask(Chat, &with_late_system(Chat, false));
    let mut signed = Chat.request("Signed.", &tools(), false);
    signed["messages"][0]["signature"] = json!("x");
    assert_eq!(proxy.ask(Chat, &signed).calls, called());
    assert_eq!(backend.asked(Chat.path()).pop().unwrap(), signed);
}
