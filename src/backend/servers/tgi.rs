//! Hugging Face's text-generation-inference, which lists its one model as its own owner.

use crate::backend::models::by_entry;
use crate::backend::quirks::Quirks;
use crate::backend::server::{Probe, Server};
use crate::conversation::{Dialect, SchemaFormat, ThinkingControl};

pub static SERVER: Server = Server {
    name: "tgi",
    fingerprints: &[(Probe::Models, |response| {
        by_entry(&SERVER, response, |entry| {
            entry.get("id").is_string() && entry.get("owned_by") == entry.get("id")
        })
    })],
    quirks: Quirks {
        dialect: Dialect { schema: SchemaFormat::Value, thinking: ThinkingControl::None, ..Dialect::OPENAI },
        ..Quirks::SELF_HOSTED
    },
    window_setting: "--max-total-tokens 32768",
    ..Server::GENERIC
};
