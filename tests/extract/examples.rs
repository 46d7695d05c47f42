//! The case files, the documentation's examples, and each repair and limit.

use toolcall_proxy::extract::{Options, Reason, Split};

use super::*;

const FORMATS: &str = include_str!("../../docs/formats.md");
const EXAMPLES: &str = include_str!("../data/formats.md");

fn weather() -> [Tool; 1] {
    [Tool::new(
        "get_weather",
        json!({"properties": {"city": {"type": "string"}, "days": {"type": "integer"},
            "unit": {"enum": ["c", "f"]}, "near": {"type": "array"}}, "required": ["city"]})
        .to_string(),
    )]
}

/// Each example in the documentation, with the format that it stands under.
pub fn documented() -> Vec<(&'static str, &'static str)> {
    let examples = |section: &'static str| {
        let blocks = section.split("````text\n").skip(1).map(|block| block.split_once("\n````").unwrap().0);
        blocks.map(move |block| (section.split('`').next().unwrap(), block))
    };
    EXAMPLES.split("\n### `").skip(1).flat_map(examples).collect()
}

#[test]
fn every_case_is_right_however_it_is_cut() {
    // A program that gives the extractor no tools still wants calls, which the proxy cannot assume of a client.
    let applies =
        |case: &&Value| case["tool_choice"].is_null() && case["id"] != "shown/to-a-client-with-no-tools";
    for case in data::cases().iter().filter(applies) {
        let tool = |tool: &Value| Tool::new(tool["name"].as_str().unwrap(), tool["parameters"].to_string());
        for size in [1, 2, 3, 7, usize::MAX] {
            let (tools, mut options) = (case["tools"].as_array().unwrap(), Options::default());
            if case["think"] == true {
                options.split = Split::All;
            } else if !tools.is_empty() {
                options.split = Split::Tokens;
            }
            let mut extractor = Extractor::with_options(tools.iter().map(tool), options);
            extractor.push_reasoning(case["reasoning"].as_str().unwrap_or_default());
            let ending = if case["finish"] == "length" { Ending::Length } else { Ending::Stop };
            let extraction = play(extractor, case["text"].as_str().unwrap(), &[size], ending);
            data::check(
                case,
                [&extraction.text, &extraction.reasoning],
                &calls(&extraction),
                &format!("in pieces of {size}"),
            );
        }
    }
}

#[test]
fn documented_examples_are_read_as_their_format_among_200_tools() {
    let name = "mcp__maps__find-place";
    let schema = json!({"$ref": "#/$defs/Place", "$defs": {"Days": {"type": "integer"},
        "Place": {"properties": {"city": {"type": "string"}, "days": {"$ref": "#/$defs/Days"}}}}});
    let many: Vec<_> = (0..199)
        .map(|number| Tool::new(format!("{name}-{number}"), "{"))
        .chain([Tool::new(name, schema.to_string())])
        .collect();
    assert!(documented().len() > 30);
    for (format, example) in documented() {
        assert!(FORMATS.contains(&format!("\n| `{format}` |")), "{format} is not in the manual");
        for (tools, name) in [(&weather()[..], "get_weather"), (&many, name)] {
            let extraction = whole(tools, &example.replace("get_weather", name));
            assert_eq!(
                calls(&extraction),
                [json!({"name": name, "arguments": {"city": "Oslo", "days": 3}})],
                "{example}"
            );
            assert_eq!((extraction.calls[0].format, &*extraction.text), (format, ""), "{example}");
        }
    }
}

#[test]
fn the_documentation_itself_holds_no_call() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    for page in root
        .join("docs")
        .read_dir()
        .unwrap()
        .map(|page| page.unwrap().path())
        .filter(|page| page.extension().is_some_and(|extension| extension == "md"))
        .chain(["README.md", "tests/data/formats.md"].map(|page| root.join(page)))
    {
        let text = std::fs::read_to_string(&page).unwrap();
        let extraction = play(Extractor::new(weather()), &text, &[4], Ending::Stop);
        assert!(extraction.calls.is_empty() && extraction.text == text, "{page:?}");
    }
}

