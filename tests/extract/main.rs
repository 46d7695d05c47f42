//! The extractor, through its public interface.

mod channels;
mod enclosures;
mod examples;
mod files;
mod near_misses;
mod properties;
mod quoting;
mod values;

#[path = "../data/arguments.rs"]
mod arguments;
#[path = "../data/cases.rs"]
mod data;

use serde_json::{Value, json};
use toolcall_proxy::extract::{Ending, Extraction, Extractor, Tool};

/// Plays a reply in pieces of these many characters, over and over. The text is all that was shown.
fn play(mut extractor: Extractor, text: &str, sizes: &[usize], ending: Ending) -> Extraction {
    let (mut shown, mut reasoning, mut rest) = (String::new(), String::new(), text);
    for size in sizes.iter().cycle() {
        let (piece, after) = rest.split_at(rest.char_indices().nth(*size).map_or(rest.len(), |(at, _)| at));
        shown.push_str(extractor.push(piece));
        reasoning.push_str(extractor.reasoning());
        rest = after;
        if rest.is_empty() {
            break;
        }
    }
    let mut extraction = extractor.finish(ending);
    extraction.text.insert_str(0, &shown);
    extraction.reasoning.insert_str(0, &reasoning);
    extraction
}

fn whole(tools: &[Tool], text: &str) -> Extraction {
    play(Extractor::new(tools.to_vec()), text, &[usize::MAX], Ending::Stop)
}

fn calls(extraction: &Extraction) -> Vec<Value> {
    let arguments = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    extraction
        .calls
        .iter()
        .map(|call| json!({"name": call.name, "arguments": arguments(&call.arguments)}))
        .collect()
}

/// The seed is fixed, so that a run never fails by chance.
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
