//! Replays what real backends sent.

use std::path::Path;

use crate::rig::*;

fn capture(name: &str, side: &str) -> Message {
    let file = std::fs::read(
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/data/captures/{name}.{side}.http")),
    )
    .unwrap();
    let mut rest = &file[..];
    let head = Message::read_head(&mut rest).unwrap();
    Message { body: rest.to_vec(), ..head }
}

/// Plays each recording of this kind, then `CALL` if the proxy asks again.
fn replay(kind: &str, check: impl Fn(&str, &Answer, usize)) {
    let folder =
        std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/captures")).unwrap();
    let files: Vec<_> = folder.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    let mut played = 0;
    for name in
        files.iter().filter_map(|file| file.strip_suffix(".request.http")).filter(|name| name.contains(kind))
    {
        let (request, response) = (capture(name, "request"), capture(name, "response"));
        let Some(wire) = Wire::at(request.target()) else { continue };
        let answer = move |exchange: &mut Exchange| match (Wire::at(exchange.path()), exchange.round) {
            (Some(_), 0) => exchange.whole(
                response.status(),
                &[&format!("content-type: {}", response.header("content-type"))],
                &response.body,
            ),
            _ => exchange.say(CALL),
        };
        // The recorded requests declare other tools than the one that `CALL` names.
        let (proxy, backend) = if name.starts_with("ollama") {
            start(&["tools_retries=0", "tools_without_tools=convert"], ollama(true, answer))
        } else {
            start(&["tools_without_tools=convert"], answer)
        };
        check(name, &proxy.ask(wire, &request.json()), backend.seen(wire.path()).len());
        played += 1;
    }
    assert!(played > 0);
}

#[test]
fn calls_come_through_whether_text_or_native() {
    for kind in [".text-call.", ".native-call."] {
        replay(kind, |name, answer, rounds| {
            assert_eq!(
                answer.calls,
                [json!({"name": "get_weather", "arguments": {"city": "Kyiv"}})],
                "{name}"
            );
            assert_eq!((answer.finish, rounds), ("calls", 1), "{name}");
            // Ollama's own whole reply leaves out the text beside a native call.
            assert!(
                answer.text.trim() == "Let me look." || name == "ollama.responses.native-call.nonstream",
                "{name}"
            );
        });
    }
}

#[test]
fn a_call_cut_by_the_token_limit_stays_text() {
    replay("cut-by-max-tokens", |name, answer, rounds| {
        assert!(
            answer.calls.is_empty()
                && answer.text.contains("<tool_call>")
                && answer.error.is_none()
                && rounds == 1,
            "{name}"
        );
    });
}

#[test]
fn a_refused_or_swallowed_turn_is_asked_again() {
    for kind in ["refuses-tools", "swallowed"] {
        replay(kind, |name, answer, rounds| {
            assert_eq!((&answer.calls[..], rounds), (&called()[..], 2), "{name}")
        });
    }
}

#[test]
fn a_dying_backend_or_a_full_context_is_an_error() {
    for kind in ["dies-midstream", "context-overflow"] {
        replay(kind, |name, answer, rounds| assert!(answer.error.is_some() && rounds == 1, "{name}"));
    }
}

#[test]
fn recorded_raw_completions_serve_every_wire() {
    for (name, api) in [
        ("llamacpp-jinja.completions", "completions"),
        ("ollama.completions", "completions"),
        ("ollama.api-generate-raw", "ollama-raw"),
    ] {
        let (proxy, _backend) =
            start(&["tools_without_tools=convert", &format!("upstream_api={api}")], move |exchange| {
                let manner =
                    if exchange.request.text().contains(r#""stream":true"#) { "stream" } else { "nonstream" };
                let response = capture(&format!("{name}.text-call.{manner}"), "response");
                exchange.whole(
                    200,
                    &[&format!("content-type: {}", response.header("content-type"))],
                    &response.body,
                );
            });
        for (wire, stream) in every_way() {
            let answer = proxy.ask(wire, &wire.request("go", &[], stream));
            assert_eq!(
                (&answer.calls[0]["arguments"]["city"], answer.finish),
                (&json!("Kyiv"), "calls"),
                "{name} {wire:?}"
            );
        }
    }
}

#[test]
fn recorded_probes_choose_the_mode() {
    for (name, is_prompt) in [
        ("ollama.api-show.plain-template", true),
        ("llamacpp-jinja.props.plain-template", true),
        ("llamacpp-nojinja.props.plain-template", true),
        ("llamacpp-jinja.props.tools-template", false),
    ] {
        let (request, response) = (capture(name, "request"), capture(name, "response"));
        let (proxy, backend) = start(&[], move |exchange| {
            if exchange.path() == request.target() {
                exchange.json(200, response.text())
            } else {
                exchange.say(CALL)
            }
        });
        proxy.ask_with((Chat, false), json!({}));
        assert_eq!(backend.asked(Chat.path())[0]["tools"].is_null(), is_prompt, "{name}");
    }
}

#[test]
fn a_real_models_reasoning_is_split_from_its_call_on_every_wire() {
    let (proxy, _backend) = start(&["upstream_api=ollama"], |exchange| match exchange.path() {
        "/api/chat" => {
            let stream = include_str!("../data/captures/ollama.smollm3-reasoning.ndjson");
            exchange.whole(200, &["content-type: application/x-ndjson"], stream)
        }
        _ => exchange.json(404, "{}"),
    });
    for (wire, stream) in every_way() {
        let tool = json!({"name": "get_weather", "parameters": {"type": "object"}});
        let answer = proxy.ask(wire, &merged(wire.request("go", &[tool], stream), wire.thinking()));
        // The reasoning holds a draft of the same call.
        assert_eq!(answer.calls, [json!({"name": "get_weather", "arguments": {"city": "Oslo"}})]);
        assert!(answer.reasoning.starts_with("Okay, the user") && answer.reasoning.contains("get_weather\""));
        assert!(
            answer.text.starts_with("Current weather") && !answer.raw.contains("think>"),
            "{}",
            answer.text
        );
    }
}