#[test]
fn each_documented_repair_is_made_and_named() {
    let with = |arguments: &str| format!(r#"{{"name": "get_weather", "arguments": {arguments}}}"#);
    let oslo = json!({"city": "Oslo"});
    let repairs = [
        ("trailing_comma", with(r#"{"city": "Oslo",}"#), &oslo),
        ("single_quotes", with(r#"{"city": 'Oslo'}"#), &oslo),
        ("bare_key", with(r#"{city: "Oslo"}"#), &oslo),
        ("comment", with(r#"{/* here */ "city": "Oslo"}"#), &oslo),
        ("python_literal", with(r#"{"days": None}"#), &json!({"days": null})),
        ("control_character", with("{\"city\": \"a\nb\"}"), &json!({"city": "a\nb"})),
        ("invalid_escape", with(r#"{"city": "C:\new\dir"}"#), &json!({"city": r"C:\new\dir"})),
        ("missing_brace", with(r#"{"city": "Oslo""#), &oslo),
        ("extra_brace", with(r#"{"city": "Oslo"}}"#), &oslo),
        ("inner_fence", format!("```json\n{}\n```", with(r#"{"city": "Oslo"}"#)), &oslo),
        ("missing_tag", "<function=get_weather>\n<parameter=city>\nOslo\n</function>\n".into(), &oslo),
        ("encoded_arguments", with(r#""{\"city\": \"Oslo\"}""#), &oslo),
        ("wrapped_arguments", with(r#"{"arguments": {"city": "Oslo"}}"#), &oslo),
        ("arguments_alias", r#"{"name": "get_weather", "args": {"city": "Oslo"}}"#.into(), &oslo),
        ("encoded_value", with(r#"{"city": "Oslo", "days": "3"}"#), &json!({"city": "Oslo", "days": 3})),
        ("name_spelling", with(r#"{"city": "Oslo"}"#).replace("get_", "Get_"), &oslo),
        ("equals_sign", with(r#"{"city": "Oslo"}"#).replace(r#"name": "#, "name="), &oslo),
        ("schema_echo", with(r#"{"type": "object", "properties": {"city": "Oslo"}}"#), &oslo),
        ("enum_case", with(r#"{"city": "Oslo", "unit": "C"}"#), &json!({"city": "Oslo", "unit": "c"})),
        ("number_as_string", with(r#"{"city": 1.10}"#), &json!({"city": "1.10"})),
        (
            "lone_value",
            with(r#"{"city": "Oslo", "near": "Moss"}"#),
            &json!({"city": "Oslo", "near": ["Moss"]}),
        ),
        ("repeated_key", with(r#"{"city": "Moss", "city": "Oslo"}"#), &oslo),
    ];
    for (name, payload, arguments) in &repairs {
        let extraction = whole(&weather(), &format!("<tool_call>{payload}</tool_call>"));
        assert_eq!(calls(&extraction), [json!({"name": "get_weather", "arguments": arguments})], "{name}");
        assert_eq!(
            extraction.calls[0].repairs.iter().map(|repair| repair.name()).collect::<Vec<_>>(),
            [*name]
        );
    }
    let table = FORMATS.split("## Repairs").nth(1).unwrap().split("\n## ").next().unwrap();
    let documented: Vec<_> =
        table.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next()).collect();
    // Only the proxy knows which ids a conversation has.
    assert_eq!(documented, [&repairs.map(|(name, ..)| name)[..], &["used_id"]].concat());
}

#[test]
fn a_cyclic_or_dangling_reference_leaves_the_value_as_written() {
    let schema = json!({"$defs": {"A": {"anyOf": [{"$ref": "#/$defs/A"}, {"$ref": "#/$defs/A"}]}},
        "properties": {"city": {"$ref": "#/$defs/A"}, "days": {"$ref": "https://example.com/days"}}});
    let text = "<tool_call><function=t><parameter=city>1</parameter><parameter=days>3</parameter></function></tool_call>";
    assert_eq!(
        whole(&[Tool::new("t", schema.to_string())], text).calls[0].arguments,
        r#"{"city":"1","days":"3"}"#
    );
}

#[test]
fn nesting_is_read_to_its_limit_and_no_further() {
    let nested = |depth| {
        format!(
            r#"<tool_call>{{"name": "t", "arguments": {{"a": {}{}}}}}</tool_call>"#,
            "[".repeat(depth),
            "]".repeat(depth)
        )
    };
    assert_eq!(whole(&[], &nested(250)).calls.len(), 1);
    let extraction = whole(&[], &nested(100_000));
    assert_eq!((extraction.rejections[0].reason, extraction.text), (Reason::TooDeep, nested(100_000)));
}

#[test]
fn encoding_does_not_get_round_the_limit_on_nesting() {
    let wrap = |inner: String| {
        let encoded = inner.replace('\\', "\\u005c").replace('"', "\\u0022");
        format!("{}\"{encoded}\"{}", "[".repeat(200), "]".repeat(200))
    };
    let value = (0..60).fold("[]".to_owned(), |inner, _| wrap(inner));
    let schema = json!({"properties": {"v": {"$ref": "#/$defs/L"}},
        "$defs": {"L": {"type": "array", "items": {"$ref": "#/$defs/L"}}}});
    let text = format!(r#"<tool_call>{{"name": "t", "arguments": {{"v": {value}}}}}</tool_call>"#);
    let arguments = &whole(&[Tool::new("t", schema.to_string())], &text).calls[0].arguments;
    assert!(
        arguments.starts_with(&format!(r#"{{"v":{}"["#, "[".repeat(200))),
        "the string is not left as it is"
    );
}

#[test]
fn a_closer_in_wide_bars_ends_a_long_draft() {
    let call = |city: &str| {
        format!(r#"<tool_call>{{"name": "get_weather", "arguments": {{"city": "{city}"}}}}</tool_call>"#)
    };
    let text = format!("<|START_THINKING|>{} no.<｜END_THINKING｜>{}", call(&"é".repeat(400)), call("Oslo"));
    for size in 1..9 {
        let extraction = play(Extractor::new(weather()), &text, &[size], Ending::Stop);
        assert_eq!(calls(&extraction), [json!({"name": "get_weather", "arguments": {"city": "Oslo"}})]);
    }
}

#[test]
fn a_backslash_is_kept_unless_it_has_one_reading() {
    for (written, read) in [
        (r"copy D:\Data\temp here", None),
        (r"run C:\Program Files (x86)\tools\x.exe", None),
        (r"See C:\Windows for it.\nBye", None),
        (r"C:\Users\new", Some(r"C:\Users\new")),
        (r"\d+\b \frac", Some(r"\d+\b \frac")),
        (r"a\tb", Some("a\tb")),
        (r"for k in d:\n  find('\d')", None),
    ] {
        let text = format!(
            r#"<tool_call>{{"name": "get_weather", "arguments": {{"city": "{written}"}}}}</tool_call>"#
        );
        let made = calls(&whole(&weather(), &text));
        assert_eq!(made.first().and_then(|call| call["arguments"]["city"].as_str()), read, "{written}");
    }
    assert_eq!(calls(&whole(&weather(), r"[get_weather(city='a\/b')]"))[0]["arguments"]["city"], r"a\/b");
}
