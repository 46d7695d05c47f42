//! The encoder for an unstreamed reply, on any wire: it gathers the events and writes once.

use super::protocol::{ClientWire, Encoder, ReplyInfo};
use crate::conversation::{Error, Event, Reply};
use crate::json::Json;

pub struct Collector {
    wire: &'static dyn ClientWire,
    info: ReplyInfo,
    reply: Reply,
}

impl Collector {
    pub fn new(wire: &'static dyn ClientWire, info: ReplyInfo) -> Self {
        Self { wire, info, reply: Reply::default() }
    }
}

impl Encoder for Collector {
    fn write(&mut self, event: &Event, out: &mut Vec<u8>) {
        let has_wrong_echo = self.info.is_rewritten && self.wire.capabilities().echoes_request;
        let is_all = event.is_last && self.reply.choices.is_empty() && !has_wrong_echo;
        if let Some(bytes) = event.original().filter(|_| is_all) {
            return out.extend_from_slice(bytes);
        }
        self.reply.add(event);
        if event.is_last {
            out.append(&mut self.wire.write_reply(&self.reply, &mut self.info).into_bytes());
        }
    }

    fn heartbeat(&mut self, _: &mut Vec<u8>) {}

    fn fail(&mut self, error: &Error, _: Json, out: &mut Vec<u8>) {
        out.append(&mut self.wire.write_error(error).into_bytes());
    }

    fn kept_bytes(&self) -> usize {
        self.reply.size()
    }
}
