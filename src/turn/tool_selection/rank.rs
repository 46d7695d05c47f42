//! Ranks tools for a query by BM25. It reads each tool once, and keeps no index.

use std::collections::HashMap;

use crate::conversation::Tool;

/// The usual constants: how soon more of a word stops counting, and how much a long text is marked down.
const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.75;
/// A word in a tool's name says more than one in its description.
const NAME_WEIGHT: usize = 3;
const MAX_QUERY_WORDS: usize = 256;

/// The positions of the tools that share a word with the query, best first. Ties keep the client's order.
pub fn rank(tools: &[Tool], query: &str) -> Vec<usize> {
    let mut terms = HashMap::<String, usize>::new();
    for_each_word(query, |word| {
        if terms.len() < MAX_QUERY_WORDS && !terms.contains_key(word) {
            terms.insert(word.to_owned(), terms.len());
        }
    });
    let documents: Vec<_> = tools.iter().map(|tool| Document::of(tool, &terms)).collect();
    let mut holders = vec![0.0; terms.len()];
    for (term, _) in documents.iter().flat_map(|document| &document.counts) {
        holders[*term] += 1.0;
    }
    let total = documents.len() as f64;
    let mean_length = documents.iter().map(|document| document.length).sum::<f64>() / total;
    let score = |document: &Document| {
        let damping = SATURATION * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * document.length / mean_length);
        let of_term = |&(term, count): &(usize, f64)| {
            let rarity: f64 = (total - holders[term] + 0.5) / (holders[term] + 0.5);
            rarity.ln_1p() * count / (count + damping)
        };
        document.counts.iter().map(of_term).sum::<f64>()
    };
    let mut scored: Vec<_> =
        documents.iter().map(score).enumerate().filter(|(_, score)| *score > 0.0).collect();
    scored.sort_by(|one, other| other.1.total_cmp(&one.1));
    scored.into_iter().map(|(position, _)| position).collect()
}

/// A tool's length in words, and how often it has each of the query's.
struct Document {
    length: f64,
    counts: Vec<(usize, f64)>,
}

impl Document {
    fn of(tool: &Tool, terms: &HashMap<String, usize>) -> Self {
        let mut length = 0;
        let mut counts = vec![0; terms.len()];
        let description = tool.fields.get("description").text();
        for (text, weight) in
            [(&*tool.function_name(), NAME_WEIGHT), (&description, 1), (tool.parameters().raw(), 1)]
        {
            for_each_word(text, |word| {
                length += weight;
                if let Some(term) = terms.get(word) {
                    counts[*term] += weight;
                }
            });
        }
        let found = counts.into_iter().enumerate().filter(|(_, count)| *count > 0);
        Self { length: length as f64, counts: found.map(|(term, count)| (term, count as f64)).collect() }
    }
}

/// Calls `each` with every word in lower case. Identifiers are split, and so is a script that has no spaces.
pub fn for_each_word(text: &str, mut each: impl FnMut(&str)) {
    let mut word = String::new();
    let mut last = ' ';
    for c in text.chars().chain([' ']) {
        let is_ideograph = |c: char| c >= '\u{2e80}';
        let starts_word = c.is_uppercase() && last.is_lowercase() || is_ideograph(c) || is_ideograph(last);
        if !word.is_empty() && (starts_word || !c.is_alphanumeric()) {
            each(&word);
            word.clear();
        }
        if c.is_alphanumeric() {
            word.extend(c.to_lowercase());
        }
        last = c;
    }
}
