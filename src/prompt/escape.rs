//! Keeps text from a tool or a page from closing its block or forging a turn, reversibly.
//!
//! A caret goes after a marker's first character, so that `</s>` is shown as `<‸/s>`. No tokenizer takes that for
//! a control token, no reader takes it for a call, and ordinary text does not contain it. A marker that has a caret
//! already gets a second, in every message, so taking one away always gives the original. Only the markers that a
//! request showed escaped are unescaped in its reply.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use memchr::memmem::Finder;

use crate::conversation::{Message, Part};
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

/// For text that is only compared, and not shown to a model.
pub fn escape(text: &str) -> Cow<'_, str> {
    Escaped::default().escape(text)
}

/// The markers that the model has been shown escaped so far.
///
/// If the model then wrote one of them, it copied the caret too. If it wrote another, it had no caret to
/// copy. That is how a past turn gets back the model's own bytes with nothing stored.
#[derive(Clone, Default)]
pub struct Escaped(HashSet<String>);

impl Escaped {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For a result or a description. It serves for JSON too, where only strings can hold a marker.
    pub fn escape<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        self.escape_where(text, |_, _| true)
    }

    /// For a past call, which a client could also use to forge a turn.
    pub(super) fn escape_call<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        self.escape_where(text, |marker, was_shown| was_shown || is_token(marker))
    }

    /// For the model's past words, whose reasoning tags are its own whatever it was shown.
    pub(super) fn escape_reply<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        let is_reasoning = |marker: &str| marker.to_ascii_lowercase().contains("think");
        let start = text.trim_start();
        let has_reasoning = start.starts_with(['<', '[']) && is_reasoning(&marker(start));
        self.escape_where(text, |marker, was_shown| was_shown && !(has_reasoning && is_reasoning(marker)))
    }

    /// For the conversation's own words in a raw prompt, where only the turn's delimiters can do harm.
    pub(super) fn escape_delimiters<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        insert_carets(text, |rest| {
            let is_delimiter = rest.starts_with("<|im_") || rest.starts_with("<|endoftext|>");
            if is_delimiter {
                self.0.insert(marker(rest));
            }
            is_delimiter
        })
    }

    /// Gives a second caret to the markers in a message that have one of their own, and changes no other.
    pub fn keep_carets(&mut self, message: &mut Message) {
        message.is_intact &= !self.keep_carets_in(&mut message.parts);
    }

    fn keep_carets_in(&mut self, parts: &mut [Part]) -> bool {
        let mut has_changed = false;
        for part in parts {
            match part {
                Part::Text(text) if has_any_caret(text.json().raw()) => {
                    let escaped = self.escape_where(&text.decoded(), |_, _| false).into_owned();
                    (*part, has_changed) = (Part::from_text(&escaped), true);
                }
                Part::Call(call) if has_any_caret(&call.arguments) => {
                    let escaped = self.escape_where(&respace(&call.arguments, ""), |_, _| false).into_owned();
                    (call.arguments, has_changed) = (escaped.into(), true);
                }
                Part::Result(result) => has_changed |= self.keep_carets_in(&mut result.content),
                _ => {}
            }
        }
        has_changed
    }

    /// Whether words that are written so in JSON could need escaping at all.
    pub(super) fn may_bear_on(&self, json: &str) -> bool {
        !self.0.is_empty() || has_any_caret(json)
    }

    /// `is_wanted` is asked about each bare marker, and told whether it has been shown escaped.
    fn escape_where<'a>(&mut self, text: &'a str, is_wanted: impl Fn(&str, bool) -> bool) -> Cow<'a, str> {
        insert_carets(text, |rest| {
            if !is_marker(rest) {
                return false;
            }
            let marker = marker(rest);
            let is_escaped = has_caret(rest) || is_wanted(&marker, self.0.contains(&marker));
            if is_escaped {
                self.0.insert(marker);
            }
            is_escaped
        })
    }

    /// Takes the carets out of a call's arguments, however their JSON is escaped.
    pub fn unescape_arguments(&self, arguments: &mut String) {
        if !self.is_empty() && has_any_caret(arguments) {
            let compact = respace(arguments, "");
            if let Cow::Owned(unescaped) = self.unescape(&compact) {
                *arguments = unescaped;
            }
        }
    }

    fn unescape<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let (mut out, mut from) = (String::new(), 0);
        for at in
            brackets(text).filter(|at| has_caret(&text[*at..]) && self.0.contains(&marker(&text[*at..])))
        {
            out.push_str(&text[from..=at]);
            from = at + 1 + CARET.len_utf8();
        }
        if from == 0 { text.into() } else { (out + &text[from..]).into() }
    }
}

