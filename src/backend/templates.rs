//! The words in which chat templates refuse a conversation. Any server may pass them on.

use super::rung::Rung;
use super::server::Fault;

pub const ERRORS: &[(&str, Fault)] = &[
    // Qwen 3.5 and later.
    ("must be at the beginning", Fault::Needs(Rung::PlainMessages)),
    ("unexpected message role", Fault::Needs(Rung::PlainMessages)),
    // Mistral, Gemma and Llama 2.
    ("must alternate", Fault::Needs(Rung::Alternating)),
    ("after role 'tool'", Fault::Needs(Rung::Alternating)),
    ("tool call ids should be", Fault::Needs(Rung::PlainMessages)),
    // Gemma 1 and 2.
    ("system role not supported", Fault::Needs(Rung::NoSystem)),
];
