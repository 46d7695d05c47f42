//! Tells a call from a copy of one that the model was shown.

use std::borrow::Cow;
use std::cell::LazyCell;

use super::findings::Found;
use crate::json;

/// The most bytes searched for copies in one reply. Calls left unchecked stay text.
const SEARCH_BUDGET: usize = 1 << 31;
/// Results are often JSON with a file as a string in it, and some clients encode that again.
const ENCODINGS: usize = 2;

/// Text from the conversation that a call may merely be a copy of.
#[derive(Default)]
pub struct Sources<'a> {
    pub results: Vec<Cow<'a, str>>,
    pub user_messages: Vec<Cow<'a, str>>,
}

/// What is known of the calls to check, so that a conversation need not always be read for them.
pub struct Candidates {
    pub has_untagged: bool,
    /// The last few words of each call, or nothing if there are too many calls.
    words: Option<Vec<Vec<String>>>,
}

impl Candidates {
    const FEW: usize = 6;

    pub(super) fn of<'a>(calls: impl Iterator<Item = &'a Found> + Clone) -> Self {
        let words = |found: &Found| {
            let words = unfenced(&found.source).rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            words.filter(|word| word.len() > 3).take(Self::FEW).map(str::to_owned).collect()
        };
        let are_few = calls.clone().nth(Self::FEW).is_none();
        Self {
            has_untagged: calls.clone().any(Found::is_tentative),
            words: are_few.then(|| calls.map(words).collect()),
        }
    }

    /// A copy holds every word of its call, and JSON encoders leave such words as they are.
    pub fn may_be_in_json(&self, json: &str) -> bool {
        let is_there = |word: &String| memchr::memmem::find(json.as_bytes(), word.as_bytes()).is_some();
        self.words.as_ref().is_none_or(|calls| calls.iter().any(|words| words.iter().all(is_there)))
    }
}

pub struct Copies<'a, F> {
    /// Read only if a call was found.
    sources: LazyCell<Sources<'a>, F>,
    budget: usize,
}

impl<'a, F: FnOnce() -> Sources<'a>> Copies<'a, F> {
    pub fn new(sources: F) -> Self {
        Self { sources: LazyCell::new(sources), budget: SEARCH_BUDGET }
    }

    pub fn has_given_up(&self) -> bool {
        self.budget == 0
    }

    pub fn include(&mut self, found: &Found) -> bool {
        let users = if found.is_tentative() { &self.sources.user_messages[..] } else { &[] };
        let lines: Vec<_> = unfenced(&found.source).lines().map(str::trim).collect();
        for source in self.sources.results.iter().chain(users) {
            let mut text = Cow::Borrowed(&**source);
            for layer in 0..=ENCODINGS {
                if holds(&text, &lines, &mut self.budget) || self.budget == 0 {
                    return true;
                }
                if layer == ENCODINGS || !text.contains('\\') {
                    break;
                }
                text = json::unescape(&text).0.into_owned().into();
            }
        }
        false
    }
}

/// Whether `text` holds these trimmed lines, whatever a reading tool has put in front of each.
fn holds(text: &str, lines: &[&str], budget: &mut usize) -> bool {
    *budget = budget.saturating_sub(text.len() + 64);
    let Some((first, later)) = lines.split_first() else { return false };
    for at in memchr::memmem::find_iter(text.as_bytes(), first.as_bytes()) {
        let mut rest = &text[at + first.len()..];
        let mut continues = |line: &&str| {
            let after = after_line(rest, line);
            *budget = budget.saturating_sub(line.len() + LONGEST_GUTTER);
            after.inspect(|after| rest = after).is_some()
        };
        if later.iter().filter(|line| !line.is_empty()).all(&mut continues) || *budget == 0 {
            return true;
        }
    }
    false
}

/// Room for a path and a line number, as `grep -n` prints them.
const LONGEST_GUTTER: usize = 256;

/// What follows `line` in `text`, if only blanks, line ends and line numbers come before it.
fn after_line<'a>(text: &'a str, line: &str) -> Option<&'a str> {
    let window = &text.as_bytes()[..text.len().min(LONGEST_GUTTER + line.len())];
    let is_gutter = |before: &str| {
        // A gutter ends in a number or a mark, and is not fused to the text.
        let mut lines = before.split('\n').map(str::trim_end);
        lines.next().is_some_and(str::is_empty)
            && !before.ends_with(char::is_alphanumeric)
            && lines.all(|gutter| !gutter.ends_with(char::is_alphabetic) && !gutter.contains(['<', '{', '"']))
    };
    let at = memchr::memmem::find_iter(window, line.as_bytes()).find(|at| is_gutter(&text[..*at]))?;
    Some(&text[at + line.len()..])
}

/// A call without the fence that the model may have put around it while copying.
fn unfenced(source: &str) -> &str {
    let is_mark = |c: char| c == '`' || c == '~';
    let inner = source.trim().strip_prefix(is_mark).map(|rest| rest.trim_matches(is_mark));
    inner.map_or(source, |inner| inner.split_once('\n').map_or(inner, |(_, body)| body)).trim()
}
