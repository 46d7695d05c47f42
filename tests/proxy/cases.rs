//! Every case on every wire, streamed and whole, with the default settings.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::data::{cases, check};
use crate::rig::*;

/// The model's name is the case's number. `None` if the wire cannot say what the case asks.
fn request(number: usize, case: &Value, (wire, stream): (Wire, bool)) -> Option<Value> {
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
    if let Some(choice) = case["tool_choice"].as_str().or(case["tool_choice"]["function"]["name"].as_str()) {
        request["tool_choice"] = wire.choice(choice)?;
    }
    Some(request)
}

#[test]
fn every_case_is_right_on_every_wire() {
    let (script, rounds) = (cases(), Arc::new(AtomicU64::new(0)));
    let counted = rounds.clone();
    let (proxy, _backend) = start(&[], move |exchange| {
        if Wire::at(exchange.path()).is_none() {
            return exchange.json(404, "{}");
        }
        counted.fetch_add(1, Ordering::Relaxed);
        let case = &script[exchange.request.json()["model"].as_str().unwrap().parse::<usize>().unwrap()];
        let text = |key: &str| case[key].as_str().unwrap_or_default().to_owned();
        exchange.say(Said {
            text: text("text"),
            reasoning: text("reasoning"),
            native: None,
            is_cut: case["finish"] == "length",
        });
    });
    let mut failures = Vec::new();
    for (number, case) in cases().iter().enumerate() {
        for way in every_way() {
            let Some(request) = request(number, case, way) else { continue };
            let how = format!("{:?}, stream {}", way.0, way.1);
            let run = || {
                rounds.store(0, Ordering::Relaxed);
                let answer = proxy.ask(way.0, &request);
                check(case, [&answer.text, &answer.reasoning], &answer.calls, &how);
                if case["finish"] != "length" {
                    assert_eq!(answer.finish, if answer.calls.is_empty() { "stop" } else { "calls" });
                }
                assert_eq!(answer.usage, [11, 7 * rounds.load(Ordering::Relaxed)]);
            };
            if catch_unwind(AssertUnwindSafe(run)).is_err() {
                failures.push(format!("{}, {how}", case["id"]));
            }
        }
    }
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
}
