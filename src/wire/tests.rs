//! Any reply, encoded on any wire with no frames and decoded again, says the same.

use proptest::prelude::*;

use super::*;
use crate::conversation::{Call, CallDelta, CallHeader, Choice, Delta, Event, Finish, Ids, Reply, Usage};

fn text() -> impl Strategy<Value = String> {
    "(\\PC|[\"\\\\\n\r\u{2028}\u{85}]|data: |😀){0,12}"
}

fn first_choice() -> impl Strategy<Value = Choice> {
    let finishes = prop::sample::select(vec![Finish::Stop, Finish::Length, Finish::Filtered]);
    (text(), text(), prop::collection::vec(("[a-z_]{1,8}", text()), 0..4), finishes).prop_map(
        |(reasoning, text, calls, finish)| {
            let call = |(number, (name, value)): (usize, (String, String))| Call {
                header: CallHeader { id: format!("id{number}"), name, ..CallHeader::default() },
                arguments: crate::json::object! { "n": Json::new("1.10"), "value": &*value }.to_string(),
            };
            let finish = if finish == Finish::Stop && !calls.is_empty() { Finish::Calls } else { finish };
            let calls = calls.into_iter().enumerate().map(call).collect();
            Choice { reasoning, text, calls, finish: Some(finish), ..Choice::default() }
        },
    )
}

fn events(choice: &Choice, usage: Usage, size: usize) -> Vec<Event<'static>> {
    let pieces = |text: &str| -> Vec<String> {
        text.chars().collect::<Vec<_>>().chunks(size).map(String::from_iter).collect()
    };
    let mut deltas = Vec::new();
    deltas.extend(
        pieces(&choice.reasoning)
            .into_iter()
            .map(|piece| Delta { reasoning: piece.into(), ..Delta::default() }),
    );
    deltas.extend(
        pieces(&choice.text).into_iter().map(|piece| Delta { text: piece.into(), ..Delta::default() }),
    );
    for (index, call) in choice.calls.iter().enumerate() {
        for (position, piece) in pieces(&call.arguments).into_iter().enumerate() {
            let piece = CallDelta {
                index,
                header: (position == 0).then(|| call.header.clone()),
                arguments: piece.into(),
            };
            deltas.push(Delta { calls: vec![piece], ..Delta::default() });
        }
    }
    deltas.push(Delta { finish: choice.finish, ..Delta::default() });
    let endings = [Event { usage: Some(usage), ..Event::default() }, Event::last()];
    deltas.into_iter().map(Event::of).chain(endings).collect()
}

fn round_trip(wire: &'static dyn ClientWire, is_streamed: bool, events: &[Event]) -> Reply {
    let info = ReplyInfo {
        request: String::from("{}").into(),
        model: "m".into(),
        is_legacy: false,
        wants_usage: true,
        max_tokens: None,
        is_rewritten: false,
        ids: Ids::from_seed(1),
        created: 1,
    };
    let mut encoder = if is_streamed { wire.encoder(info) } else { Box::new(Collector::new(wire, info)) };
    let mut bytes = Vec::new();
    events.iter().for_each(|event| encoder.write(event, &mut bytes));

    let (mut reader, mut reply, mut endings) =
        (StreamDecoder::for_client(wire, usize::MAX), Reply::default(), 0);
    let mut add = |read: Read| match read {
        Read::Event(event) => {
            endings += usize::from(event.is_last);
            reply.add(&event);
        }
        _ => panic!("not an event in {}", String::from_utf8_lossy(&bytes)),
    };
    if is_streamed {
        reader.feed(&bytes, add).unwrap()
    } else {
        add(reader.whole(&bytes))
    }
    assert_eq!(endings, 1);
    reply
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn a_reply_says_the_same_on_every_wire(choice in first_choice(), counts in any::<[u32; 3]>(), size in 1..20_usize) {
        let [uncached, cached, output] = counts.map(u64::from);
        let usage = Usage { input: Some(uncached + cached), cached: Some(cached), output: Some(output), reasoning: None };
        for (wire, is_streamed) in CLIENT_WIRES.iter().copied().flat_map(|wire| [(wire, true), (wire, false)]) {
            let reply = round_trip(wire, is_streamed, &events(&choice, usage, size));
            let mut read = reply.first_choice().clone();
            read.calls.iter_mut().for_each(|call| call.header.source.clear());
            prop_assert_eq!(&read, &choice, "{}, streamed: {}", wire.id().name(), is_streamed);

            // Ollama's wire has no count of cached tokens.
            let counted = reply.usage.unwrap();
            prop_assert_eq!((counted.input, counted.output), (usage.input, usage.output));
            prop_assert_eq!(counted.cached, usage.cached.filter(|_| wire.id().name() != "ollama"));
        }
    }
}
