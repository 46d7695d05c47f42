//! What becomes of a choice that has ended: its calls and its ending, or another round.

use serde_json::Value;

use super::again::{self, Miss};
use super::choice::Settled;
use super::natives::Calls;
use super::record::Record;
use super::round::{Goal, Round};
use super::state::{Fallback, Reason, State};
use super::web::Task;
use crate::extract::{self, Extraction};
use crate::model::{Call, CallHead, Finish, Terms, ToolKind, function_name};
use crate::{json, prompt};

/// An empty reply would pass for a success, which is the failure that this program exists to end.
const NO_ANSWER: &str = "[toolcall-proxy: the model kept searching past web.max_rounds, and gave no answer]";
const BROKEN_CALL: &str = "the backend's call has no name, or arguments that are not a JSON object";
const NO_CALL: &str = "the backend's reply ends as a call, and has none; its parser may have dropped it";
/// A call that is longer than this streams on, so that a file shows as it is written.
const HELD_ARGUMENTS: usize = 2 << 10;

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
    Search(Vec<(Task, Terms)>),
    /// The reply is an error.
    Fail(&'static str),
}

/// A call, and the format that it was written in.
struct Found {
    format: &'static str,
    call: Call,
}

/// Whether the held native calls may go out now, before their choice has ended.
///
/// `is_framed` says that the client can get them as they came, and `is_midway` that more pieces may follow.
pub fn may_release(state: &State, calls: &Calls, is_framed: bool, is_midway: bool) -> bool {
    let is_closed = |call: &Call| {
        call.head.kind == ToolKind::Custom
            || call.arguments.trim_end().ends_with('}')
            || is_framed && call.arguments.is_empty()
    };
    if calls.held().next().is_none() || checks_natives(state) || !calls.sent().all(is_closed) {
        return false;
    }
    let is_renamed =
        |call: &Call| state.round.sends_plain_functions(&state.context) && has_client_form(state, call);
    if is_framed {
        return !calls.held().any(is_renamed);
    }
    let held: Vec<_> = calls.held().collect();
    let Some((last, earlier)) = held.split_last() else { return false };
    is_midway
        && last.arguments.len() > HELD_ARGUMENTS
        && state.context.asked.is_streamed
        && state.context.wire.streams_arguments()
        && !calls.is_too_large
        && !calls.is_interleaved
        && held.iter().all(|call| !call.head.name.is_empty() && !is_renamed(call))
        && earlier.iter().all(|call| is_whole(call))
}

/// Whether the proxy must see to something that the backend's own calls may not respect.
fn checks_natives(state: &State) -> bool {
    let (context, quirks) = (&state.context, state.round.quirks(&state.context));
    let ignores_limits = quirks.ignores_parallel_off && context.asked.wants_one_call
        || quirks.ignores_named_choice && context.asked.tool_choice.only.is_some();
    let may_limit = context.may_adapt() || state.round.is_translated(context);
    state.web.is_some() || state.round.requires_call(context) || may_limit && ignores_limits
}

