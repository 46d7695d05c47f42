//! Groq, a hosted service.

use super::models::by_entry;
use super::server::{Fault, Probe, Quirks, Server};
use crate::model::Dialect;

pub static SERVER: Server = Server {
    name: "groq",
    signs: &[(Probe::Models, |evidence| {
        by_entry(&SERVER, evidence, |entry| {
            entry.get("active").is_true() && entry.get("context_window").number().is_some()
        })
    })],
    quirks: Quirks {
        dialect: Dialect { reasoning_keys: &["reasoning"], ..Dialect::OPENAI },
        takes_only_functions: true,
        always_parses: true,
        ..Quirks::NONE
    },
    errors: &[("tool_use_failed", Fault::Parser)],
    ..Server::GENERIC
};
