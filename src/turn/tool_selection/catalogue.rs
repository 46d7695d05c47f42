//! What a list of tools shows of itself: which server each tool is from, and which are the agent's own.

use std::collections::HashMap;

use super::rank::for_each_word;
use crate::conversation::{Tool, ToolKind};
use crate::text::truncate;

/// Tools that start with the same word are one server's if there are this many.
const MIN_FAMILY: usize = 4;
/// No agent has more tools of its own than this.
const MAX_OWN: usize = 40;
const MAX_SENTENCE: usize = 160;

/// Each tool's server, as the start of its name. `None` stands for one that seems to be from none.
pub fn servers(tools: &[Tool]) -> Vec<Option<String>> {
    let marked: Vec<_> = tools.iter().map(marked_server).collect();
    if are_marks_telling(tools) {
        return marked;
    }
    let first_words: Vec<_> = tools.iter().map(|tool| first_word(&tool.name)).collect();
    let mut counts = HashMap::<&str, usize>::new();
    for word in &first_words {
        *counts.entry(word).or_default() += 1;
    }
    // Where that leaves more tools than an agent has, the servers are small ones.
    let loners = first_words.iter().filter(|word| counts[*word] < MIN_FAMILY).count();
    let least = if loners > MAX_OWN { 2 } else { MIN_FAMILY };
    let guessed = first_words.iter().map(|word| (counts[word] >= least).then(|| (*word).to_owned()));
    marked.into_iter().zip(guessed).map(|(marked, guessed)| marked.or(guessed)).collect()
}

/// Whether some names are marked as a server's, and the others are few enough to be the agent's own.
fn are_marks_telling(tools: &[Tool]) -> bool {
    let unmarked = tools.iter().filter(|tool| marked_server(tool).is_none()).count();
    unmarked < tools.len() && unmarked <= MAX_OWN
}

/// As `mcp__github__` or `mcp_github_`, or a namespace.
fn marked_server(tool: &Tool) -> Option<String> {
    let name = tool.function_name();
    let rest = match &tool.namespace {
        Some(_) => return Some(name.strip_suffix(&*tool.name).unwrap_or_default().to_owned()),
        None => name.strip_prefix("mcp_")?.trim_start_matches('_'),
    };
    let length = rest.find("__").map(|at| at + 2).or_else(|| rest.find('_').map(|at| at + 1)).unwrap_or(0);
    Some(name[..name.len() - rest.len() + length].to_owned())
}

/// With the mark that ends it, as `github_`.
fn first_word(name: &str) -> &str {
    let mut length = None;
    for_each_word(name, |word| length = length.or(Some(word.len())));
    let word = truncate(name, length.unwrap_or(0));
    truncate(name, name.len() - name[word.len()..].trim_start_matches(['_', '-', '.']).len())
}

/// The positions of the agent's own tools. Unless the marks tell, that is a guess, which may cost only `budget`.
pub fn own_tools(tools: &[Tool], servers: &[Option<String>], costs: &[usize], budget: usize) -> Vec<usize> {
    let is_own = |position: &usize| servers[*position].is_none() || tools[*position].kind == ToolKind::Vendor;
    let candidates: Vec<_> = (0..tools.len()).filter(is_own).collect();
    if are_marks_telling(tools) {
        return candidates;
    }
    // So many are no agent's own, but the first of them may be.
    let mut room = if candidates.len() <= MAX_OWN { budget } else { budget / 8 };
    let fits = |position: &usize| room.checked_sub(costs[*position]).map(|left| room = left).is_some();
    candidates.into_iter().filter(fits).collect()
}

/// The first sentence of a tool's description.
pub fn summary(tool: &Tool) -> String {
    let description = tool.fields.get("description").text();
    let line = truncate(description.trim_start(), MAX_SENTENCE).lines().next().unwrap_or_default();
    let end = line.find(". ").map(|at| at + 1).or_else(|| line.find('。').map(|at| at + '。'.len_utf8()));
    line[..end.unwrap_or(line.len())].trim_end().to_owned()
}
