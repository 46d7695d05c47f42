//! Groq, a hosted service.

use crate::backend::error_class::ErrorClass;
use crate::backend::models::by_entry;
use crate::backend::quirks::Quirks;
use crate::backend::server::{Probe, Server};
use crate::conversation::Dialect;

pub static SERVER: Server = Server {
    name: "groq",
    fingerprints: &[(Probe::Models, |response| {
        by_entry(&SERVER, response, |entry| {
            entry.get("active").is_true() && entry.get("context_window").number().is_some()
        })
    })],
    quirks: Quirks {
        dialect: Dialect { reasoning_keys: &["reasoning"], ..Dialect::OPENAI },
        takes_only_functions: true,
        always_parses: true,
        ..Quirks::NONE
    },
    errors: &[("tool_use_failed", ErrorClass::Parser)],
    ..Server::GENERIC
};
