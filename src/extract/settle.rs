//! Decides, once the reply has ended, which of the calls found in it are made.

use std::borrow::Cow;
use std::cell::LazyCell;

use super::findings::{Findings, Found};
use super::outcome::{Ending, Extraction, Reason};
use super::stream::Remains;
use crate::json::Raw;

/// The most bytes searched for copies in one reply. Calls left unchecked stay text.
const SEARCH_BUDGET: usize = 1 << 31;

/// Text from the conversation that a call may merely be a copy of.
#[derive(Default)]
pub struct Sources<'a> {
    pub results: Vec<Cow<'a, str>>,
    pub user_messages: Vec<Cow<'a, str>>,
}

/// What is known of the calls to check, so that a conversation need not always be read for them.
pub struct Suspects {
    pub has_untagged: bool,
    /// The last few words of each call, or nothing if there are too many calls.
    words: Option<Vec<Vec<String>>>,
}

impl Suspects {
    const FEW: usize = 6;

    fn of<'a>(calls: impl Iterator<Item = &'a Found> + Clone) -> Self {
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

pub fn settle<'a>(
    reply: Remains,
    field_drafts: Vec<Found>,
    ending: Ending,
    has_native_calls: bool,
    sources: impl FnOnce(&Suspects) -> Sources<'a>,
) -> Extraction {
    let Remains { mut findings, text, offset, dropped } = reply;
    let suspects = Suspects::of(findings.found.iter().chain(&findings.drafts).chain(&field_drafts));
    let mut copies = Copies { sources: LazyCell::new(|| sources(&suspects)), budget: SEARCH_BUDGET };
    let has_nothing_else = findings.is_blank() && !has_native_calls && ending == Ending::Stop;

    if ending == Ending::Broken {
        let found = std::mem::take(&mut findings.found);
        findings.reject_all(found, Reason::BrokenStream);
    } else if ending == Ending::Length && findings.invented_from.is_none() {
        findings.reject_tentative(Reason::TextFollows);
    }
    if findings.found.iter().any(|found| found.is_tentative() && copies.include(found)) {
        findings.reject_tentative(Reason::Copied);
    }
    let (copied, made): (Vec<_>, Vec<_>) = std::mem::take(&mut findings.found)
        .into_iter()
        .partition(|found| !found.is_tentative() && copies.include(found));
    findings.reject_all(copied, if copies.budget == 0 { Reason::TooLarge } else { Reason::Copied });

    let mut extraction = without_calls(text, offset, made, &mut findings);
    extraction.invented_bytes += dropped;
    if has_nothing_else {
        let drafts = if findings.has_text { std::mem::take(&mut findings.drafts) } else { field_drafts };
        let (copied, made): (Vec<_>, Vec<_>) = drafts.into_iter().partition(|found| copies.include(found));
        findings.reject_all(copied, Reason::Copied);
        extraction.calls.extend(made.into_iter().flat_map(|found| found.calls));
    }
    findings.reject_drafts();
    if !extraction.calls.is_empty() && extraction.text.trim().is_empty() {
        extraction.text.clear();
    }
    extraction.rejections = findings.rejections;
    extraction.rejections.sort_by_key(|rejection| rejection.offset);
    extraction
}

/// Cuts the `made` calls out of `held`, which starts at `offset` in the reply.
fn without_calls(held: String, offset: usize, made: Vec<Found>, findings: &mut Findings) -> Extraction {
    if made.is_empty() {
        return Extraction { text: held, ..Extraction::default() };
    }
    let end = findings.invented_from.map_or(held.len(), |from| from - offset);
    let mut extraction = Extraction { invented_bytes: held.len() - end, ..Extraction::default() };
    let mut at = 0;
    for found in made {
        extraction.text.push_str(&held[at..found.span.start - offset]);
        for (span, reason) in &found.refused {
            extraction.text.push_str(&found.source[span.clone()]);
            findings.reject(found.rejection(*reason));
        }
        at = found.span.end - offset;
        extraction.calls.extend(found.calls);
    }
    extraction.text.push_str(&held[at..end]);
    extraction
}

struct Copies<'a, F> {
    /// Read only if a call was found.
    sources: LazyCell<Sources<'a>, F>,
    budget: usize,
}

impl<'a, F: FnOnce() -> Sources<'a>> Copies<'a, F> {
    fn include(&mut self, found: &Found) -> bool {
        let users = if found.is_tentative() { &self.sources.user_messages[..] } else { &[] };
        let mut texts = self.sources.results.iter().chain(users).peekable();
        if texts.peek().is_none() {
            return false;
        }
        let call = unfenced(&found.source);
        // Results are often JSON, with the page or file as a string in it.
        let escaped = Raw::from(call).0;
        let spellings = [call, &escaped[1..escaped.len() - 1]].map(memchr::memmem::Finder::new);
        texts.any(|text| {
            self.budget = self.budget.saturating_sub(2 * text.len() + 64);
            self.budget == 0 || spellings.iter().any(|spelling| spelling.find(text.as_bytes()).is_some())
        })
    }
}

/// A call without the fence that the model may have put around it while copying.
fn unfenced(source: &str) -> &str {
    let is_mark = |c: char| c == '`' || c == '~';
    let inner = source.trim().strip_prefix(is_mark).map(|rest| rest.trim_matches(is_mark));
    inner.map_or(source, |inner| inner.split_once('\n').map_or(inner, |(_, body)| body)).trim()
}
