//! vLLM.

use crate::backend::error_class::ErrorClass;
use crate::backend::fallback::Fallback;
use crate::backend::models::by_entry;
use crate::backend::quirks::Quirks;
use crate::backend::server::{Probe, Server};
use crate::conversation::{Dialect, ThinkingControl};

pub static SERVER: Server = Server {
    name: "vllm",
    fingerprints: &[(Probe::Models, |response| {
        by_entry(&SERVER, response, |entry| entry.get("owned_by").is("vllm"))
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
        ("requires --enable-auto-tool-choice", ErrorClass::Needs(Fallback::Prompt)),
        ("requires --tool-call-parser", ErrorClass::Needs(Fallback::Prompt)),
    ],
    window_setting: "--max-model-len 32768",
    ..Server::GENERIC
};
