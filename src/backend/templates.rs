//! The words in which chat templates refuse a conversation. Any server may pass them on.

use super::error_class::ErrorClass;
use super::fallback::Fallback;

pub const ERRORS: &[(&str, ErrorClass)] = &[
    // Qwen 3.5 and later.
    ("must be at the beginning", ErrorClass::Needs(Fallback::SimpleMessages)),
    ("unexpected message role", ErrorClass::Needs(Fallback::SimpleMessages)),
    // Mistral, Gemma and Llama 2.
    ("must alternate", ErrorClass::Needs(Fallback::Alternating)),
    ("after role 'tool'", ErrorClass::Needs(Fallback::Alternating)),
    ("tool call ids should be", ErrorClass::Needs(Fallback::SimpleMessages)),
    // gpt-oss.
    ("both content and thinking", ErrorClass::Needs(Fallback::SimpleMessages)),
    ("index $prop.type", ErrorClass::Needs(Fallback::SimpleTools)),
    // Gemma 1 and 2.
    ("system role not supported", ErrorClass::Needs(Fallback::NoSystem)),
];
