//! Whole turns as transcripts, with no socket and no clock.

mod backend;
mod client;
mod extras;
mod harness;
mod laws;
mod replies;
mod requests;
mod script;

use super::*;
use crate::backend::{Cached, Observation, Profile};
use crate::config::Config;
use crate::wire::{Chat, ClientWire, Messages};

fn turn(wire: &'static dyn ClientWire, request: &str) -> Turn {
    let request = ClientRequest::parse(wire, request.into()).ok().unwrap();
    let settings = Config::default().settings_for(request.model());
    Turn::new(request, settings, Cached::default(), Seed { random: 7, time: 1000 })
}

/// Plays the inputs, and writes down each action and all output.
fn transcript(turn: &mut Turn, inputs: Vec<Input>) -> String {
    let mut lines = String::new();
    for input in inputs {
        let mut out = Vec::new();
        let action = match turn.advance(input, &mut out) {
            Action::Probe { .. } => "probe".into(),
            Action::Send { wire, body, .. } => {
                format!("send {} {}", wire.path(), String::from_utf8_lossy(&body))
            }
            Action::ReadChunk(_) => "read a chunk".into(),
            Action::ReadBody => "read the body".into(),
            Action::RunJobs(_) => "search".into(),
            Action::Pause(_) => "pause".into(),
            Action::Finish(_) => "finish".into(),
        };
        let output = String::from_utf8(out).unwrap();
        lines.extend(
            output.lines().filter_map(|line| line.strip_prefix("data: ")).flat_map(|data| ["< ", data, "\n"]),
        );
        lines.extend([&action, "\n"]);
    }
    lines
}

fn head(status: u16, content_type: &str) -> Input {
    Input::Head(ResponseHead { status, content_type: content_type.into(), ..ResponseHead::default() })
}

fn chunk(delta: &str, finish: &str) -> Input {
    Input::Chunk(
        format!("data: {{\"choices\":[{{\"index\":0,\"delta\":{delta},\"finish_reason\":{finish}}}]}}\n\n")
            .into(),
    )
}

#[test]
fn a_messages_turn_on_a_chat_backend() {
    let request = r#"{"model":"m","stream":true,"messages":[{"role":"user","content":"Hi"}],"tools":[{"name":"t","input_schema":{}}]}"#;
    let mut turn = turn(&Messages, request);
    let inputs = vec![
        Input::Start,
        Input::Profile(Profile::default()),
        head(404, "text/plain"),
        Input::Body("Not Found".into()),
        head(200, "text/event-stream"),
        chunk(r#"{"content":"<tool_call>{\"name\":\"t\",\"arguments\":{}}"}"#, "null"),
        chunk("{}", r#""stop""#),
        Input::End,
    ];
    let lines = transcript(&mut turn, inputs);
    let ids = |key: &str| lines.split(key).nth(1).and_then(|rest| rest.split('"').next()).unwrap();
    let (message_id, call_id) = (ids(r#""message":{"id":""#), ids(r#""tool_use","id":""#));
    let expected = format!(
        r#"probe
send /v1/messages {request}
read the body
send /v1/chat/completions {{"model":"m","messages":[{{"role":"user","content":"Hi"}}],"tools":[{{"type":"function","function":{{"name":"t","parameters":{{}},"description":""}}}}],"stream":true,"stream_options":{{"include_usage":true}}}}
read a chunk
read a chunk
read a chunk
< {{"type":"message_start","message":{{"id":"{message_id}","type":"message","role":"assistant","model":"m","content":[],"stop_reason":null,"stop_sequence":null,"usage":{{"input_tokens":0,"output_tokens":0}}}}}}
< {{"type":"content_block_start","index":0,"content_block":{{"type":"tool_use","id":"{call_id}","name":"t","input":{{}}}}}}
< {{"type":"content_block_delta","index":0,"delta":{{"type":"input_json_delta","partial_json":"{{}}"}}}}
< {{"type":"content_block_stop","index":0}}
< {{"type":"message_delta","delta":{{"stop_reason":"tool_use","stop_sequence":null}},"usage":{{"input_tokens":14,"output_tokens":10}}}}
< {{"type":"message_stop"}}
finish
"#
    );
    assert_eq!(lines, expected);
    assert_eq!(turn.take_observations()[0], Observation::RouteMissing("/v1/messages"));
}

#[test]
fn a_repeated_finish_reason_gives_one_ending() {
    let inputs = vec![
        Input::Start,
        head(200, "text/event-stream"),
        chunk(r#"{"role":"assistant","content":"Hi"}"#, r#""stop""#),
        chunk(r#"{"content":""}"#, r#""stop""#),
        Input::End,
    ];
    let lines = transcript(&mut turn(&Chat, r#"{"stream":true,"messages":[]}"#), inputs);
    assert!(lines.matches(r#""stop""#).count() == 1 && lines.ends_with("< [DONE]\nfinish\n"), "{lines}");
}

#[test]
fn an_early_finish_reason_vouches_for_nothing_that_follows_it() {
    let request = r#"{"stream":true,"messages":[],"tools":[{"name":"t","parameters":{}}]}"#;
    let call = r#"{"content":"<tool_call>{\"name\":\"t\",\"arguments\":{}}</tool_call>"}"#;
    let begun = r#"{"tool_calls":[{"index":0,"id":"a","function":{"name":"t","arguments":""}}]}"#;
    for (early, delta, last) in [(r#""stop""#, begun, "null"), (r#""content_filter""#, call, r#""stop""#)] {
        let start = [Input::Start, Input::Profile(Profile::default()), head(200, "text/event-stream")];
        let rest = [
            chunk(r#"{"content":"a\n"}"#, early),
            chunk(delta, last),
            Input::Chunk("data: [DONE]\n\n".into()),
        ];
        let lines = transcript(&mut turn(&Chat, request), start.into_iter().chain(rest).collect());
        assert!(!lines.contains("tool_calls") && lines.contains("[DONE]"), "{lines}");
    }
}

#[test]
fn a_held_call_is_known_by_its_whole_name() {
    let request =
        r#"{"stream":true,"messages":[],"tools":[{"name":"read"},{"name":"read_file"},{"name":"message"}]}"#;
    let mut turn = turn(&Chat, request);
    transcript(
        &mut turn,
        vec![Input::Start, Input::Profile(Profile::default()), head(200, "text/event-stream")],
    );
    for (text, tool) in [
        ("<|channel|>final<|message|", Some("message")),
        (">", None),
        ("[read(", Some("read")),
        (") is no call]\n<tool_call>{\"name\":\"read", None),
        ("_file\"", Some("read_file")),
        (",\"arguments\":{\"read\":", Some("read_file")),
    ] {
        transcript(&mut turn, vec![chunk(&serde_json::json!({"content": text}).to_string(), "null")]);
        assert_eq!(turn.held_call().0, tool, "{text}");
    }
}
