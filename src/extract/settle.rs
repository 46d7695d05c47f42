//! Decides, once the reply has ended, which of the calls found in it are made.

use std::mem::take;
use std::ops::Range;

use super::copies::{Candidates, Copies, Sources};
use super::findings::{Findings, Found};
use super::formats::Form;
use super::leftovers::has_leftovers;
use super::outcome::{Call, Ending, Extraction, Reason};
use super::split::{Released, Splitter};
use super::stream::Remains;

pub fn settle<'a>(
    reply: Remains,
    field_drafts: Vec<Found>,
    ending: Ending,
    has_native_calls: bool,
    sources: impl FnOnce(&Candidates) -> Sources<'a>,
) -> Extraction {
    let Remains { mut findings, splitter, text, offset, dropped } = reply;
    let candidates = Candidates::of(findings.found.iter().chain(&findings.drafts).chain(&field_drafts));
    let mut copies = Copies::new(|| sources(&candidates));
    let has_nothing_else = findings.is_blank() && !has_native_calls && ending == Ending::Stop;

    if ending == Ending::Broken {
        let found = take(&mut findings.found);
        findings.reject_all(found, Reason::BrokenStream);
    } else if ending == Ending::Length && findings.invented_from.is_none() {
        findings.reject_tentative(Reason::TextFollows);
    }
    if dropped == 0 {
        reject_ambiguous(&mut findings, &text, offset);
    }
    if findings.found.iter().any(|found| found.is_tentative() && copies.include(found)) {
        findings.reject_tentative(Reason::Copied);
    }
    let (copied, made): (Vec<_>, Vec<_>) = take(&mut findings.found)
        .into_iter()
        .partition(|found| !found.is_tentative() && copies.include(found));
    findings.reject_all(copied, if copies.has_given_up() { Reason::TooLarge } else { Reason::Copied });

    let mut extraction = without_calls(&text, offset, made, splitter, &mut findings);
    extraction.invented_bytes += dropped;
    if has_nothing_else {
        let drafts = if findings.has_text { take(&mut findings.drafts) } else { field_drafts };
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

/// Rejects the calls that come before a left-over closer, since any of them may run on to it.
fn reject_ambiguous(findings: &mut Findings, held: &str, offset: usize) {
    let found = &findings.found;
    let text_after = |position: usize| {
        let end = found.get(position + 1).map_or(held.len(), |next| next.span.start - offset);
        &held[found[position].span.end - offset..end]
    };
    if let Some(last) = (0..found.len()).rfind(|position| has_leftovers(text_after(*position))) {
        let ambiguous: Vec<_> = findings.found.drain(..=last).collect();
        findings.reject_all(ambiguous, Reason::Ambiguous);
    }
}

/// Cuts the `made` calls out of `held`, which starts at `offset` in the reply.
fn without_calls(
    held: &str,
    offset: usize,
    made: Vec<Found>,
    mut splitter: Splitter,
    findings: &mut Findings,
) -> Extraction {
    let end = findings.invented_from.filter(|_| !made.is_empty()).map_or(held.len(), |from| from - offset);
    let mut extraction = Extraction { invented_bytes: held.len() - end, ..Extraction::default() };
    let (mut at, mut out) = (0, Released::default());
    let mut pass = |span: Range<usize>, out: &mut Released| {
        // Blanks between and after calls are their layout, and no part of the text before them.
        if span.start == 0 || !held[span.clone()].trim().is_empty() {
            splitter.pass(&held[span.clone()], offset + span.start, out);
        }
    };
    for found in made {
        pass(at..found.span.start - offset, &mut out);
        for (span, reason) in &found.refused {
            out.text.push_str(&found.source[span.clone()]);
            findings.reject(found.rejection(*reason));
        }
        at = found.span.end - offset;
        if found.form == Form::OpenerMissing && is_echo(&found.calls, &extraction.calls) {
            extraction.echoes += found.calls.len();
        } else {
            extraction.calls.extend(found.calls);
        }
    }
    pass(at..end, &mut out);
    Extraction { text: out.text, reasoning: out.reasoning, ..extraction }
}

fn is_echo(calls: &[Call], earlier: &[Call]) -> bool {
    let same = |(one, other): (&Call, &Call)| one.name == other.name && one.arguments == other.arguments;
    calls.len() <= earlier.len() && calls.iter().rev().zip(earlier.iter().rev()).all(same)
}
