//! Finds the fields, at any depth, that a rewritten request no longer has.
//!
//! Comparing the two requests spares each fallback and each translation from keeping a list of its own.

use indexmap::IndexMap;

use super::fields::says_nothing;
use crate::json::{Json, Members};

const MAX_DEPTH: usize = 8;
/// More kinds of field than any client sends.
const MAX_NAMES: usize = 256;

/// How often each unknown field stands in a request.
type Counts<'a> = IndexMap<&'a str, usize>;

/// The names of the inner fields that `original` has more of than `written`.
pub fn lost_fields<'a>(original: impl Iterator<Item = (&'a str, Json<'a>)>, written: Json) -> Vec<String> {
    let before = count(original);
    if before.is_empty() {
        return Vec::new();
    }
    let after = count(written.members());
    let lost = before.into_iter().filter(|(name, times)| after.get(name).is_none_or(|kept| kept < times));
    lost.map(|(name, _)| name.to_owned()).collect()
}

fn count<'a>(request: impl Iterator<Item = (&'a str, Json<'a>)>) -> Counts<'a> {
    let mut counts = Counts::new();
    for (name, value) in request.filter(|(name, _)| is_container(name)) {
        count_in(name, value, 0, &mut counts);
    }
    counts
}

fn count_in<'a>(container: &str, value: Json<'a>, depth: usize, counts: &mut Counts<'a>) {
    if matches!(container, "content" | "output") {
        // Content without a type is a tool's own data, which is carried as text.
        for block in value.items().filter(|block| block.get("type").is_string()) {
            count_members(&mut block.members(), depth, counts);
        }
    } else if value.is_object() {
        count_members(&mut value.members(), depth, counts);
    } else {
        value.items_with(|members| count_members(members, depth, counts)).for_each(drop);
    }
}

fn count_members<'a>(members: &mut Members<'a>, depth: usize, counts: &mut Counts<'a>) {
    for (name, inner) in members.filter(|(_, inner)| !says_nothing(*inner)) {
        // Below the top, `input` is a call's arguments.
        if is_read(name) || name == "input" {
            continue;
        }
        if is_container(name) {
            if depth < MAX_DEPTH {
                count_in(name, inner, depth + 1, counts);
            }
        } else if counts.len() < MAX_NAMES || counts.contains_key(name) {
            *counts.entry(name).or_default() += 1;
        }
    }
}

/// The fields that hold messages, blocks, calls or tools, which may have fields of their own.
fn is_container(name: &str) -> bool {
    matches!(
        name,
        "messages"
            | "input"
            | "system"
            | "content"
            | "output"
            | "summary"
            | "source"
            | "image_url"
            | "tools"
            | "functions"
            | "function"
            | "custom"
            | "tool_calls"
            | "function_call"
            | "tool_choice"
    )
}

/// The fields that every wire carries in some form, or that the wires' readers name when they cannot.
fn is_read(name: &str) -> bool {
    matches!(
        name,
        "type"
            | "role"
            | "name"
            | "id"
            | "index"
            | "status"
            | "text"
            | "refusal"
            | "description"
            | "parameters"
            | "input_schema"
            | "inputSchema"
            | "arguments"
            | "format"
            | "namespace"
            | "execution"
            | "call_id"
            | "tool_call_id"
            | "tool_use_id"
            | "tool_name"
            | "is_error"
            | "images"
            | "url"
            | "data"
            | "media_type"
            | "detail"
            | "title"
            | "context"
            | "reasoning"
            | "reasoning_content"
            | "thinking"
            | "encrypted_content"
            | "action"
            | "mode"
            | "allowed_tools"
            | "disable_parallel_tool_use"
            | "defer_loading"
    )
}
