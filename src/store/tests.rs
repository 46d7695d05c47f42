//! Conversations through a store in memory. `tests/deploy` has them on real Redis.

use std::time::{Duration, Instant};

use futures_util::FutureExt;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::memory::Memory;
use super::storage::Storage;
use super::*;
use crate::conversation::Error;

fn store(memory_bytes: usize) -> Store {
    Store::new(&Settings { memory_bytes, ..Settings::default() }).unwrap().unwrap()
}

fn owner(key: &str) -> Owner {
    Owner::of([key.as_bytes()].into_iter())
}

fn now<T>(work: impl Future<Output = T>) -> T {
    work.now_or_never().unwrap()
}

fn expand(store: &Store, key: &str, request: &Value) -> Result<(Value, Option<Recording>), Error> {
    let history = now(History::load(store, owner(key), &request.to_string(), 1 << 20))?;
    let (request, recording) = history.expand(request.to_string(), fastrand::u64(..));
    Ok((serde_json::from_str(&request).unwrap(), recording))
}

/// Streams a reply, cut every `cut` bytes, under the ids that this backend always gives. Returns the last response.
fn reply(recording: &mut Recording, text: &str, cut: usize) -> Value {
    let item = json!({"id": "msg_1", "role": "assistant", "content": text});
    let events = [
        json!({"type": "response.created", "response": {"id": "resp_1", "output": []}}),
        json!({"type": "response.output_item.added", "item": {"id": "msg_1"}}),
        json!({"type": "response.output_text.delta", "item_id": "msg_1", "delta": text}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": "resp_1", "output": [item]}}),
    ];
    let stream: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
    let pieces = stream.as_bytes().chunks(cut).flat_map(|piece| now(recording.piece(piece.to_vec().into())));
    let sent = String::from_utf8(pieces.collect()).unwrap();
    let data = sent.lines().filter_map(|line| line.strip_prefix("data: "));
    let sent: Vec<Value> = data.map(|data| serde_json::from_str(data).unwrap()).collect();
    let response = &sent[4]["response"];
    assert_eq!((&sent[0]["response"]["id"], &sent[2]["delta"]), (&response["id"], &json!(text)));
    assert_eq!([&sent[1]["item"]["id"], &sent[2]["item_id"]], [&response["output"][0]["id"]; 2]);
    response.clone()
}

fn contents(request: &Value) -> Vec<&str> {
    request["input"].as_array().unwrap().iter().map(|item| item["content"].as_str().unwrap()).collect()
}

proptest! {
    #![proptest_config(crate::seeded(100))]

    #[test]
    fn a_history_is_whole_or_an_error(
        steps in prop::collection::vec((any::<prop::sample::Index>(), "(\\PC|\"|msg_1|\n){0,9}"), 1..12),
        memory_bytes in prop_oneof![1500..9000_usize, Just(1 << 20)],
        cut in 1..300_usize,
    ) {
        let store = store(memory_bytes);
        let mut known = vec![(Value::Null, Vec::new())];
        for (number, (parent, text)) in steps.iter().enumerate() {
            let (parent, mut said) = parent.get(&known).clone();
            said.push(format!("question {number}"));
            match expand(&store, "k", &json!({"previous_response_id": parent, "input": said.last()})) {
                Ok((request, Some(mut recording))) => {
                    if !parent.is_null() {
                        prop_assert_eq!(contents(&request), said.clone());
                    }
                    let response = reply(&mut recording, text, cut);
                    prop_assert_eq!(&response["previous_response_id"], &parent);
                    said.push(text.clone());
                    known.retain(|(id, _)| *id != response["id"]);
                    known.push((response["id"].clone(), said));
                }
                Ok((request, None)) => prop_assert!(memory_bytes < 1 << 20 && request["previous_response_id"] == parent),
                Err(error) => prop_assert!(memory_bytes < 1 << 20 && error.status == 400),
            }
        }
    }
}

#[test]
fn only_its_owner_can_use_read_or_delete_a_response() {
    let store = store(1 << 20);
    reply(&mut expand(&store, "a", &json!({"input": "Hi"})).unwrap().1.unwrap(), "Hello", 999);
    let uses = [json!({"previous_response_id": "resp_1"}), json!({"input": [{"id": "msg_1"}]})];
    assert!(uses.iter().all(|request| expand(&store, "b", request).is_err()));
    assert!(
        now(store.response(&owner("b"), "resp_1")).is_err()
            && now(store.delete(&owner("b"), "resp_1")).is_err()
    );

    assert_eq!(contents(&expand(&store, "a", &uses[1]).unwrap().0), ["Hello"]);
    assert!(now(store.delete(&owner("a"), "resp_1")).unwrap().is_some());
    assert!(uses.iter().all(|request| expand(&store, "a", request).is_err()));
}

#[test]
fn references_cannot_grow_a_request_past_its_limit() {
    let store = store(1 << 20);
    reply(&mut expand(&store, "a", &json!({"input": "Hi"})).unwrap().1.unwrap(), &"x".repeat(9000), 99_999);
    let request = json!({"input": vec![json!({"type": "item_reference", "id": "msg_1"}); 200]});
    assert_eq!(expand(&store, "a", &request).err().unwrap().status, 413);
}

#[test]
fn a_record_expires_only_when_it_is_unused() {
    let (start, hour) = (Instant::now(), Duration::from_secs(3600));
    let mut memory = Memory::new(1 << 20, hour * 2);
    for key in ["used", "unused"] {
        memory.put(key, "{}", start).unwrap();
    }
    memory.get("used", start + hour);
    assert!(
        memory.get("used", start + hour * 2).is_some() && memory.get("unused", start + hour * 2).is_none()
    );
}

#[test]
fn records_of_format_1_open() {
    let store = store(1 << 20);
    let Storage::Memory(memory) = &*store.0 else { unreachable!() };
    for line in include_str!("../../tests/data/store-format-1.txt").lines() {
        let (key, record) = line.split_once(' ').unwrap();
        memory.lock().put(key, record, Instant::now()).unwrap();
    }
    let request =
        json!({"previous_response_id": "resp_b", "input": [{"type": "item_reference", "id": "msg_a"}]});
    assert_eq!(contents(&expand(&store, "sample", &request).unwrap().0), ["One?", "1", "Two?", "2", "1"]);
    let response = now(store.response(&owner("sample"), "resp_b")).unwrap().unwrap();
    assert_eq!(response, r#"{"id":"resp_b","output":[{"id":"msg_b","role":"assistant","content":"2"}]}"#);
}
