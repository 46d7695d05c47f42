//! A streamed response: its bytes are decoded into events, which are then read.

use super::outcome::RoundOutcome;
use super::reader::{RoundReader, Sink};
use crate::conversation::Error;
use crate::turn::round::Round;
use crate::wire::{Read, StreamDecoder};

pub struct RoundStream {
    decoder: StreamDecoder,
    pub reader: RoundReader,
}

impl RoundStream {
    pub fn new(round: Round, number: usize) -> Self {
        Self { decoder: round.decoder(), reader: RoundReader::new(round, number, true) }
    }

    /// Fails if the response has passed a limit.
    pub fn feed(&mut self, bytes: &[u8], sink: &mut Sink) -> Result<(), Error> {
        if self.decoder.feed(bytes, |read| self.reader.read(read, sink)).is_err() {
            Err(Error::backend(502, "the backend sent an event larger than limits.frame_bytes"))
        } else if sink.writer.kept_bytes() > sink.round.context.settings.reply_bytes {
            Err(Error::backend(502, "the backend's reply is larger than limits.reply_bytes"))
        } else {
            Ok(())
        }
    }

    /// No more bytes will be read. See [`RoundReader::end`].
    pub fn end(&mut self, error: Option<Error>, sink: &mut Sink) -> Option<RoundOutcome> {
        let rest = self.decoder.end(|read| self.reader.read(read, sink));
        self.reader.end(&rest, error, sink)
    }

    /// No more bytes will be read after the terminator. Those of an unfinished frame join the tail.
    pub fn pass_rest(&mut self, sink: &mut Sink) {
        let rest = self.decoder.end(|read| self.reader.read(read, sink));
        self.reader.read(Read::Comment(&rest), sink);
    }

    pub fn is_inside_frame(&self) -> bool {
        self.decoder.held_bytes() > 0
    }

    pub fn held_bytes(&self) -> usize {
        self.decoder.held_bytes() + self.reader.held_bytes()
    }
}
