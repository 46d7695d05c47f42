//! Groq, a hosted service.

use super::models::by_entry;
use super::server::{Probe, Quirks, Server};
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
        ..Quirks::NONE
    },
    ..Server::GENERIC
};
