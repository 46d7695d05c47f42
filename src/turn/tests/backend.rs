//! Writes a script's round as a backend's answer, with the wires' own encoders.

use bytes::Bytes;

use super::client::{LIMIT, TOOL};
use super::harness::WINDOW;
use super::script::{Delivery, End, Fault, Marked, Part, Quality, Round};
use crate::conversation::{CallDelta, CallHeader, Delta, Error, Event, Finish, Ids};
use crate::json::Json;
use crate::wire::{CLIENT_WIRES, ClientWire, Collector, ReplyInfo};

#[derive(Default)]
pub struct Answer {
    pub status: u16,
    pub content_type: &'static str,
    pub body: Bytes,
    /// The connection fails after the body.
    pub is_reset: bool,
}

/// The answer to the request with this number, on the wire with this name.
pub fn answer(round: &Round, number: usize, wire: &str, is_streamed: bool) -> Answer {
    let wire = CLIENT_WIRES.iter().copied().find(|known| known.id().name() == wire).unwrap();
    let whole = Answer { status: 200, content_type: "application/json", ..Answer::default() };
    match *round {
        Round::Reply(_, end) if is_streamed || matches!(end, End::Stop | End::Length) => Answer {
            content_type: if is_streamed {
                wire.capabilities().framing.content_type()
            } else {
                whole.content_type
            },
            body: reply(round, number, end, wire, is_streamed).into(),
            is_reset: end == End::Reset,
            ..whole
        },
        Round::Refusal(fault) | Round::Reply(_, End::Error(fault)) => {
            let error = error(fault);
            Answer { status: error.status, body: wire.write_error(&error).into(), ..whole }
        }
        Round::Reply(..) => Answer { is_reset: true, ..whole },
    }
}

fn error(fault: Fault) -> Error {
    match fault {
        Fault::Parser => Error::backend(500, "error parsing tool call: unexpected end of input"),
        Fault::Unknown400 => Error::client(400, "this will not do"),
        Fault::Unknown500 => Error::backend(500, "something is amiss"),
        Fault::ReplyLimit => Error::client(
            400,
            format!(
                "the maximum context length is {WINDOW} tokens; you asked for 3000 in the input and {LIMIT} in the output"
            ),
        ),
        Fault::Images => Error::backend(500, "image input is not supported"),
        Fault::Unavailable => Error::backend(503, "try again later"),
    }
}

fn reply(
    round: &Round,
    number: usize,
    end: End,
    wire: &'static dyn ClientWire,
    is_streamed: bool,
) -> Vec<u8> {
    let info = ReplyInfo {
        request: String::from("{}").into(),
        model: "m".into(),
        is_legacy: false,
        wants_usage: false,
        max_tokens: None,
        is_rewritten: false,
        ids: Ids::from_seed(number as u64),
        created: 1,
    };
    let mut encoder = if is_streamed { wire.encoder(info) } else { Box::new(Collector::new(wire, info)) };
    let (mut out, mut calls, mut always_finishes) = (Vec::new(), 0, false);
    let stop = |calls| if calls > 0 { Finish::Calls } else { Finish::Stop };
    let can_finish_early = is_streamed && wire.id().name() == "chat";
    let takes_any_arguments =
        wire.capabilities().takes_any_arguments || is_streamed && wire.capabilities().streams_arguments;
    for marked in &round.marked(number) {
        let deltas = match marked.part {
            Part::Prose | Part::Quoted | Part::TextCall(_) => text(marked),
            Part::Reasoning => {
                vec![Delta { reasoning: format!("Hm, {}.", marked.mark).into(), ..Delta::default() }]
            }
            Part::NativeCall(..) => {
                calls += 1;
                call(marked, calls - 1, takes_any_arguments)
            }
            Part::EarlyFinish | Part::FinishOnEveryDelta if !can_finish_early => Vec::new(),
            Part::EarlyFinish => vec![Delta { finish: Some(stop(calls)), ..Delta::default() }],
            Part::FinishOnEveryDelta => {
                always_finishes = true;
                Vec::new()
            }
        };
        for mut delta in deltas {
            delta.finish = delta.finish.or(always_finishes.then(|| stop(calls)));
            encoder.write(&Event::of(delta), &mut out);
        }
    }
    match end {
        End::Stop | End::Length => {
            let finish = Some(if end == End::Stop { stop(calls) } else { Finish::Length });
            encoder.write(&Event::of(Delta { finish, ..Delta::default() }), &mut out);
            encoder.write(&Event::last(), &mut out);
        }
        End::Error(fault) => encoder.fail(&error(fault), Json::NULL, &mut out),
        End::Closed | End::Reset => {}
    }
    out
}

/// Two deltas, which meet inside a call's opener.
fn text(marked: &Marked) -> Vec<Delta<'static>> {
    let text = marked.text();
    let pieces = <[&str; 2]>::from(text.split_at(6));
    pieces.map(|piece| Delta { text: piece.to_owned().into(), ..Delta::default() }).into()
}

fn call(marked: &Marked, index: usize, takes_any_arguments: bool) -> Vec<Delta<'static>> {
    let mut arguments = marked.arguments();
    // Where arguments are JSON in the frame, broken ones can only be given as a string.
    if !takes_any_arguments && matches!(marked.part.quality(), Some(Quality::Unreadable | Quality::Cut)) {
        arguments = serde_json::to_string(&arguments).unwrap();
    }
    let is_whole = matches!(marked.part, Part::NativeCall(_, _, Delivery::Whole));
    let size = if is_whole { arguments.len() } else { arguments.len().div_ceil(4) };
    let id = format!("call_{}", marked.mark);
    let mut header = Some(CallHeader { id, name: TOOL.into(), ..CallHeader::default() });
    let delta = |piece: &[u8]| {
        let arguments = String::from_utf8(piece.into()).unwrap().into();
        Delta { calls: vec![CallDelta { index, header: header.take(), arguments }], ..Delta::default() }
    };
    arguments.as_bytes().chunks(size).map(delta).collect()
}
