//! Keeps text from a tool or a page from closing its block or forging a turn, reversibly.
//!
//! A caret goes after a marker's first character, so that `</s>` is shown as `<‸/s>`. No tokenizer
//! takes that for a control token, no reader takes it for a call, and ordinary text does not contain
//! it. A caret that is there already gets a second, so taking one away always gives the original.

use std::borrow::Cow;
use std::collections::HashSet;

use crate::json::respace;

const CARET: char = '\u{2038}';
const LONGEST_MARKER: usize = 64;

/// The tags of our own blocks, which a model may take in any case.
const OWN: [&str; 2] = ["tool_call", "tool_response"];
/// Tags that mean something to a chat template. Tokenizers know these in one spelling only.
const TAGS: &[&str] = &[
    "s",
    "SYS",
    "bos",
    "eos",
    "tools",
    "TOOLCALL",
    "think",
    "thinking",
    "tool_use",
    "tool_result",
    "tool_output",
];
const TAG_STARTS: &[&str] = &[
    "function_call",
    "function_res",
    "function=",
    "start_of_",
    "end_of_",
    "start_function_",
    "end_function_",
    "seed:",
    "mm:",
    "minimax:",
    "extra_id_",
    "SPECIAL_",
];
const BRACKETED: &[&str] = &[
    "INST",
    "SYSTEM_PROMPT",
    "AVAILABLE_TOOLS",
    "TOOL_CALLS",
    "TOOL_RESULTS",
    "TOOL_CONTENT",
    "CALL_ID",
    "THINK",
    "gMASK",
];

/// For a result or a description. It serves for JSON too, where only strings can hold a marker.
pub fn respell(text: &str) -> Cow<'_, str> {
    insert_carets(text, |rest| has_caret(rest) || is_marker(rest))
}

/// For the conversation's own words, in which only the turn's delimiters can do harm.
pub(super) fn respell_delimiters(text: &str) -> Cow<'_, str> {
    insert_carets(text, |rest| rest.starts_with("<|im_") || rest.starts_with("<|endoftext|>"))
}

/// The markers that the model has been shown respelt so far.
///
/// If the model then wrote one of them, it copied the caret too. If it wrote another, it had no caret to
/// copy. That is how a past turn gets back the model's own bytes with nothing stored.
#[derive(Clone, Default)]
pub(super) struct Shown(HashSet<String>);

impl Shown {
    pub fn respell<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        let markers = brackets(text).map(|at| &text[at..]).filter(|rest| is_marker(rest));
        self.0.extend(markers.map(|rest| marker(rest).to_owned()));
        respell(text)
    }

    /// For a past call, which a client could also use to forge a turn.
    pub fn respell_call<'a>(&self, text: &'a str) -> Cow<'a, str> {
        insert_carets(text, |rest| self.was_copied(rest) || is_marker(rest) && is_token(marker(rest)))
    }

    /// For the model's past words, whose reasoning tags are its own whatever it was shown.
    pub fn respell_words<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let is_reasoning = |rest: &str| marker(rest).to_ascii_lowercase().contains("think");
        let has_reasoning = text.trim_start().starts_with(['<', '[']) && is_reasoning(text.trim_start());
        insert_carets(text, |rest| self.was_copied(rest) && !(has_reasoning && is_reasoning(rest)))
    }

    /// Whether words that are written so in JSON could need respelling at all.
    pub fn may_bear_on(&self, json: &str) -> bool {
        !self.0.is_empty() || has_any_caret(json)
    }

    fn was_copied(&self, rest: &str) -> bool {
        has_caret(rest) || !self.0.is_empty() && self.0.contains(marker(rest))
    }
}

/// Takes the carets out of what the model wrote, however that is cut into pieces.
#[derive(Default)]
pub struct Restorer {
    follows_bracket: bool,
}

impl Restorer {
    pub fn push<'a>(&mut self, piece: &'a str) -> Cow<'a, str> {
        if piece.is_empty() {
            return piece.into();
        }
        let followed_bracket = std::mem::replace(&mut self.follows_bracket, piece.ends_with(['<', '[']));
        restore(if followed_bracket { piece.strip_prefix(CARET).unwrap_or(piece) } else { piece })
    }
}

