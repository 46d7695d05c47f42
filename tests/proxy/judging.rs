//! Calls that are broken, or that their tool cannot take, native or written as text.

use crate::rig::*;
use crate::translation::{only, streaming};

fn tool() -> Value {
    let properties = json!({
        "query": {"type": "string"},
        "safe": {"type": "boolean"},
        "sites": {"type": "array", "items": {"type": "string"}},
        "order": {"enum": ["new", "old"]},
    });
    json!({"name": "search", "parameters": {"type": "object", "properties": properties, "required": ["query"]}})
}

/// The same call in both kinds.
fn calling(name: &'static str, arguments: &Value) -> [Said; 2] {
    let text = format!("<tool_call>{}</tool_call>", json!({"name": name, "arguments": arguments}));
    [Said { native: Some((name, arguments.clone())), ..Said::default() }, text.as_str().into()]
}

fn ask(proxy: &Proxy, (wire, is_streamed): (Wire, bool)) -> Answer {
    proxy.ask(wire, &wire.request("go", &[tool()], is_streamed))
}

fn searching(arguments: Value) -> [Value; 1] {
    [json!({"name": "search", "arguments": arguments})]
}

#[test]
fn values_with_one_reading_are_mended_and_others_are_delivered_with_a_warning() {
    let said = json!({"query": 1984, "safe": "True", "sites": "a.org", "order": "New"});
    let mended = json!({"query": "1984", "safe": true, "sites": ["a.org"], "order": "new"});
    let unclear = json!({"query": "q", "sites": "a.org, b.org"});
    for (said, wanted, logged) in [
        (&said, &mended, "lone_value:1"),
        (&json!({"type": "object", "properties": said}), &mended, "schema_echo:1"),
        (&unclear, &unclear, r#"invalid_call="search (type): the argument \"sites\"""#),
    ] {
        for said in calling("search", said) {
            let (proxy, _backend) = start(&[], saying(&[said]));
            for way in every_way() {
                assert_eq!(ask(&proxy, way).calls, searching(wanted.clone()), "{way:?}");
            }
            proxy.logged(logged);
        }
    }
}

#[test]
fn a_local_model_is_told_what_is_wrong_and_its_words_are_not_repeated() {
    for (name, arguments, told) in [
        ("search", json!({"safe": true}), r#"the argument \"query\" is missing"#),
        ("search", json!({"query": "q", "order": "best"}), r#"\"order\" must be one of [\"new\",\"old\"]"#),
        ("find", json!({"query": "q"}), r#"the functions are \"search\""#),
    ] {
        for mut first in calling(name, &arguments) {
            first.text.insert_str(0, "I will look.\n");
            for (wire, is_streamed) in every_way() {
                let second = format!("I will look.\n{CALL}");
                let (proxy, backend) =
                    start(&[], only(wire, saying(&[first.clone(), second.as_str().into()])));
                let answer = ask(&proxy, (wire, is_streamed));
                assert_eq!(
                    (answer.text.trim(), &answer.calls[..]),
                    ("I will look.", &called()[..]),
                    "{wire:?}"
                );
                assert_has(&backend.asked(wire.path())[1], &[told]);
            }
        }
    }
}

#[test]
fn the_first_call_is_delivered_if_its_retry_brings_only_words_or_fails() {
    let [invalid, _] = calling("search", &json!({}));
    for way in every_way() {
        let (proxy, _backend) = start(&[], only(way.0, saying(&[invalid.clone(), "For what?".into()])));
        let answer = ask(&proxy, way);
        assert_eq!((&*answer.text, answer.calls.len(), answer.finish), ("", 1, "calls"), "{way:?}");

        let invalid = invalid.clone();
        let failing = move |exchange: &mut Exchange| match exchange.round {
            0 => exchange.say(invalid.clone()),
            _ => exchange.json(503, "{}"),
        };
        let (proxy, _backend) = start(&[], only(way.0, failing));
        let answer = ask(&proxy, way);
        assert_eq!((&answer.calls[..], answer.finish), (&searching(json!({}))[..], "calls"), "{way:?}");
    }
}

#[test]
fn a_round_with_a_valid_call_is_not_asked_for_again() {
    let both = Said { text: CALL.into(), native: Some(("search", json!({}))), ..Said::default() };
    let (proxy, backend) = start(&[], only(Chat, saying(&[both])));
    assert_eq!((ask(&proxy, (Chat, true)).calls.len(), backend.asked(Chat.path()).len()), (2, 1));
}

#[test]
fn a_broken_envelope_is_mended_and_half_a_call_is_not_made() {
    let tides = r#"{"query":"tides"}"#;
    for (name, arguments, finish, wanted) in [
        ("search<|channel|>commentary", json!(tides), "tool_calls", "calls"),
        ("functions.search", json!(json!(tides).to_string()), "stop", "calls"),
        ("search", json!({"query": "tides"}), "tool_calls", "calls"),
        ("search", json!("{'query': 'tides',}"), "tool_calls", "calls"),
        ("search", json!(r#"{"query":"tides""#), "tool_calls", "length"),
    ] {
        let delta = json!({"tool_calls": [{"index": 0, "function": {"name": name, "arguments": arguments}}]});
        let (proxy, _backend) = start(&[], only(Chat, streaming(&[delta], finish)));
        for way in every_way() {
            let (answer, calls) = (ask(&proxy, way), if wanted == "calls" { &called()[..] } else { &[] });
            assert_eq!((&answer.calls[..], answer.finish), (calls, wanted), "{way:?} {name} {arguments}");
        }
    }
}

#[test]
fn an_invented_name_does_not_meet_a_required_choice() {
    let [invented, _] = calling("find", &json!({}));
    let (proxy, _backend) = start(&["tools_retries=0"], saying(&[invented, CALL.into()]));
    assert_eq!(proxy.ask_with((Chat, true), json!({"tool_choice": "required"})).calls, called());
}

#[test]
fn a_fourth_equal_call_is_logged_as_a_loop() {
    let (proxy, _backend) = start(&[], saying(&calling("search", &json!({"query": "moon"}))[..1]));
    let mut request = Messages.request("go", &tools(), false);
    for result in ["Full.", "None.", "None.", "None."] {
        Messages.add_result(&mut request, result);
        assert_eq!(proxy.ask(Messages, &request).calls.len(), 1);
    }
    let log = proxy.logged(r#"repeated_call="search""#);
    assert_eq!((log.matches("outcome=").count(), log.matches("repeated_call").count()), (4, 1));
}

#[test]
fn a_retry_that_only_repeats_its_words_does_not_lose_the_call() {
    let first = Said { native: Some(("search", json!({}))), .."I will look.".into() };
    for way in every_way() {
        let (proxy, _backend) = start(&[], only(way.0, saying(&[first.clone(), "I will look.".into()])));
        let answer = ask(&proxy, way);
        assert_eq!(
            (&*answer.text, &answer.calls[..]),
            ("I will look.", &searching(json!({}))[..]),
            "{way:?}"
        );
    }
}

#[test]
fn arguments_in_a_string_become_an_object_on_the_wires_that_need_one() {
    let encoded = Said { native: Some(("search", json!(r#"{"query":"tides"}"#))), ..Said::default() };
    for way in [(Ollama, true), (Ollama, false), (Messages, false)] {
        let (proxy, _backend) = start(&[], saying(std::slice::from_ref(&encoded)));
        assert_eq!(ask(&proxy, way).calls, called(), "{way:?}");
    }
}

#[test]
fn a_copy_of_the_schema_is_not_unwrapped_into_arguments() {
    let schema =
        json!({"type": "object", "properties": {"filter": {"type": "object"}}, "required": ["filter"]});
    let (proxy, _backend) = start(&[], saying(&calling("f", &schema)[..1]));
    let answer = proxy.ask(Chat, &Chat.request("go", &[json!({"name": "f", "parameters": schema})], false));
    assert_eq!(answer.calls[0]["arguments"], schema);
    proxy.logged("invalid_call");
}
