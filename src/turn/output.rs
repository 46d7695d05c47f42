//! Reads a turn's output as its client would.

use crate::backend::BackendError;
use crate::conversation::{Choice, Reply};
use crate::wire::{ClientWire, Read, StreamDecoder};

/// The first choice, and the message of any error event.
pub fn read_output(wire: &dyn ClientWire, is_streamed: bool, out: &[u8]) -> (Choice, Option<String>) {
    let (mut reply, mut error) = (Reply::default(), None);
    let mut add = |read: Read| match read {
        Read::Event(event) => reply.add(&event),
        Read::Error(report) => error = Some(BackendError::parse_event(report.raw().into()).message),
        _ => {}
    };
    let mut decoder = StreamDecoder::for_client(wire, usize::MAX);
    if is_streamed {
        _ = decoder.feed(out, &mut add);
        decoder.end(add);
    } else {
        add(decoder.whole(out));
    }
    (reply.choices.into_iter().next().unwrap_or_default(), error)
}
