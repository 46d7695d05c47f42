//! What becomes of a choice that has ended: its calls and its ending, or another round.

use super::again::{self, Miss};
use super::candidates::{self, Candidate};
use super::choice::Settled;
use super::natives::Calls;
use super::record::Record;
use super::round::{Goal, Round};
use super::state::{Reason, SavedReply, State};
use super::web::Task;
use crate::conversation::{Call, Finish, SearchOptions};
use crate::extract::{self, Attempt, Extraction};

/// An empty reply would pass for a success, which is the failure that this program exists to end.
const NO_ANSWER: &str = "[toolcall-proxy: the model kept searching past web.max_rounds, and gave no answer]";
const BROKEN_CALL: &str = "the backend's call has no name, or arguments that are not a JSON object";
const NO_CALL: &str = "the backend's reply ends as a call, and has none; its parser may have dropped it";

pub struct Verdict {
    /// What the client gets beside all that it has been shown.
    pub text: String,
    pub calls: Vec<Call>,
    pub next: Next,
}

pub enum Next {
    Finish(Option<Finish>),
    AskAgain(Reason, Round),
    /// Run these, and then ask again with their results.
    Search(Vec<(Task, SearchOptions)>),
    /// The reply is an error.
    Fail(&'static str),
}

impl Verdict {
    fn without_calls(text: String, next: Next) -> Self {
        Self { text, calls: Vec::new(), next }
    }
}

pub fn judge(state: &mut State, settled: Settled, natives: &Calls, finish: Option<Finish>) -> Verdict {
    let Settled { mut extraction, said, has_text } = settled;
    count(&mut state.record, &extraction);
    let (sent, sent_fault) = (natives.sent().count(), candidates::review_sent(state, natives));
    let held = candidates::held(state, natives, finish);
    let mut found = held.candidates;
    let written = candidates::written(state, &mut extraction, natives, &found);
    found.extend(written);
    let mut text = std::mem::take(&mut extraction.text);
    skip_shown(&mut text, state);

    let is_translated = state.round.is_translated(&state.context);
    let is_native_cut = held.is_cut || sent_fault == Some(extract::Reason::CutOff);
    if sent_fault.is_some() && !is_native_cut && is_translated {
        return Verdict::without_calls(text, Next::Fail(BROKEN_CALL));
    }
    let finish = match finish {
        Some(Finish::Stop | Finish::Calls) if is_native_cut => Some(Finish::Length),
        finish => finish,
    };
    let has_stopped = matches!(finish, Some(Finish::Stop | Finish::Calls));
    let had_calls = !found.is_empty();
    if let Some(tasks) = start_searches(state, &mut found, &said) {
        // The next round's text continues this one's.
        text = match discard_fallback(state) {
            Some(first) => first.prose,
            None if said.trim().is_empty() => String::new(),
            None => text + separator(&said),
        };
        return Verdict::without_calls(text, Next::Search(tasks));
    }
    if had_calls && found.is_empty() && sent == 0 && said.trim().is_empty() {
        text = NO_ANSWER.into();
    }

    // Beside a valid call, asking again might have that one made twice.
    let has_valid_call = sent > 0 || found.iter().any(|candidate| candidate.inspection.is_valid());
    let retry = again::invalid_calls(state, &found, &said).filter(|_| has_stopped && !has_valid_call);
    let has_lost_calls = keep_deliverable(state, &mut found);
    if let Some(round) = retry {
        keep_fallback(state, SavedReply { prose: text.clone(), text, calls: found, finish });
        return Verdict::without_calls(String::new(), Next::AskAgain(Reason::Retry, round));
    }
    let has_first_calls = state.fallback.as_ref().is_some_and(|first| !first.calls.is_empty());
    if state.fallback.is_some() && !has_valid_call && (has_first_calls || !state.round.is_forced()) {
        state.record.dropped.add("replaced", std::mem::take(&mut found).len());
    }
    if found.is_empty() && sent == 0 {
        let is_empty = !has_text && text.trim().is_empty() && natives.is_empty();
        let names_no_call = finish == Some(Finish::Calls) && natives.is_empty() && !had_calls;
        state.record.warnings.add("call_missing", names_no_call.into());
        // The calls that the reason speaks of are not the client's.
        let is_untrue = finish == Some(Finish::Calls) && (!natives.is_empty() || is_translated);
        let finish = if is_untrue { Some(Finish::Stop) } else { finish };
        let miss = Miss { said: &said, has_stopped, is_empty, attempt: extraction.attempt.as_ref() };
        let verdict = after_miss(state, text, &miss, finish);
        // A turn that drops its only call and says that all is well ends an agent without a word.
        let why = match verdict.next {
            Next::Finish(_) if !verdict.calls.is_empty() || state.round.requires_call(&state.context) => None,
            Next::Finish(_) if has_lost_calls && has_stopped => Some(BROKEN_CALL),
            Next::Finish(_) if names_no_call && is_empty && is_translated && verdict.text.is_empty() => {
                Some(NO_CALL)
            }
            _ => None,
        };
        return Verdict { next: why.map_or(verdict.next, Next::Fail), ..verdict };
    }

    // From a retry only the calls are taken.
    if let Some(first) = discard_fallback(state) {
        text = if first.prose.trim().is_empty() { String::new() } else { first.prose };
    }
    let is_text_cut = extraction.rejections.iter().any(|one| one.reason == extract::Reason::CutOff);
    let ends_in_cut = !has_stopped && is_text_cut || finish == Some(Finish::Length) && !natives.is_empty();
    let finish = match finish {
        Some(Finish::Filtered | Finish::Aborted) => finish,
        None if found.is_empty() && !is_translated => finish,
        _ => Some(if ends_in_cut || is_native_cut { Finish::Length } else { Finish::Calls }),
    };
    state.record.has_client_calls = true;
    Verdict { text, calls: deliver(state, found, sent), next: Next::Finish(finish) }
}

pub fn count(record: &mut Record, extraction: &Extraction) {
    for repair in extraction.calls.iter().flat_map(|call| &call.repairs) {
        record.repairs.add(repair.name(), 1);
    }
    extraction.rejections.iter().for_each(|rejection| record.rejections.add(rejection.reason.name(), 1));
    record.first_rejection = record.first_rejection.or(extraction.rejections.first().copied());
    record.dropped.add("duplicate", extraction.echoes);
    record.dropped.add("invented_result", (extraction.invented_bytes > 0).into());
}

/// The calls that the client gets, beside the number that it has been `sent`.
pub fn deliver(state: &mut State, mut found: Vec<Candidate>, sent: usize) -> Vec<Call> {
    if state.context.asked.wants_one_call {
        let room = usize::from(sent == 0);
        state.record.dropped.add("parallel_off", found.len().saturating_sub(room));
        found.truncate(room);
    }
    found.into_iter().map(|candidate| candidate.deliver(state)).collect()
}

/// Takes out the calls that the client cannot be given, and says whether any was unreadable.
fn keep_deliverable(state: &mut State, found: &mut Vec<Candidate>) -> bool {
    let unreadable = found.extract_if(.., |candidate| !candidate.can_be_delivered(state)).count();
    state.record.dropped.add("malformed", unreadable);
    if state.round.requires_call(&state.context) && found.iter().all(Candidate::is_undeclared) {
        state.record.dropped.add("not_allowed", std::mem::take(found).len());
    }
    unreadable > 0
}

/// Takes the web calls out of `found`, and has them run unless the client has calls to run.
fn start_searches(
    state: &mut State,
    found: &mut Vec<Candidate>,
    said: &str,
) -> Option<Vec<(Task, SearchOptions)>> {
    let web = state.web.as_ref()?;
    let is_ours = |found: &mut Candidate| found.inspection.unreadable.is_none() && web.serves(&found.call);
    let ours: Vec<_> = found.extract_if(.., is_ours).collect();
    if ours.is_empty() || !found.is_empty() || web.offered().is_empty() || !state.may_ask_again() {
        state.record.dropped.add("web_not_run", ours.len());
        return None;
    }
    ours.iter().for_each(|found| state.record.count_call(found.format, &found.call.header.name));
    Some(state.web.as_mut()?.start(said, ours.into_iter().map(|found| found.call)))
}

/// The verdict on a round that has brought no call.
fn after_miss(state: &mut State, text: String, miss: &Miss, finish: Option<Finish>) -> Verdict {
    let was_stopped = matches!(finish, Some(Finish::Filtered | Finish::Aborted));
    if let Some((reason, round)) = again::after_miss(state, miss).filter(|_| !was_stopped) {
        if round.goal != Goal::Answer {
            let prose = match miss.attempt {
                Some(Attempt::Unreadable { prose, .. }) => prose.clone(),
                _ if round.is_forced() => String::new(),
                _ => text.clone(),
            };
            keep_fallback(state, SavedReply { text, prose, calls: Vec::new(), finish });
        }
        return Verdict::without_calls(String::new(), Next::AskAgain(reason, round));
    }
    let verdict = match state.fallback.take() {
        Some(first) => {
            let finish = if first.calls.is_empty() { first.finish } else { Some(Finish::Calls) };
            Verdict { text: first.text, calls: deliver(state, first.calls, 0), next: Next::Finish(finish) }
        }
        None => Verdict::without_calls(text, Next::Finish(finish)),
    };
    state.record.lacks_required_call = state.round.requires_call(&state.context) && verdict.calls.is_empty();
    verdict
}

/// The first round stands if no retry brings a valid call.
fn keep_fallback(state: &mut State, fallback: SavedReply) {
    state.fallback.get_or_insert(fallback);
}

/// A later round has brought a call, so the client will not see the attempt before it.
fn discard_fallback(state: &mut State) -> Option<SavedReply> {
    state.record.dropped.add("replaced", state.fallback.is_some().into());
    state.fallback.take()
}

/// A model that is asked again often starts with the words that the client has had from it.
fn skip_shown(text: &mut String, state: &mut State) {
    let shown = &std::mem::take(&mut state.shown);
    if shown.trim().is_empty() || text.trim().is_empty() {
        return;
    }
    match text.trim_start().strip_prefix(shown.trim()) {
        Some(rest) => *text = rest.to_owned(),
        None => text.insert_str(0, separator(shown)),
    }
}

fn separator(before: &str) -> &'static str {
    if before.ends_with('\n') { "" } else { "\n\n" }
}
