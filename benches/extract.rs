//! The extractor's throughput, in deltas of four bytes: about a token each.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use toolcall_proxy::extract::{Ending, Extractor, Options, Split, Tool};

const PROSE: &str =
    "The harbour fills twice a day, and the boats wait for it. After noon, few of them go far.\n";
const CODE: &str = "    if items[i] < limit && seen.get(&key) == None { out.push(format!(\"<{key}>\")); }\n";
const NAMESPACED: &str =
    "<wsdl:part name=\"id\"><xs:element ref=\"tns:order_id\"/><tns:ship_to>Oslo</tns:ship_to></wsdl:part>\n";

/// Returns how many calls were found.
fn extract(text: &str) -> usize {
    let mut options = Options::default();
    options.split = Split::All;
    let mut extractor = Extractor::with_options(
        [Tool::new("save", r#"{"properties": {"text": {"type": "string"}}}"#)],
        options,
    );
    let mut rest = text;
    while !rest.is_empty() {
        let (delta, after) = rest.split_at(rest.ceil_char_boundary(4));
        black_box(extractor.push(delta));
        rest = after;
    }
    extractor.finish(Ending::Stop).calls.len()
}

fn throughput(criterion: &mut Criterion) {
    let code = CODE.repeat(200);
    let string = serde_json::Value::from(&*code).to_string();
    let mut group = criterion.benchmark_group("deltas");
    for (name, calls, text) in [
        ("prose", 0, PROSE.repeat(200)),
        ("reasoning", 0, format!("<think>{}</think>Done.", PROSE.repeat(200))),
        ("code", 0, format!("Like so:\n```rust\n{code}```\n")),
        ("namespaces", 0, NAMESPACED.repeat(200)),
        (
            "json",
            1,
            format!(r#"<tool_call>{{"name": "save", "arguments": {{"text": {string}}}}}</tool_call>"#),
        ),
        ("header", 1, format!(r#"[TOOL_CALLS]save[ARGS]{{"text": {string}}}"#)),
        (
            "xml",
            1,
            format!("<tool_call><function=save><parameter=text>{code}</parameter></function></tool_call>"),
        ),
        ("pythonic", 1, format!("[save(text={string})]")),
        ("gemma", 1, format!(r#"<|tool_call>call:save{{text:<|"|>{code}<|"|>}}<tool_call|>"#)),
    ] {
        assert_eq!(extract(&text), calls, "{name}");
        group.throughput(Throughput::BytesDecimal(text.len() as u64));
        group.bench_function(name, |bencher| bencher.iter(|| extract(&text)));
    }
}

/// A megabyte of the start of each documented example, cut at every marker, over and over.
fn repeated_openers(criterion: &mut Criterion) {
    let examples = include_str!("../tests/data/formats.md")
        .split("````text\n")
        .skip(1)
        .filter_map(|rest| Some(rest.split_once("\n````")?.0));
    let starts = examples.flat_map(|example| {
        example.match_indices(['>', '{', '[', '"', '(', '\n']).map(|(at, _)| &example[..=at])
    });
    let texts = starts
        .map(|start| start.replace("get_weather", "save"))
        .flat_map(|start| [format!("{start}\n"), start]);
    let cost = |text: &String| {
        let (text, started) = (text.repeat(50_000 / text.len()), std::time::Instant::now());
        black_box(extract(&text));
        started.elapsed()
    };
    let slowest = texts.max_by_key(cost).unwrap_or_default();
    println!("The slowest opener to repeat is {slowest:?}");
    let mut group = criterion.benchmark_group("repeated");
    for megabytes in [1, 4] {
        let text = slowest.repeat(megabytes * 1_000_000 / slowest.len());
        group.sample_size(10).throughput(Throughput::BytesDecimal(text.len() as u64));
        group.bench_function(format!("{megabytes}MB"), |bencher| bencher.iter(|| extract(&text)));
    }
}

criterion_group!(benches, throughput, repeated_openers);
criterion_main!(benches);