pub fn judge(state: &mut State, settled: Settled, natives: &Calls, finish: Option<Finish>) -> Verdict {
    let Settled { mut extraction, said, has_text } = settled;
    count(&mut state.record, &extraction);
    let has_stopped = matches!(finish, Some(Finish::Stop | Finish::Calls));
    let is_cut = |rejection: &extract::Rejection| rejection.reason == extract::Reason::CutOff;
    let ends_in_cut = !has_stopped && extraction.rejections.iter().any(is_cut)
        || finish == Some(Finish::Length) && !natives.is_empty();
    let sent = natives.sent().count();
    state.record.calls.add("native", sent.saturating_sub(natives.judged));
    let has_sent_half = !natives.is_abridged && natives.sent().any(|call| !is_whole(call));
    if has_sent_half && state.round.is_translated(&state.context) && !ends_in_cut && finish.is_some() {
        return Verdict { text: extraction.text, calls: Vec::new(), next: Next::Fail(BROKEN_CALL) };
    }

    let mut found = held_calls(state, natives, finish);
    let lost_its_calls = found.is_empty()
        && natives.held().any(|call| has_stopped && (!is_whole(call) || call.head.name.is_empty()));
    found.extend(text_calls(&mut state.record, &mut extraction, natives));
    let mut text = std::mem::take(&mut extraction.text);
    skip_shown(&mut text, &std::mem::take(&mut state.shown));
    let had_calls = !found.is_empty();
    if let Some(tasks) = start_searches(state, &mut found, &said) {
        // The next round's text continues this one's.
        text = if said.trim().is_empty() { String::new() } else { text + separator(&said) };
        return Verdict { text, calls: Vec::new(), next: Next::Search(tasks) };
    }
    if found.is_empty() && sent == 0 {
        if had_calls && said.trim().is_empty() {
            text = NO_ANSWER.into();
        }
        let unreadable =
            extraction.rejections.iter().map(|one| one.reason).find(|reason| reason.is_unreadable());
        let is_empty = !has_text && text.trim().is_empty() && natives.is_empty();
        let miss = Miss { said: &said, has_stopped, is_empty, unreadable };
        let is_translated = state.round.is_translated(&state.context);
        let names_no_call = finish == Some(Finish::Calls) && natives.is_empty() && !had_calls;
        state.record.warnings.add("call_missing", names_no_call.into());
        // The calls that the reason speaks of are not the client's.
        let is_untrue = finish == Some(Finish::Calls) && (!natives.is_empty() || is_translated);
        let finish = if is_untrue { Some(Finish::Stop) } else { finish };
        let verdict = without_calls(state, text, &miss, has_text, finish);
        // A turn that drops its only call and says that all is well ends an agent without a word.
        return match verdict.next {
            Next::Finish(_) if lost_its_calls && !state.round.requires_call(&state.context) => {
                Verdict { next: Next::Fail(BROKEN_CALL), ..verdict }
            }
            Next::Finish(_) if names_no_call && is_empty && is_translated && verdict.text.is_empty() => {
                Verdict { next: Next::Fail(NO_CALL), ..verdict }
            }
            _ => verdict,
        };
    }

    if state.context.asked.wants_one_call {
        let room = usize::from(sent == 0);
        state.record.dropped.add("parallel_off", found.len().saturating_sub(room));
        found.truncate(room);
    }
    if discard_fallback(state).is_some_and(|first| first.follows_words) && !text.trim().is_empty() {
        text.insert(0, ' ');
    }
    let finish = match finish {
        _ if found.is_empty() && !state.round.is_translated(&state.context) => finish,
        Some(Finish::Filtered | Finish::Aborted) => finish,
        _ => Some(if ends_in_cut { Finish::Length } else { Finish::Calls }),
    };
    let calls = found.into_iter().map(|found| deliver(state, found)).collect();
    state.record.has_client_calls = true;
    Verdict { text, calls, next: Next::Finish(finish) }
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

/// The held native calls that are fit to be made.
fn held_calls(state: &mut State, natives: &Calls, finish: Option<Finish>) -> Vec<Found> {
    let (mut found, count) = (Vec::new(), natives.held().count());
    for (position, call) in natives.held().enumerate() {
        let mut call = call.clone();
        let may_be_cut = position + 1 == count && matches!(finish, Some(Finish::Length) | None);
        if call.arguments.trim().is_empty() && call.head.kind != ToolKind::Custom && !may_be_cut {
            call.arguments = "{}".into();
        }
        if state.respells() {
            prompt::restore_arguments(&mut call.arguments);
        }
        let fault = match finish {
            _ if natives.is_too_large => Some("too_large"),
            Some(Finish::Filtered | Finish::Aborted) => Some("broken_stream"),
            _ if !is_whole(&call) && may_be_cut => Some("cut_off"),
            _ if call.head.name.is_empty() => Some("malformed"),
            _ if !is_whole(&call) && !can_deliver_broken(state, &call) => Some("malformed"),
            _ if !state.context.asked.tool_choice.allows(&declared_name(state, &call)) => Some("not_allowed"),
            _ => None,
        };
        match fault {
            Some(reason) => state.record.dropped.add(reason, 1),
            None => found.push(Found { format: "native", call }),
        }
    }
    found
}

/// The client's own error can correct the model, if its wire can carry such arguments at all.
fn can_deliver_broken(state: &State, call: &Call) -> bool {
    state.context.wire.takes_any_arguments() && !checks_natives(state) && !has_client_form(state, call)
}

/// The calls that were written as text, less those that a native one already says.
fn text_calls(record: &mut Record, extraction: &mut Extraction, natives: &Calls) -> Vec<Found> {
    let value = |arguments: &str| serde_json::from_str::<Value>(arguments).ok();
    let mut calls = std::mem::take(&mut extraction.calls);
    if !calls.is_empty() && !natives.is_empty() {
        let natives: Vec<_> = natives
            .sent()
            .chain(natives.held())
            .map(|call| (&call.head.name, value(&call.arguments)))
            .collect();
        let is_duplicate = |call: &mut extract::Call| {
            let arguments = value(&call.arguments);
            arguments.is_some()
                && natives.iter().any(|native| *native.0 == call.name && native.1 == arguments)
        };
        record.dropped.add("duplicate", calls.extract_if(.., is_duplicate).count());
    }
    let found = |call: extract::Call| {
        let head = CallHead { id: call.id.unwrap_or_default(), name: call.name, ..CallHead::default() };
        Found { format: call.format, call: Call { head, arguments: call.arguments } }
    };
    calls.into_iter().map(found).collect()
}

/// Takes the web calls out of `found`, and has them run unless the client has calls to run.
fn start_searches(state: &mut State, found: &mut Vec<Found>, said: &str) -> Option<Vec<(Task, Terms)>> {
    let web = state.web.as_ref()?;
    let ours: Vec<_> = found.extract_if(.., |found| web.serves(&found.call)).collect();
    if ours.is_empty() || !found.is_empty() || web.offered().is_empty() || !state.may_ask_again() {
        state.record.dropped.add("web_not_run", ours.len());
        return None;
    }
    ours.iter().for_each(|found| state.record.calls.add(found.format, 1));
    discard_fallback(state);
    Some(state.web.as_mut()?.start(said, ours.into_iter().map(|found| found.call)))
}

fn without_calls(
    state: &mut State,
    text: String,
    miss: &Miss,
    has_text: bool,
    finish: Option<Finish>,
) -> Verdict {
    let was_stopped = matches!(finish, Some(Finish::Filtered | Finish::Aborted));
    if let Some((reason, round)) = again::after_miss(state, miss).filter(|_| !was_stopped) {
        if round.goal != Goal::Answer {
            let shown = miss.said.strip_suffix(&text).unwrap_or_default();
            let follows_words = shown.ends_with(|last: char| !last.is_whitespace());
            state.fallback.get_or_insert(Fallback { text, finish, follows_words });
        }
        return Verdict { text: String::new(), calls: Vec::new(), next: Next::AskAgain(reason, round) };
    }
    state.record.lacks_required_call = state.round.requires_call(&state.context);
    let answered_in_words = state.round.goal == Goal::Correction && miss.unreadable.is_none() && has_text;
    let (text, finish) = match state.fallback.take() {
        Some(first) if answered_in_words => ([&first.text, separator(&first.text), &text].concat(), finish),
        Some(first) => (first.text, first.finish),
        None => (text, finish),
    };
    Verdict { text, calls: Vec::new(), next: Next::Finish(finish) }
}

/// Counts a call, and puts it into the form in which the client declared its tool.
fn deliver(state: &mut State, Found { format, mut call }: Found) -> Call {
    state.record.calls.add(format, 1);
    let name = declared_name(state, &call);
    state.context.forms.apply(&name, &mut call);
    call
}

/// The name under which the model was shown the tool, in whichever spelling the backend gave it.
fn declared_name(state: &State, call: &Call) -> String {
    let name = function_name(call.head.namespace.as_deref(), &call.head.name);
    state.context.rules.tools.find(&name).map_or(&*name, extract::Tool::name).to_owned()
}

fn has_client_form(state: &State, call: &Call) -> bool {
    state.context.forms.has(&declared_name(state, call))
}

fn is_whole(call: &Call) -> bool {
    call.head.kind == ToolKind::Custom
        || call.arguments.trim_start().starts_with('{') && json::is_valid(&call.arguments)
}

/// A later round has brought a call, so the client will not see the attempt before it.
fn discard_fallback(state: &mut State) -> Option<Fallback> {
    state.record.dropped.add("replaced", state.fallback.is_some().into());
    state.fallback.take()
}

/// A model that is asked again often starts with the words that the client has had from it.
fn skip_shown(text: &mut String, shown: &str) {
    if shown.trim().is_empty() || text.trim().is_empty() {
        return;
    }
    *text = match text.trim_start().strip_prefix(shown.trim()) {
        Some(rest) => rest.to_owned(),
        None => [separator(shown), text].concat(),
    };
}

fn separator(before: &str) -> &'static str {
    if before.ends_with('\n') { "" } else { "\n\n" }
}
