//! Decides, once the reply has ended, which of the calls found in it are made.

pub mod copies;
mod gutters;

use std::collections::HashSet;
use std::mem::take;
use std::ops::Range;

use crate::extract::outcome::{Attempt, Call, Extraction};
use crate::extract::read::leftovers::has_leftovers;
use crate::extract::rules::{Demand, Rules};
use crate::extract::scanner::findings::{Failed, Findings, Found};
use crate::extract::scanner::shown::calls_in;
use crate::extract::scanner::split::{Released, Splitter};
use crate::extract::scanner::stream::Remains;
use crate::extract::syntax::formats::Form;
use crate::extract::syntax::reason::{Ending, Reason};
use copies::{Conversation, Copies};

/// What is known of a reply beside its text.
pub struct Surroundings<'a> {
    pub ending: Ending,
    pub has_native_calls: bool,
    /// The text that the extractor has released, if the caller has kept it.
    pub released: &'a str,
    pub conversation: &'a dyn Conversation,
}

/// The end of the reply, which has not been released.
struct Held {
    text: String,
    /// Where in the reply it starts.
    offset: usize,
}

impl Held {
    fn end(&self) -> usize {
        self.offset + self.text.len()
    }

    fn slice(&self, span: Range<usize>) -> &str {
        let [start, end] = [span.start, span.end].map(|at| at.saturating_sub(self.offset));
        self.text.get(start..end).unwrap_or_default()
    }
}

pub fn settle(reply: Remains, field_drafts: Vec<Found>, rules: &Rules, around: &Surroundings) -> Extraction {
    let Remains { mut findings, splitter, text, offset, dropped, has_channels } = reply;
    let (held, ending) = (Held { text, offset }, around.ending);
    let mut copies = Copies::new(around.conversation, rules);
    let is_all_reasoning = findings.has_text && findings.is_blank();
    let has_nothing_else = findings.is_blank() && !around.has_native_calls && ending == Ending::Stop;

    if ending == Ending::Broken {
        let found = take(&mut findings.found);
        findings.reject_all(found, Reason::BrokenStream);
    } else if ending == Ending::Length && findings.invented_from.is_none() {
        findings.reject_tentative(Reason::Length);
    }
    if dropped == 0 {
        reject_ambiguous(&mut findings, &held, rules);
    }
    reject_unwanted(&mut findings, rules, around.conversation);
    reject_copies(&mut findings, &mut copies);
    keep_earnest_failures(&mut findings, &held, rules, &mut copies);

    let mut extraction = without_calls(&held, splitter, &mut findings, rules);
    extraction.invented_bytes += dropped;
    extraction.is_all_reasoning = is_all_reasoning;
    extraction.has_orphan_closer = findings.has_orphan_closer;
    if has_nothing_else {
        let drafts = if findings.has_text { take(&mut findings.drafts) } else { field_drafts };
        let (copied, made): (Vec<_>, Vec<_>) = drafts.into_iter().partition(|found| copies.include(found));
        findings.reject_all(copied, Reason::Copied);
        extraction.calls.extend(made.into_iter().flat_map(|found| calls_of(found, rules)));
    }
    findings.reject_drafts();
    if !extraction.calls.is_empty() && extraction.text.trim().is_empty() {
        extraction.text.clear();
    }
    let may_ask = rules.hold_failures && ending == Ending::Stop && !has_channels && !rules.tools.is_empty();
    if may_ask && extraction.calls.is_empty() && extraction.attempt.is_none() {
        let text = [around.released, &extraction.text].concat();
        if ends_in_quoted_call(&text, rules, &mut copies) {
            extraction.attempt = Some(Attempt::InOpenQuotation);
        }
    }
    extraction.rejections = findings.rejections;
    extraction.rejections.sort_by_key(|rejection| rejection.offset);
    extraction
}

/// Rejects the calls that come before a left-over closer, since any of them may run on to it.
fn reject_ambiguous(findings: &mut Findings, held: &Held, rules: &Rules) {
    let found = &findings.found;
    let after = |position: usize| {
        found[position].span.end..found.get(position + 1).map_or(held.end(), |next| next.span.start)
    };
    let Some(last) = (0..found.len()).rfind(|position| has_leftovers(held.slice(after(*position)))) else {
        return;
    };
    let leftovers = after(last);
    let length = held.slice(leftovers.clone()).rfind(['>', '}', ']', ')']).map_or(0, |closer| closer + 1);
    let span = found[0].span.start..leftovers.start + length;
    let ambiguous: Vec<_> = findings.found.drain(..=last).collect();
    findings.reject_all(ambiguous, Reason::Ambiguous);
    if rules.hold_failures {
        findings.failed.retain(|failed| !span.contains(&failed.span.start));
        findings.failed.push(Failed { span, reason: Reason::Ambiguous, is_untagged: false });
        findings.failed.sort_by_key(|failed| failed.span.start);
    }
}

/// A client that declares no tools may have asked to be shown a call, and would lose it.
fn reject_unwanted(findings: &mut Findings, rules: &Rules, conversation: &dyn Conversation) {
    if !(rules.tools.is_empty() && rules.demand == Demand::Unknown && findings.has_answer) {
        return;
    }
    let names: HashSet<_> =
        findings.found.iter().flat_map(|found| &found.calls).map(|call| &*call.name).collect();
    // Each name costs a look at the conversation, and no real reply has this many.
    if names.len() > 16 || !names.into_iter().all(|name| conversation.names_tool(name)) {
        let unwanted = take(&mut findings.found);
        findings.reject_all(unwanted, Reason::NotAllowed);
    }
}

