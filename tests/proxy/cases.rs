//! Every case on every wire, streamed and whole.

use crate::data::{cases, check};
use crate::rig::*;

#[test]
fn every_case_is_right_on_every_wire() {
    let (all, script) = (cases(), cases());
    let (proxy, _backend) = start(&["tools_mode=native"], move |exchange| {
        let case = &script[exchange.request.json()["model"].as_str().unwrap().parse::<usize>().unwrap()];
        let text = |key: &str| case[key].as_str().unwrap_or_default().to_owned();
        exchange.say(Said {
            text: text("text"),
            reasoning: text("reasoning"),
            native: None,
            is_cut: case["finish"] == "length",
        });
    });
    for ((number, case), (wire, stream)) in
        all.iter().enumerate().flat_map(|case| every_way().map(move |way| (case, way)))
    {
        let mut request =
            merged(wire.request("go", list(&case["tools"]), stream), json!({"model": number.to_string()}));
        if case["think"] == true {
            request = merged(request, wire.thinking());
        }
        if let Some(system) = case["system"].as_str() {
            match wire {
                Messages => request["system"] = system.into(),
                Responses => request["instructions"] = system.into(),
                _ => request["messages"]
                    .as_array_mut()
                    .unwrap()
                    .insert(0, json!({"role": "system", "content": system})),
            }
        }
        let choice = case["tool_choice"].as_str().or(case["tool_choice"]["function"]["name"].as_str());
        match choice.map(|choice| wire.choice(choice)) {
            Some(Some(choice)) => request["tool_choice"] = choice,
            Some(None) => continue,
            None => {}
        }
        // This backend's Responses streams give reasoning only at their end.
        if wire == Responses && stream && case["reasoning"].is_string() {
            continue;
        }
        let answer = proxy.ask(wire, &request);
        check(case, [&answer.text, &answer.reasoning], &answer.calls, &format!("{wire:?}, stream {stream}"));
        if case["finish"] != "length" {
            assert_eq!(
                answer.finish,
                if answer.calls.is_empty() { "stop" } else { "calls" },
                "{}",
                case["id"]
            );
        }
        assert_eq!(answer.usage, [11, 7]);
    }
}
