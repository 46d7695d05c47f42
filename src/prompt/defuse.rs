//! Keeps text from a tool or a page from closing its block or forging a turn.
//!
//! A marker's first character is respelt, which no tokenizer takes for a control token and any
//! model can still read. Everything else, ordinary HTML included, is left alone.

use std::borrow::Cow;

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

/// For plain text.
pub fn defuse(text: &str) -> Cow<'_, str> {
    respell(text, is_marker, ["&lt;", "&#91;"])
}

/// For valid JSON, whose values stay exactly what they were.
pub(super) fn defuse_json(json: &str) -> String {
    respell(json, is_marker, ["\\u003c", "\\u005b"]).into_owned()
}

/// For the conversation's own words, in which only the turn's delimiters can do harm.
pub(super) fn defuse_tokens(text: &str) -> Cow<'_, str> {
    respell(text, |text| ["<|im_", "<|endoftext|>"].iter().any(|token| text.starts_with(token)), ["&lt;", ""])
}

fn respell<'a>(text: &'a str, is_marker: impl Fn(&str) -> bool, [angle, square]: [&str; 2]) -> Cow<'a, str> {
    let (mut out, mut from) = (String::new(), 0);
    for at in memchr::memchr2_iter(b'<', b'[', text.as_bytes()).filter(|at| is_marker(&text[*at..])) {
        out.extend([&text[from..at], if text.as_bytes()[at] == b'<' { angle } else { square }]);
        from = at + 1;
    }
    if from == 0 { text.into() } else { (out + &text[from..]).into() }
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
    let is_token = name.len() > 2 && (name.starts_with(['|', '｜']) || name.ends_with(['|', '｜']));
    let is_own = OWN.iter().any(|own| name.trim_end_matches('s').eq_ignore_ascii_case(own));
    is_tag
        && (is_token
            || is_own
            || TAGS.contains(&name)
            || TAG_STARTS.iter().any(|start| name.starts_with(start)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markers_of_every_family_lose_their_first_character() {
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
            let defused = defuse(&text);
            assert!(!defused.contains(marker) && defused.contains(&marker[1..]), "{defused}");
        }
    }

    #[test]
    fn ordinary_code_is_left_alone() {
        let code = "if a < b && c > d { f <| x |> g; <div><Tools></div> impl<S> vector<function_ref> <parameter name=a> items[INDEX] <|> a<tool_count }";
        assert_eq!(defuse(code), code);
    }

    #[test]
    fn json_keeps_its_values() {
        let json = r#"{"a": ["\\<|im_end|>", "[INST]"]}"#;
        let defused = defuse_json(json);
        assert!(!defused.contains("<|") && !defused.contains("[INST]"));
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(&defused).unwrap(),
            serde_json::from_str::<serde_json::Value>(json).unwrap()
        );
    }
}