fn reject_copies(findings: &mut Findings, copies: &mut Copies) {
    if findings.found.iter().any(|found| found.is_tentative() && copies.include(found)) {
        findings.reject_tentative(Reason::Copied);
    }
    let is_copied = |found: &mut Found| !found.is_tentative() && copies.include(found);
    let copied: Vec<_> = findings.found.extract_if(.., is_copied).collect();
    findings.reject_all(copied, if copies.has_given_up() { Reason::TooLarge } else { Reason::Copied });
}

/// Keeps the unreadable calls that the model meant: those that are no copy, and name a declared tool or end the reply.
fn keep_earnest_failures(findings: &mut Findings, held: &Held, rules: &Rules, copies: &mut Copies) {
    for mut failed in take(&mut findings.failed) {
        let after = held.slice(failed.span.end..held.end());
        if failed.is_untagged {
            // Nothing marks its end, so it must be all the rest of the reply.
            let has_prose = after.lines().skip(1).any(|line| line.starts_with(char::is_alphabetic));
            let is_closed = after.trim().is_empty() || after.trim_end().ends_with(['}', ']', ')', '>', '`']);
            if has_prose
                || !is_closed
                || findings.found.last().is_some_and(|found| found.span.end > failed.span.start)
            {
                continue;
            }
            failed.span.end = held.end();
        }
        let text = held.slice(failed.span.clone());
        let is_last = failed.is_untagged || after.trim().is_empty();
        let overlaps = findings.failed.last().is_some_and(|earlier| earlier.span.end > failed.span.start);
        if overlaps || !(is_last || rules.tools.named_in(text).is_some()) {
            continue;
        }
        if copies.include_unreadable(text) {
            findings.excuse(failed.span.start, Reason::Copied);
        } else {
            findings.failed.push(failed);
        }
    }
}

/// Whether a tagged call starts a line and ends the reply. As it was not made, something that never closes quotes it.
fn ends_in_quoted_call(text: &str, rules: &Rules, copies: &mut Copies) -> bool {
    let text = text.trim_end();
    if !text.ends_with(['>', ']', '}']) {
        return false;
    }
    let Some(last) = calls_in(text, rules).last() else { return false };
    let source = &text[last.span.clone()];
    last.form == Form::Tagged
        && last.span.end == text.len()
        && text[..last.span.start].ends_with('\n')
        && last
            .calls
            .iter()
            .all(|call| rules.tools.find(&call.name).is_some() && !copies.include_call(call, source, true))
}

/// Cuts the calls that are made out of the held text.
fn without_calls(held: &Held, splitter: Splitter, findings: &mut Findings, rules: &Rules) -> Extraction {
    let made = take(&mut findings.found);
    let end = findings.invented_from.filter(|_| !made.is_empty()).unwrap_or(held.end());
    let mut extraction = Extraction { invented_bytes: held.end() - end, ..Extraction::default() };
    if let Some(first) = findings.failed.first() {
        let mut spans: Vec<_> = made.iter().map(|found| found.span.clone()).collect();
        spans.extend(findings.failed.iter().map(|failed| failed.span.clone()));
        spans.sort_by_key(|span| span.start);
        let mut prose = Rest::new(held, splitter.clone());
        spans.into_iter().for_each(|span| prose.skip(span));
        extraction.attempt =
            Some(Attempt::Unreadable { reason: first.reason, prose: prose.finish(end).text });
    }
    let mut rest = Rest::new(held, splitter);
    for found in made {
        rest.skip(found.span.clone());
        for (span, reason) in &found.refused {
            rest.out.text.push_str(&found.source[span.clone()]);
            findings.reject(found.rejection(*reason));
        }
        let lacks_opener = found.form == Form::OpenerMissing;
        let calls: Vec<_> = calls_of(found, rules).collect();
        if lacks_opener && is_echo(&calls, &extraction.calls) {
            extraction.echoes += calls.len();
        } else {
            extraction.calls.extend(calls);
        }
    }
    let Released { text, reasoning } = rest.finish(end);
    Extraction { text, reasoning, ..extraction }
}

/// The held text, less some spans of it.
struct Rest<'a> {
    held: &'a Held,
    splitter: Splitter,
    at: usize,
    out: Released,
}

impl<'a> Rest<'a> {
    fn new(held: &'a Held, splitter: Splitter) -> Self {
        Self { held, splitter, at: held.offset, out: Released::default() }
    }

    fn skip(&mut self, span: Range<usize>) {
        let text = self.held.slice(self.at..span.start);
        // Blanks between and after calls are their layout, and no part of the text before them.
        if self.at == self.held.offset || !text.trim().is_empty() {
            self.splitter.pass(text, self.at, &mut self.out);
        }
        self.at = self.at.max(span.end);
    }

    fn finish(mut self, end: usize) -> Released {
        self.skip(end..end);
        self.out
    }
}

fn calls_of(found: Found, rules: &Rules) -> impl Iterator<Item = Call> {
    found.calls.into_iter().map(|call| call.into_call(&rules.tools))
}

fn is_echo(calls: &[Call], earlier: &[Call]) -> bool {
    let same = |(one, other): (&Call, &Call)| one.name == other.name && one.arguments == other.arguments;
    calls.len() <= earlier.len() && calls.iter().rev().zip(earlier.iter().rev()).all(same)
}
