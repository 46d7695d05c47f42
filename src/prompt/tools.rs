//! The part of the system text that lists the tools. Agents send the same ones with every turn, so it is cached.

use std::sync::Arc;

use parking_lot::Mutex;

use super::escape::Escaped;
use super::{PromptOptions, Wording};
use crate::cache::Lru;
use crate::conversation::{Text, Tool};
use crate::json::{object, respace};

const MAX_CACHED: usize = 8;
const MAX_KEY_BYTES: usize = 512 << 10;

/// The latest prompts, each under all that it was made from.
static CACHE: Mutex<Lru<Arc<ToolPrompt>>> = Mutex::new(Lru::new(MAX_CACHED));

pub(super) struct ToolPrompt {
    pub text: Text<'static>,
    /// The markers that it shows escaped.
    pub escaped: Escaped,
}

pub(super) fn prompt(options: &PromptOptions, wording: &Wording) -> Arc<ToolPrompt> {
    let key = key(options, wording);
    if let Some(known) = CACHE.lock().get(&key) {
        return known.clone();
    }
    let mut escaped = Escaped::default();
    let signatures: Vec<_> =
        options.tools.iter().map(|tool| escaped.escape(&signature(tool)).into_owned()).collect();
    let text = Text::new(&wording.tools(&signatures, options.must_call, options.wants_one_call));
    let prompt = Arc::new(ToolPrompt { text, escaped });
    if key.len() <= MAX_KEY_BYTES {
        CACHE.lock().insert(key, prompt.clone(), 1);
    }
    prompt
}

fn key(options: &PromptOptions, wording: &Wording) -> Vec<u8> {
    let size: usize = options.tools.iter().map(|tool| tool.fields.raw().len() + 96).sum();
    let mut key = Vec::with_capacity(size);
    // With the lengths in it, no two lists give the same key.
    let mut add = |part: &[u8]| {
        key.extend_from_slice(&part.len().to_le_bytes());
        key.extend_from_slice(part);
    };
    add(&[options.must_call, options.wants_one_call, wording.prompt.is_some()].map(u8::from));
    add(wording.prompt.as_deref().unwrap_or_default().as_bytes());
    for tool in options.tools {
        add(&[tool.kind as u8, tool.is_stub.into()]);
        add(tool.function_name().as_bytes());
        add(tool.fields.raw().as_bytes());
    }
    key
}

fn signature(tool: &Tool) -> String {
    if tool.is_stub {
        return respace(&tool.as_function("parameters").without(&["parameters"]).into_text(), " ");
    }
    // Spaced as models saw it in training.
    respace(&object! { "type": "function", "function": tool.as_function("parameters") }.into_text(), " ")
}