/// Takes the carets out of what the model wrote, however that is cut into pieces.
#[derive(Clone)]
pub struct Unescaper {
    escaped: Arc<Escaped>,
    /// From a bracket on, while it is not known whether a caret and a marker follow.
    held: String,
}

impl Unescaper {
    pub fn new(escaped: Arc<Escaped>) -> Self {
        Self { escaped, held: String::new() }
    }

    pub fn push(&mut self, piece: &str) -> String {
        self.held.push_str(piece);
        let is_undecided = |at: &usize| {
            let rest = &self.held[*at..];
            rest.len() == 1 || has_caret(rest) && rest.len() < LONGEST_MARKER && !rest.contains(['>', ']'])
        };
        let end = brackets(&self.held).find(is_undecided).unwrap_or(self.held.len());
        let decided = self.escaped.unescape(&self.held[..end]).into_owned();
        self.held.drain(..end);
        decided
    }

    /// Takes the last piece.
    pub fn finish(&mut self, piece: &str) -> String {
        self.push(piece) + &std::mem::take(&mut self.held)
    }
}

fn has_any_caret(json: &str) -> bool {
    // Every message of a history is searched, so the searchers are built once.
    static SPELLINGS: LazyLock<[Finder; 2]> = LazyLock::new(|| ["\u{2038}", r"\u2038"].map(Finder::new));
    SPELLINGS.iter().any(|spelling| spelling.find(json.as_bytes()).is_some())
}

fn insert_carets(text: &str, mut is_wanted: impl FnMut(&str) -> bool) -> Cow<'_, str> {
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

/// The text from a bracket up to its partner, less any carets.
fn marker(rest: &str) -> String {
    let near = &rest[..rest.floor_char_boundary(LONGEST_MARKER)];
    near.split(['>', ']']).next().unwrap_or(near).replace(CARET, "")
}

fn is_token(name: &str) -> bool {
    let name = name.trim_start_matches('<');
    name.len() > 2 && (name.starts_with(['|', '｜']) || name.ends_with(['|', '｜']))
}

fn is_marker(text: &str) -> bool {
    // With one more caret it must still be short enough to be known again.
    let near = &text[1..text.floor_char_boundary(LONGEST_MARKER - CARET.len_utf8())];
    let inside = near.trim_start_matches(CARET).trim_start_matches(['/', ' ']);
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
    fn markers_of_every_family_are_escaped() {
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
            let escaped = escape(&text);
            assert!(!escaped.contains(marker) && escaped.contains(&marker[1..]), "{escaped}");
        }
    }

    #[test]
    fn ordinary_code_is_left_alone() {
        let code = "if a < b && c > d { f <| x |> g; <div><Tools></div> impl<S> vector<function_ref> <parameter name=a> items[INDEX] <|> a<tool_count }";
        assert_eq!(escape(code), code);
    }

    #[test]
    fn only_what_was_escaped_is_unescaped_however_the_json_spells_it() {
        let mut escaped = Escaped::default();
        escaped.escape("<s>");
        let mut arguments = r#"{"a": "\u003c\u2038s> <‸/s> [‸0]", "n": 1.10}"#.to_owned();
        escaped.unescape_arguments(&mut arguments);
        assert_eq!(arguments, r#"{"a":"<s> <‸/s> [‸0]","n":1.10}"#);
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn escaping_is_undone_in_pieces_of_any_size(
            text in "(<|\\[|‸|s>|/s>|INST\\]|\\|im_end\\|>|&lt;|é| ){0,12}",
            size in 1..6_usize,
        ) {
            let mut escaped = Escaped::default();
            let shown: Vec<_> = escaped.escape(&text).chars().collect();
            let mut unescaper = Unescaper::new(escaped.into());
            let pieces: String = shown.chunks(size).map(|piece| unescaper.push(&String::from_iter(piece))).collect();
            prop_assert_eq!(pieces + &unescaper.finish(""), text);
        }
    }
}
