//! What holds for any reply.

use proptest::prelude::*;
use toolcall_proxy::extract::{Options, Repair, Split};

use super::*;

fn tools() -> [Tool; 1] {
    let types = json!({"city": {"type": "string"}, "days": {"type": "integer"}});
    [Tool::new("get_weather", json!({"properties": types}).to_string())]
}

/// Slices of real calls, among the things that quote or interrupt them.
fn reply() -> impl Strategy<Value = String> {
    let examples = || prop::sample::select(examples::documented()).prop_map(|(_, example)| example);
    let slice = (examples(), any::<[prop::sample::Index; 2]>()).prop_map(|(example, ends)| {
        let [one, other] = ends.map(|end| example.floor_char_boundary(end.index(example.len() + 1)));
        &example[one.min(other)..one.max(other)]
    });
    let glue = [
        "\n",
        " ",
        "`",
        "```\n",
        "> ",
        "\"",
        "<think>",
        "</think>",
        "<tool_response>",
        "Some words. ",
        "é",
        "}",
        "\r\n",
        "<|start|>assistant",
        "analysisHm",
        "assistantfinal",
    ];
    let marker = prop::sample::select(toolcall_proxy::extract::markers()).prop_map(|marker| &*marker.leak());
    prop::collection::vec(prop_oneof![examples(), slice, marker, prop::sample::select(glue.to_vec())], 0..7)
        .prop_map(|parts| parts.concat())
}

fn value() -> impl Strategy<Value = Value> {
    let text = prop_oneof![any::<String>(), "(</tool_call>|[\"\\\\{}`'\n]|a){0,6}"];
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        let object = prop::collection::vec((any::<String>(), inner.clone()), 0..4).prop_map(Value::from_iter);
        prop_oneof![prop::collection::vec(inner, 0..4).prop_map(Value::from), object]
    })
}

/// An example with other values, or `None` if its format cannot express them.
fn rewritten(example: &str, city: &str, days: u32) -> Option<String> {
    let (before, after) = example.split_once("Oslo")?;
    let (between, end) = after.split_once('3')?;
    let quoted = Value::from(city).to_string();
    let city = if before.ends_with('"') { &quoted[1..quoted.len() - 1] } else { city };
    // After an unframed `<parameter=k>`, a leading line end would be read as framing.
    let is_framing = before.ends_with("=city>") && city.starts_with('\n');
    (!is_framing).then(|| format!("{before}{city}{between}{days}{end}"))
}

/// Whether `marker` makes a draft of a call before it.
fn is_reasoning_closer(marker: &str) -> bool {
    let text =
        format!("<tool_call>{{\"name\": \"get_time\", \"arguments\": {{}}}}</tool_call>\n{marker}\nNo.");
    play(Extractor::new(tools()), &text, &[usize::MAX], Ending::Stop).calls.is_empty()
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn cuts_never_change_the_result(
        text in reply(),
        sizes in prop::collection::vec(1..12_usize, 1..5),
        ending in prop::sample::select(vec![Ending::Stop, Ending::Length, Ending::Broken]),
        held_bytes in prop_oneof![Just(1 << 20), 16..300_usize],
        split in prop::sample::select(vec![Split::Off, Split::Tokens, Split::All, Split::Opened]),
    ) {
        let mut options = Options::default();
        (options.held_bytes, options.split) = (held_bytes, split);
        let [cut, uncut] = [&sizes[..], &[usize::MAX]].map(|sizes| play(Extractor::with_options(tools(), options), &text, sizes, ending));
        prop_assert_eq!(&cut, &uncut);
        if cut.calls.is_empty() && cut.invented_bytes == 0 && split == Split::Off {
            // Only a reasoning closer that opens the reply may go.
            let removed = text.strip_suffix(&cut.text).map(str::trim);
            prop_assert!(removed.is_some_and(|removed| removed.is_empty() || is_reasoning_closer(removed)), "{:?}", cut.text);
        }
    }

    #[test]
    fn text_without_a_call_comes_out_identical(text in "([<>\\[\\]{}`\"|=:/_ \n]|tool|call|name|\\PC){0,60}", size in 1..5_usize) {
        let extraction = play(Extractor::new(tools()), &text, &[size], Ending::Stop);
        prop_assert_eq!((extraction.calls.len(), extraction.text), (0, text));
    }

    #[test]
    fn a_call_reads_back_equal_in_every_format(
        (_, example) in prop::sample::select(examples::documented()),
        city in "([a-zé😀0-9<>&\"'\\\\{}\\[\\],:` \n]|true|null){0,12}",
        days in any::<u32>(),
    ) {
        if let Some(text) = rewritten(example, &city, days) {
            let expected = json!({"name": "get_weather", "arguments": {"city": city, "days": days}});
            prop_assert_eq!(calls(&whole(&tools(), &text)), [expected], "{}", text);
        }
    }

    #[test]
    fn valid_json_is_read_as_serde_json_reads_it(value in value(), is_pretty in any::<bool>()) {
        let call = json!({"name": "t", "arguments": {"value": value}});
        let extraction = whole(&[], &if is_pretty { format!("<tool_call>{call:#}") } else { format!("<tool_call>{call}</tool_call>") });
        prop_assert_eq!(calls(&extraction), [call]);
        prop_assert!(extraction.calls[0].repairs.is_empty());
    }

    #[test]
    fn a_repeated_key_is_reported_at_any_depth(first in value(), last in value(), depth in 0..4_usize) {
        let nested = |object: String| (0..depth).fold(object, |inner, _| format!(r#"{{"list": [1, {inner}]}}"#));
        let arguments = nested(format!(r#"{{"key": {first}, "other": 1, "key": {last}}}"#));
        let call = format!(r#"{{"name": "t", "arguments": {arguments}}}"#);
        let extraction = whole(&[], &format!("<tool_call>{call}</tool_call>"));
        prop_assert_eq!(calls(&extraction), [serde_json::from_str::<Value>(&call).unwrap()]);
        prop_assert_eq!(&extraction.calls[0].repairs, &[Repair::RepeatedKey]);
    }
}

#[test]
fn no_strict_prefix_of_a_payload_is_a_call() {
    for (format, example) in examples::documented() {
        // These payloads have no end but a stop token, so a model that stops by itself has finished them.
        let endings = if matches!(format, "glm" | "beam") {
            &[Ending::Length][..]
        } else {
            &[Ending::Stop, Ending::Length]
        };
        for (end, ending) in
            example.char_indices().flat_map(|(end, _)| endings.iter().map(move |ending| (end, *ending)))
        {
            let extraction = play(Extractor::new(tools()), &example[..end], &[5], ending);
            let is_unfinished = !example[..end]
                .split_once("Oslo")
                .is_some_and(|(_, after)| after.trim_end().contains('3') && !after.trim_end().ends_with('3'));
            match &calls(&extraction)[..] {
                [] => assert_eq!(extraction.text, example[..end]),
                made => {
                    assert!(!is_unfinished && made == calls(&whole(&tools(), example)), "{}", &example[..end])
                }
            }
        }
    }
}
