//! Tells that an error is about a full window, in whatever words, and finds its numbers.

use crate::conversation::Overflow;
use crate::json::Json;

/// What servers call the window, or the prompt's size.
const SIZES: &[&str] = &[
    "context length",
    "context size",
    "context window",
    "context limit",
    "context_length",
    "context_size",
    "n_ctx",
    "model length",
    "max_model_len",
    "max_seq_len",
    "sequence length",
    "input length",
    "prompt length",
    "token count",
    "token limit",
];
const EXCESSES: &[&str] = &[
    "exceed",
    "too long",
    "too large",
    "too many",
    "longer than",
    "larger than",
    "greater than",
    "overflow",
    "not fit",
];
/// Words that are enough by themselves.
const SURE: &[&str] = &[
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "maximum context length is",
    "maximum prompt length is",
    "reduce the length of the",
    "maximum input length",
    "context length is only",
    "range of input length",
    "cannot truncate prompt",
    "current length is",
    // An older vLLM gives the reply what the prompt has left.
    "max_tokens must be at least 1, got -",
    "`inputs` tokens +",
    "`inputs` must have less than",
];
/// Limits that a shorter history does not cure.
const OTHER_LIMITS: &[&str] = &["per minute", "rate limit", "quota", "deadline"];

/// `message` is the error's message, type and code in lower case, and `error` its object.
pub fn read(message: &str, error: Json) -> Option<Overflow> {
    let has_any = |words: &[&str]| words.iter().any(|word| message.contains(word));
    let is_about_size =
        has_any(SIZES) || message.contains("tokens") && has_any(&["context", "prompt", "conversation"]);
    let is_about_the_reply = has_any(&["max_tokens", "max_completion_tokens", "max_new_tokens"])
        && !has_any(&["input", "prompt", "messages", "got -"]);
    if is_about_the_reply || has_any(OTHER_LIMITS) || !(has_any(SURE) || is_about_size && has_any(EXCESSES)) {
        return None;
    }
    let [tokens, window] = error.pick(["n_prompt_tokens", "n_ctx"]).map(Json::number);
    let mut counts: Vec<_> = numbers(message).collect();
    counts.sort_unstable();
    counts.dedup();
    let smaller = if let [one, other] = counts[..] { Some(one.min(other)) } else { None };
    let window = window.or_else(|| named_window(message)).or(smaller);
    let largest = counts.into_iter().max().filter(|tokens| window.is_some_and(|window| *tokens > window));
    Some(Overflow { tokens: tokens.or(largest), window, cure: None })
}

/// The number that closely follows a name for the window.
pub fn named_window(message: &str) -> Option<u64> {
    let names =
        ["context length", "context size", "context window", "model length", "max_model_len", "token limit"];
    names.into_iter().find_map(|name| {
        let (_, after) = message.split_once(name)?;
        let start = after.find(|c: char| c.is_ascii_digit()).filter(|start| *start <= 16)?;
        numbers(&after[start..]).next()
    })
}

/// The numbers that may count tokens: large enough, and not said to count something else. They may have commas in them.
pub fn numbers(text: &str) -> impl Iterator<Item = u64> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != ',').filter(|word| !word.is_empty());
    let units = words.clone().skip(1).chain([""]);
    let counts = words.zip(units).filter(|(_, unit)| !unit.starts_with("char") && !unit.starts_with("byte"));
    counts
        .filter_map(|(word, _)| word.replace(',', "").parse::<u32>().ok())
        .map(u64::from)
        .filter(|number| *number >= 64)
}
