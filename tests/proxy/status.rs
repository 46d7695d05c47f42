//! The status page's data, and who may see it.

use std::sync::{Mutex, mpsc};

use crate::rig::*;

/// The status, once `is_due`. A turn is listed a moment after its client has the reply.
#[track_caller]
fn status(proxy: &Proxy, is_due: impl Fn(&Value) -> bool) -> Value {
    let polls = (0..3000).inspect(|_| std::thread::sleep(std::time::Duration::from_millis(10)));
    polls.map(|_| proxy.send("GET /_proxy/turns", &[], "").json()).find(is_due).unwrap()
}

fn latest(proxy: &Proxy, number: usize) -> Value {
    status(proxy, |status| status["turns"][0]["number"] == number)["turns"][0].take()
}

#[test]
fn the_first_lines_say_what_was_found_and_where_the_page_is() {
    let (proxy, backend) = start(&[], saying(&[CALL]));
    proxy.logged(&format!("http://127.0.0.1:{}/_proxy/", proxy.port));
    proxy.logged(&format!(r#"found a backend at {} models="m""#, backend.url));
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    Proxy::start(&closed, &[]).logged("is not listening");
}

#[test]
fn a_turn_opens_to_its_rounds_and_keeps_no_content_unasked() {
    let broken = r#"<tool_call>{"name": "search", "arguments": {"query": tides}}</tool_call>"#;
    let (proxy, _backend) = start(&["tools_retries=1"], ollama(false, saying(&[broken, CALL])));
    proxy.ask_with((Chat, true), json!({}));
    let turn = latest(&proxy, 1);
    assert_eq!(
        json!([turn["outcome"], turn["tools"], turn["input_tokens"]]),
        json!(["calls", ["search"], 11])
    );
    assert_has(&turn["rounds"][0], &["written into the prompt", "syntax is broken"]);
    assert_has(&turn["rounds"][1], &["asked again", "hermes format"]);
    assert!(!turn["rounds"][1].to_string().contains("syntax is broken"));
    assert_eq!(turn["needs_attention"], false);
    let all = status(&proxy, |_| true);
    assert!(!all.to_string().contains("tides"));
    assert_eq!(json!([all["backend"]["server"], all["models"][0]["takes_tools"]]), json!(["ollama", false]));
    proxy.logged(r#"tools="search""#);
}

#[test]
fn an_error_that_quotes_the_prompt_is_not_kept_unasked() {
    let refuse = |exchange: &mut Exchange| exchange.json(422, r#"{"error": "cannot take: tides"}"#);
    for keeps in [false, true] {
        let (proxy, _backend) = start(&["upstream_api=chat-only", &format!("log_content={keeps}")], refuse);
        proxy.ask_with((Messages, false), json!({}));
        assert_eq!(latest(&proxy, 1).to_string().contains("tides"), keeps);
    }
}

#[test]
fn with_content_a_turn_can_be_saved_for_parse() {
    let reply = r#"{"name": "search", "arguments": {"query": "tides"}} is what I would send."#;
    let (proxy, _backend) = start(&["log_content=true"], saying(&[reply]));
    proxy.ask_with((Messages, true), json!({}));
    let turn = latest(&proxy, 1);
    assert_eq!([&turn["rounds"][0]["written"]["text"], &turn["delivered"]["text"]], [reply; 2]);
    assert_eq!(turn["needs_attention"], true);
    let format_1 = json!({"saved_turn": 1, "model": "m", "tools": tools(), "messages": [], "reply": reply, "length": false});
    for file in [proxy.send("GET /_proxy/turns/1", &[], "").body, format_1.to_string().into()] {
        let parsed: Value =
            serde_json::from_slice(&run(&["parse"], &["tools_untagged=strict"], &file).stdout).unwrap();
        assert_eq!([&parsed["text"], &parsed["rejections"][0]["reason"]], [reply, "text_follows"]);
    }
}

#[test]
fn a_shortened_turn_says_so_and_is_not_replayed() {
    let (proxy, _backend) = start(&["log_content=true"], saying(&[&*"a".repeat(5_000_000).leak()]));
    proxy.ask_with((Chat, false), json!({}));
    assert_eq!(latest(&proxy, 1)["saved"], "shortened");
    let output = run(&["parse"], &[], &proxy.send("GET /_proxy/turns/1", &[], "").body);
    assert!(!output.status.success() && String::from_utf8(output.stderr).unwrap().contains("shortened"));
}

#[test]
fn a_setting_is_named_only_if_it_makes_the_call() {
    let bare = r#"{"name": "search", "arguments": {"query": "tides"}}"#;
    let fenced = format!("Here:\n```json\n{bare}\n```");
    for (setting, reply, advice) in [
        ("tools_untagged=off", bare.to_owned(), Some("tools.untagged = \"strict\"")),
        ("tools_untagged=strict", fenced.clone(), Some("tools.untagged = \"loose\"")),
        ("tools_untagged=strict", fenced + "\nThat is how.", None),
        (
            "tools_unknown_names=text",
            CALL.replace("search", "find"),
            Some("tools.unknown_names = \"forward\""),
        ),
        ("tools_reasoning=auto", "Hm.</think>Hi.".into(), Some("tools.reasoning = \"opened\"")),
    ] {
        let (proxy, _backend) = start(&[setting], saying(&[&*reply.leak()]));
        proxy.ask_with((Chat, true), json!({}));
        let notes = latest(&proxy, 1)["rounds"][0]["notes"].take();
        let given = list(&notes).iter().find(|note| note["kind"] == "advice");
        assert_eq!(given.map(|note| &note["setting"]), Some(&json!(advice)), "{notes}");
    }
}

#[test]
fn a_turn_in_progress_says_what_it_is_doing() {
    let (go_on, signal) = mpsc::channel();
    let signal = Mutex::new(signal);
    let (proxy, _backend) = start(&["tools_mode=native"], move |exchange| {
        if exchange.path() != Chat.path() {
            return exchange.json(404, "{}");
        }
        exchange.begin(Chat.stream_type());
        for text in ["<think>Hm", "</think>Well. ", "<tool_call>{"] {
            signal.lock().unwrap().recv().unwrap();
            exchange.write(format!("data: {}\n\n", json!({"choices": [{"delta": {"content": text}}]})));
        }
        exchange.wait_for_close();
    });
    let stream = proxy.open(Chat);
    for state in ["waiting", "reasoning", "writing", "holding"] {
        status(&proxy, |status| status["live"][0]["state"] == state);
        _ = go_on.send(());
    }
    drop(stream);
    assert_eq!(latest(&proxy, 1)["outcome"], "cancelled");
}

#[test]
fn turns_are_bounded_in_number_and_in_bytes() {
    for (setting, reply, sent, kept) in [
        ("log_content=false", "Hi.", 210, 200..201),
        ("log_content=true", &*"a".repeat(2_000_000).leak(), 20, 10..17),
    ] {
        let (proxy, _backend) = start(&[setting], saying(&[reply]));
        (0..sent).for_each(|_| drop(proxy.ask_with((Chat, false), json!({}))));
        let all = status(&proxy, |status| status["turns"][0]["number"] == sent);
        assert!(kept.contains(&list(&all["turns"]).len()), "{setting}");
        assert_eq!(
            list(&proxy.send(&format!("GET /_proxy/turns?after={}", sent - 2), &[], "").json()["turns"])
                .len(),
            2
        );
    }
}

#[test]
fn the_data_is_guarded_and_the_page_is_not() {
    let get = |proxy: &Proxy, headers: &[&str]| proxy.send("GET /_proxy/turns", headers, "");
    let (keyed, backend) = start(&["access_api_keys=sesame", "access_allowed_origins=*"], saying(&[CALL]));
    let page = keyed.send("GET /_proxy/", &[], "");
    assert_has(page.header("content-security-policy"), &["default-src 'none'"]);
    assert_eq!([page.status(), get(&keyed, &[]).status()], [200, 401]);
    let foreign = get(&keyed, &["authorization: Bearer sesame", "origin: https://a.example"]);
    assert_eq!((foreign.status(), foreign.header("access-control-allow-origin")), (200, ""));

    // Behind a reverse proxy, loopback is not the only caller.
    let remote = "x-forwarded-for: 192.0.2.1";
    let [closed, open] =
        [false, true].map(|show| Proxy::start(&backend.url, &[&format!("access_show_turns={show}")]));
    assert_has(&get(&closed, &[remote]).json()["hidden"], &["access.show_turns"]);
    assert!(get(&open, &[remote]).json()["backend"].is_object());
    assert_eq!(get(&open, &["host: rebound.example"]).status(), 403);
}
