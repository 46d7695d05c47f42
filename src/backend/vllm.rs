//! vLLM.

use super::models::by_entry;
use super::rung::Rung;
use super::server::{Fault, Probe, Quirks, Server};
use crate::model::{Dialect, ThinkingControl};

pub static SERVER: Server = Server {
    name: "vllm",
    signs: &[(Probe::Models, |evidence| {
        by_entry(&SERVER, evidence, |entry| entry.get("owned_by").is("vllm"))
    })],
    quirks: Quirks {
        // Newer releases read the first key, and older ones the second.
        dialect: Dialect {
            reasoning_keys: &["reasoning", "reasoning_content"],
            thinking: ThinkingControl::Template,
            ..Dialect::LOCAL
        },
        renames_reasoning: true,
        needs_max_tokens: true,
        ..Quirks::SELF_HOSTED
    },
    errors: &[
        ("requires --enable-auto-tool-choice", Fault::Needs(Rung::Prompt)),
        ("requires --tool-call-parser", Fault::Needs(Rung::Prompt)),
    ],
    window_setting: "--max-model-len 32768",
    ..Server::GENERIC
};
