//! The first byte chooses the cuts, the ending and the options, and the second what is split. The rest is the reply.

#![no_main]

use toolcall_proxy::extract::{Ending, Extraction, Extractor, Options, Split, Tool, Untagged};

/// `plan` nests without end, and takes no string, so each layer of encoding in it is decoded.
const SCHEMA: &str = r##"{
    "properties": {
        "city": {"type": "string"},
        "days": {"type": ["integer", "array", "object"]},
        "plan": {"$ref": "#/$defs/Plan"}
    },
    "$defs": {"Plan": {"anyOf": [
        {"type": "array", "items": {"$ref": "#/$defs/Plan"}},
        {"properties": {"steps": {"$ref": "#/$defs/Plan"}}, "additionalProperties": {"$ref": "#"}}
    ]}}
}"##;

fn play(text: &str, choices: u8, split: Split, size: usize) -> Extraction {
    let mut options = Options::default();
    options.held_bytes = if choices & 0x20 == 0 { 1 << 20 } else { 150 };
    options.untagged = if choices & 0x40 == 0 { Untagged::Strict } else { Untagged::Loose };
    options.split = split;
    let mut reasoning = String::new();
    let tools = (choices & 0x80 == 0).then(|| Tool::new("get_weather", SCHEMA));
    let (mut extractor, mut shown, mut rest) = (Extractor::with_options(tools, options), String::new(), text);
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(rest.ceil_char_boundary(size));
        shown.push_str(extractor.push(piece));
        reasoning.push_str(extractor.reasoning());
        rest = after;
    }
    let mut extraction = extractor
        .finish([Ending::Stop, Ending::Stop, Ending::Length, Ending::Broken][usize::from(choices >> 3 & 3)]);
    extraction.text.insert_str(0, &shown);
    extraction.reasoning.insert_str(0, &reasoning);
    extraction
}

/// Whether `marker` makes a draft of a call before it.
fn is_reasoning_closer(marker: &str) -> bool {
    let text =
        format!("<tool_call>{{\"name\":\"get_weather\",\"arguments\":{{}}}}</tool_call>\n{marker}\nNo.");
    play(&text, 0, Split::Off, usize::MAX).calls.is_empty()
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let &[choices, split, ref bytes @ ..] = data else { return };
    let split = [Split::Off, Split::Tokens, Split::All, Split::Opened][usize::from(split & 3)];
    let text = String::from_utf8_lossy(bytes);
    let whole = play(&text, choices, split, usize::MAX);
    assert_eq!(play(&text, choices, split, usize::from(choices & 7) + 1), whole);
    if whole.calls.is_empty() && whole.invented_bytes == 0 && split == Split::Off {
        // Only a reasoning closer that opens the reply may go.
        let removed = text.strip_suffix(&whole.text).expect("the text has changed");
        assert!(removed.is_empty() || is_reasoning_closer(removed.trim()), "{removed:?} has gone");
    }
    for call in whole.calls {
        assert!(
            call.arguments.starts_with('{')
                && serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments).is_ok()
        );
    }
});
