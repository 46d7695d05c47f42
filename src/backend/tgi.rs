//! Hugging Face's text-generation-inference, which lists its one model as its own owner.

use super::models::by_entry;
use super::server::{Probe, Quirks, Server};
use crate::model::{Dialect, SchemaSpelling, ThinkingControl};

pub static SERVER: Server = Server {
    name: "tgi",
    signs: &[(Probe::Models, |evidence| {
        by_entry(&SERVER, evidence, |entry| {
            entry.get("id").is_string() && entry.get("owned_by") == entry.get("id")
        })
    })],
    quirks: Quirks {
        dialect: Dialect {
            schema: SchemaSpelling::Value,
            thinking: ThinkingControl::None,
            ..Dialect::OPENAI
        },
        ..Quirks::SELF_HOSTED
    },
    window_setting: "--max-total-tokens 32768",
    ..Server::GENERIC
};
