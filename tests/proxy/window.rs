//! A prompt that is longer than the window.

use crate::rig::*;
use crate::translation::only;

/// Ollama with a window of 4,096 tokens of four bytes, and memory for one of `largest`.
fn ollama_up_to(largest: u64) -> impl Fn(&mut Exchange) + Send + Sync {
    ollama(true, move |exchange| {
        if exchange.path() == "/api/ps" {
            return exchange.json(200, json!({"models": [{"name": "m:latest", "context_length": 4096}]}));
        }
        if Wire::at(exchange.path()).is_none() {
            return exchange.json(404, "{}");
        }
        let request = exchange.request.json();
        let window = request["options"]["num_ctx"].as_u64().unwrap_or(4096);
        match exchange.request.text().len() as u64 / 4 {
            _ if window > largest => exchange.json(500, r#"{"error":"the runner has gone"}"#),
            tokens if tokens <= window => exchange.say(CALL),
            _ if request["truncate"] == false => {
                exchange.json(400, r#"{"error":"the input length exceeds the context length"}"#);
            }
            _ => exchange.say("I have no tools."),
        }
    })
}

fn asking(wire: Wire, tokens: usize, is_streamed: bool) -> Value {
    wire.request(&"abc ".repeat(tokens), &tools(), is_streamed)
}

fn windows(backend: &Backend) -> Vec<Option<u64>> {
    backend.asked(Ollama.path()).iter().map(|sent| sent["options"]["num_ctx"].as_u64()).collect()
}

#[test]
fn ollamas_window_is_raised_on_an_overflow_and_then_kept() {
    for (wire, is_streamed) in every_way() {
        let (proxy, backend) = start(&[], ollama_up_to(32768));
        let short = asking(wire, 10, is_streamed);
        proxy.ask(wire, &short);
        assert_eq!(backend.asked(wire.path()), [short]);
        assert_eq!(proxy.ask(wire, &asking(wire, 5000, is_streamed)).calls, called(), "{wire:?}");
        proxy.ask(wire, &wire.request("A title, please.", &[], is_streamed));
        assert!(
            windows(&backend).ends_with(&[Some(4096), Some(8192), Some(8192)]),
            "{:?}",
            windows(&backend)
        );
        assert_eq!(proxy.logged("window_raised").matches("upstream.max_context").count(), 1);
    }
}

#[test]
fn past_the_cap_or_the_memory_the_client_gets_an_overflow_and_the_next_request_works() {
    for (setting, largest) in [("upstream_max_context=8192", 32768), ("upstream_max_context=32768", 4096)] {
        let (proxy, _backend) = start(&[setting], ollama_up_to(largest));
        let reply = proxy.post(Chat, &asking(Chat, 10_000, true));
        assert_eq!(
            (reply.status(), &reply.json()["error"]["code"]),
            (400, &json!("context_length_exceeded"))
        );
        assert_eq!(proxy.ask(Chat, &asking(Chat, 10, true)).calls, called());
    }
}

#[test]
fn a_window_that_is_not_ours_to_set_is_left_alone() {
    for (setting, wire, more) in [
        ("upstream_max_context=0", Ollama, json!({})),
        ("tools_mode=native", Ollama, json!({})),
        ("upstream_api=same", Chat, json!({})),
        ("tools_mode=auto", Ollama, json!({"truncate": true})),
        ("tools_mode=auto", Ollama, json!({"options": {"num_ctx": 2048}})),
        ("tools_mode=auto", Chat, json!({"logprobs": true})),
    ] {
        let (proxy, backend) = start(&[setting], ollama_up_to(32768));
        let request = merged(asking(wire, 5000, false), more);
        assert_eq!(proxy.ask(wire, &request).text, "I have no tools.");
        assert_eq!(backend.asked(wire.path()), [request]);
    }
}

#[test]
fn an_overflow_comes_in_the_words_of_the_clients_wire() {
    let error = json!({"detail": "Got 9000 tokens, which is longer than the context window (8192)."});
    for (wire, is_streamed) in every_way() {
        for backend_wire in [wire, Chat] {
            let error = error.clone();
            let (proxy, backend) = start(&[], only(backend_wire, move |exchange| exchange.json(500, &error)));
            let reply = proxy.post(wire, &asking(wire, 10, is_streamed));
            let (status, words) = match wire {
                Responses if is_streamed => {
                    (200, &["response.failed", r#""code":"context_length_exceeded""#][..])
                }
                Chat | Responses => (400, &[r#""code":"context_length_exceeded""#][..]),
                Messages => (400, &[r#""prompt is too long: 9000 tokens > 8192 maximum"#][..]),
                Ollama => (400, &["the input length exceeds the context length"][..]),
            };
            assert_has(reply.text(), words);
            assert_eq!((reply.status(), backend.asked(backend_wire.path()).len()), (status, 1));
        }
    }
}

#[test]
fn a_window_that_does_not_load_is_halved_and_not_tried_again() {
    let (proxy, backend) = start(&[], ollama_up_to(16384));
    assert_eq!(proxy.ask(Ollama, &asking(Ollama, 14_000, false)).calls, called());
    let too_long = merged(asking(Ollama, 20_000, false), json!({"model": "m:latest"}));
    assert_eq!(proxy.post(Ollama, &too_long).status(), 400);
    assert_eq!(windows(&backend), [Some(4096), Some(32768), Some(16384), Some(16384)]);
}
