//! The laws of values and of privacy, through the whole program.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::arguments::{doubtful, holds_all_of, valid};
use crate::rig::*;

fn runner(cases: u32) -> TestRunner {
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })
}

fn way() -> impl Strategy<Value = (Wire, bool)> {
    prop::sample::select(Vec::from_iter(every_way()))
}

#[test]
fn a_native_call_that_passes_arrives_as_written_and_a_repair_loses_nothing() {
    let (proxy, _backend) = start(&[], |exchange| match Wire::at(exchange.path()) {
        Some(_) => {
            let arguments = serde_json::from_str(text(&exchange.request.json()["user"])).unwrap();
            exchange.say(Said { native: Some(("f", arguments)), .."".into() });
        }
        None => exchange.json(404, "{}"),
    });
    let test = |((schema, arguments), (wire, stream)): ((Value, Value), (Wire, bool))| {
        let request = wire.request("go", &[json!({"name": "f", "parameters": schema})], stream);
        let answer = proxy.ask(wire, &merged(request, json!({"user": arguments.to_string()})));
        let delivered = &answer.calls[0]["arguments"];
        let is_repaired =
            !jsonschema::is_valid(&schema, &arguments) && jsonschema::is_valid(&schema, delivered);
        prop_assert!(
            *delivered == arguments || is_repaired && holds_all_of(delivered, &arguments),
            "{delivered}"
        );
        Ok(())
    };
    runner(200).run(&(prop_oneof![valid(), doubtful()], way()), test).unwrap();
}

const MARKER: &str = "zzprivatezz";

/// One round of a backend, with the marker in every string that it writes.
fn misbehave(exchange: &mut Exchange, how: u8) {
    let error = |words: &str| json!({"error": {"message": format!("{words} {MARKER}"), "code": MARKER, "type": MARKER}});
    let call =
        |name: &str| format!(r#"<tool_call>{{"name": "{name}", "arguments": {{"{MARKER}": "{MARKER}"}}}}"#);
    let kind = Wire::at(exchange.path()).unwrap().stream_type();
    match how {
        0 => exchange.say(MARKER),
        1 => exchange.say(&*call("search")),
        2 => exchange.say(&*call(MARKER)),
        3 => exchange.say(Said { native: Some((MARKER, json!({MARKER: MARKER}))), ..MARKER.into() }),
        4 => exchange.say(Said {
            native: Some(("search", json!({"query": {MARKER: 1}, MARKER: 2}))),
            ..MARKER.into()
        }),
        5 => exchange.say(&*call("search").replace(": {", ": {{")),
        6 => exchange.say(Said { is_cut: true, reasoning: MARKER.into(), ..call("search")[..60].into() }),
        7 => exchange.json(400, error("Cannot render")),
        8 => exchange.json(500, error("Failed to parse input at pos 0:")),
        9 => exchange.json(400, error("prompt is too long")),
        10 => exchange.json(401, error("Incorrect key")),
        11 => exchange.json(200, error("No")),
        12 => exchange.whole(404, &[], MARKER),
        13 => exchange.whole(200, &[], MARKER),
        14 => {
            exchange.begin(kind);
            let frame = error("Died");
            exchange.write(if kind.contains("json") {
                format!("{frame}\n")
            } else {
                format!("data: {frame}\n\n")
            });
            exchange.end();
        }
        _ => {
            exchange.begin(kind);
            exchange.write(format!("data: {{\"{MARKER}"));
            exchange.end();
        }
    }
}

#[test]
fn no_word_of_a_prompt_a_reply_or_a_key_is_kept_however_a_turn_ends() {
    let script = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    let rounds = script.clone();
    let settings = ["tools_retries=1", "log_level=debug", &format!("upstream_api_key=sk-{MARKER}")];
    let (proxy, _backend) = start(&settings, move |exchange| match Wire::at(exchange.path()) {
        Some(_) => misbehave(exchange, rounds.lock().unwrap().pop().unwrap_or(0)),
        None => exchange.whole(404, &[], MARKER),
    });
    let properties = json!({"query": {"enum": [MARKER], "description": MARKER}});
    let parameters = json!({"properties": properties, "required": ["query"], "additionalProperties": false});
    let tools = [json!({"name": "search", "description": MARKER, "parameters": parameters})];
    let test = |(rounds, (wire, stream), has_tools): (Vec<u8>, (Wire, bool), bool)| {
        *script.lock().unwrap() = rounds;
        let mut request = wire.request(MARKER, if has_tools { &tools } else { &[] }, stream);
        wire.add_result(&mut request, MARKER);
        let request = merged(request, json!({"user": MARKER, "stop": [MARKER]})).to_string();
        proxy.send(&format!("POST {}", wire.path()), &[&format!("authorization: Bearer {MARKER}")], request);
        Ok(())
    };
    runner(190).run(&(prop::collection::vec(0..16_u8, 1..4), way(), any::<bool>()), test).unwrap();

    proxy.post(Chat, &merged(Chat.request("go", &[], false), json!({"model": "the-last"})));
    let log = proxy.logged("the-last");
    assert_has(
        &log,
        &["outcome=\"failed\"", "outcome=\"backend_error\"", "invalid_call", "log.content", "answered 400"],
    );
    let leaks: Vec<_> = log.lines().filter(|line| line.contains(MARKER)).collect();
    assert!(leaks.is_empty(), "{leaks:#?}");
    let turns = proxy.send("GET /_proxy/turns", &[], "");
    assert!(list(&turns.json()["turns"]).len() >= 190 && !turns.text().contains(MARKER));
    assert!(!proxy.send("GET /_proxy/metrics", &[], "").text().contains(MARKER));
}