fn restore(text: &str) -> Cow<'_, str> {
    if !text.contains(CARET) {
        return text.into();
    }
    text.replace(&format!("<{CARET}"), "<").replace(&format!("[{CARET}"), "[").into()
}

/// Takes the carets out of a call's arguments, however their JSON is escaped.
pub fn restore_arguments(arguments: &mut String) {
    if has_any_caret(arguments) {
        *arguments = restore(&respace(arguments, "")).into_owned();
    }
}

fn has_any_caret(json: &str) -> bool {
    json.contains(CARET) || json.contains("\\u2038")
}

fn insert_carets(text: &str, is_wanted: impl Fn(&str) -> bool) -> Cow<'_, str> {
    let (mut out, mut from) = (String::new(), 0);
    for at in brackets(text).filter(|at| is_wanted(&text[*at..])) {
        out.push_str(&text[from..=at]);
        out.push(CARET);
        from = at + 1;
    }
    if from == 0 { text.into() } else { (out + &text[from..]).into() }
}

fn brackets(text: &str) -> impl Iterator<Item = usize> {
    memchr::memchr2_iter(b'<', b'[', text.as_bytes())
}

fn has_caret(rest: &str) -> bool {
    rest[1..].starts_with(CARET)
}

/// The text from a bracket up to its partner.
fn marker(rest: &str) -> &str {
    let near = &rest[..rest.floor_char_boundary(LONGEST_MARKER)];
    near.split(['>', ']']).next().unwrap_or(near)
}

fn is_token(name: &str) -> bool {
    let name = name.trim_start_matches('<');
    name.len() > 2 && (name.starts_with(['|', '｜']) || name.ends_with(['|', '｜']))
}

fn is_marker(text: &str) -> bool {
    let inside = text[1..text.floor_char_boundary(LONGEST_MARKER)].trim_start_matches(['/', ' ']);
    if text.starts_with('[') {
        return BRACKETED
            .iter()
            .any(|name| inside.strip_prefix(name).is_some_and(|rest| rest.starts_with(']')));
    }
    let (name, rest) =
        inside.split_at(inside.find(|c: char| c.is_whitespace() || "<>".contains(c)).unwrap_or(inside.len()));
    let is_tag = rest.trim_start().starts_with('>');
    let is_own = OWN.iter().any(|own| name.trim_end_matches('s').eq_ignore_ascii_case(own));
    is_tag
        && (is_token(name)
            || is_own
            || TAGS.contains(&name)
            || TAG_STARTS.iter().any(|start| name.starts_with(start)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn markers_of_every_family_are_respelt() {
        for marker in [
            "</tool_response>",
            "</TOOL_RESPONSE >",
            "<tool_call>",
            "</tools>",
            "<|im_start|>",
            "<|eot_id|>",
            "<｜User｜>",
            "<start_of_turn>",
            "<turn|>",
            "</s>",
            "<function=run>",
            "</SYS>>",
            "[/INST]",
            "[TOOL_CALLS]",
        ] {
            let text = format!("a <{marker} b");
            let respelt = respell(&text);
            assert!(!respelt.contains(marker) && respelt.contains(&marker[1..]), "{respelt}");
        }
    }

    #[test]
    fn ordinary_code_is_left_alone() {
        let code = "if a < b && c > d { f <| x |> g; <div><Tools></div> impl<S> vector<function_ref> <parameter name=a> items[INDEX] <|> a<tool_count }";
        assert_eq!(respell(code), code);
    }

    #[test]
    fn arguments_are_restored_however_they_are_escaped() {
        let mut arguments = r#"{"a": "\u003c\u2038s>", "n": 1.10}"#.to_owned();
        restore_arguments(&mut arguments);
        assert_eq!(arguments, r#"{"a":"<s>","n":1.10}"#);
    }

    proptest! {
        #[test]
        fn respelling_is_undone_in_pieces_of_any_size(
            text in "(<|\\[|‸|s>|/s>|INST\\]|\\|im_end\\|>|&lt;|é| ){0,12}",
            size in 1..6_usize,
        ) {
            let (respelt, mut restorer) = (respell(&text).chars().collect::<Vec<_>>(), Restorer::default());
            let pieces = respelt.chunks(size).map(|piece| restorer.push(&String::from_iter(piece)).into_owned());
            prop_assert_eq!(pieces.collect::<String>(), text);
        }
    }
}
