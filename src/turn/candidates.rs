//! The calls of one round, native or written as text, mended and checked.

use super::hold;
use super::inspect::{Inspection, UNDECLARED, declared, flaws_as_it_is, inspect, is_whole};
use super::loops;
use super::natives::Calls;
use super::record::Record;
use super::state::State;
use crate::extract::{self, Extraction, Reason};
use crate::json;
use crate::model::{Call, CallHead, Finish, ToolKind};
use crate::prompt;

/// A call that may be made.
pub struct Candidate {
    /// The format that it was written in.
    pub format: &'static str,
    pub call: Call,
    pub inspection: Inspection,
}

/// What became of a round's held native calls.
#[derive(Default)]
pub struct Held {
    pub candidates: Vec<Candidate>,
    /// The reply ends inside the last of them, whatever its finish reason says.
    pub is_cut: bool,
}

impl Candidate {
    fn new(state: &mut State, format: &'static str, mut call: Call) -> Self {
        let inspection = inspect(&state.context, &mut call);
        inspection.repairs.iter().for_each(|repair| state.record.repairs.add(repair, 1));
        inspection.flaws.iter().for_each(|flaw| state.record.failed_checks.add(flaw.keyword, 1));
        Self { format, call, inspection }
    }

    pub fn is_undeclared(&self) -> bool {
        self.inspection.flaws.iter().any(|flaw| flaw.keyword == UNDECLARED)
    }

    /// What is wrong with it, if anything.
    pub fn faults(&self) -> String {
        let unreadable = self.inspection.unreadable.map(|_| "the arguments are not a JSON object");
        let flaws = self.inspection.flaws.iter().map(|flaw| &*flaw.words);
        unreadable.into_iter().chain(flaws).collect::<Vec<_>>().join("; ")
    }

    /// Broken arguments can go to the client, whose own error can correct the model, if its wire has room for them.
    pub fn can_be_delivered(&self, state: &State) -> bool {
        let context = &state.context;
        let has_form = declared(context, &self.call).is_some_and(|tool| context.forms.has(tool.name()));
        let takes_broken = context.wire.takes_any_arguments() && !hold::awaits_verdict(state) && !has_form;
        !self.call.head.name.is_empty() && (self.inspection.unreadable.is_none() || takes_broken)
    }

    /// Counts the call, warns of what is wrong with it, and puts it into the form that the client declared.
    pub fn deliver(mut self, state: &mut State) -> Call {
        state.record.count_call(self.format, &self.call.head.name);
        state.record.has_client_calls = true;
        self.warn(state);
        if let Some(tool) = declared(&state.context, &self.call) {
            state.context.forms.apply(tool.name(), &mut self.call);
        }
        self.call
    }

    fn warn(&self, state: &mut State) {
        let (record, name) = (&mut state.record, &self.call.head.name);
        let name = &name[..name.floor_char_boundary(64)];
        if !self.inspection.is_valid() {
            let keyword = self.inspection.flaws.first().map_or("json", |flaw| flaw.keyword);
            record.warnings.add("invalid_call", 1);
            record.invalid_call.get_or_insert_with(|| format!("{name} ({keyword}): {}", self.faults()));
        }
        let is_among_first =
            record.calls.0.iter().map(|(_, count)| count).sum::<usize>() <= loops::MAX_CHECKED;
        if is_among_first && record.repeated_call.is_none() && loops::repeats(&state.context, &self.call) {
            record.warnings.add("loop", 1);
            record.repeated_call = Some(name.into());
        }
    }
}

/// Counts the native calls that the client has already, which can only be warned of. Says whether the
/// last is cut, or any is otherwise unreadable.
pub fn review_sent(state: &mut State, natives: &Calls) -> Option<Reason> {
    let mut unreadable = None;
    for call in natives.sent().skip(natives.judged) {
        state.record.count_call("native", &call.head.name);
        if natives.is_abridged {
            continue;
        }
        let mut inspection = inspect(&state.context, &mut call.clone());
        if !is_whole(call) {
            inspection.unreadable = inspection.unreadable.or(Some(Reason::Malformed));
        } else if inspection.flaws.is_empty() && !inspection.repairs.is_empty() {
            inspection.flaws = flaws_as_it_is(&state.context, call);
        }
        inspection.flaws.iter().for_each(|flaw| state.record.failed_checks.add(flaw.keyword, 1));
        unreadable = inspection.unreadable.or(unreadable);
        Candidate { format: "native", call: call.clone(), inspection }.warn(state);
    }
    unreadable
}

pub fn held(state: &mut State, natives: &Calls, finish: Option<Finish>) -> Held {
    let (mut held, count) = (Held::default(), natives.held().count());
    for (position, call) in natives.held().enumerate() {
        let (mut call, is_last) = (call.clone(), position + 1 == count);
        let may_be_cut = is_last && matches!(finish, Some(Finish::Length) | None);
        if call.arguments.trim().is_empty() && call.head.kind != ToolKind::Custom && !may_be_cut {
            call.arguments = "{}".into();
        }
        if state.respells() {
            prompt::restore_arguments(&mut call.arguments);
        }
        let is_unfinished = may_be_cut && !is_whole(&call);
        let candidate = Candidate::new(state, "native", call);
        let is_cut = is_unfinished || is_last && candidate.inspection.unreadable == Some(Reason::CutOff);
        let name =
            declared(&state.context, &candidate.call).map_or(&*candidate.call.head.name, extract::Tool::name);
        held.is_cut |= is_cut;
        let fault = match finish {
            _ if natives.is_too_large => "too_large",
            Some(Finish::Filtered | Finish::Aborted) => "broken_stream",
            _ if is_cut => "cut_off",
            _ if !state.context.asked.tool_choice.allows(name) => "not_allowed",
            _ => {
                held.candidates.push(candidate);
                continue;
            }
        };
        state.record.dropped.add(fault, 1);
    }
    held
}

/// The calls that were written as text, less those that a native one already says.
pub fn written(state: &mut State, extraction: &mut Extraction, natives: &Calls) -> Vec<Candidate> {
    let mut calls = std::mem::take(&mut extraction.calls);
    if !calls.is_empty() && !natives.is_empty() {
        remove_duplicates(&mut calls, natives, &mut state.record);
    }
    let candidate = |call: extract::Call| {
        let head = CallHead { id: call.id.unwrap_or_default(), name: call.name, ..CallHead::default() };
        Candidate::new(state, call.format, Call { head, arguments: call.arguments })
    };
    calls.into_iter().map(candidate).collect()
}

fn remove_duplicates(calls: &mut Vec<extract::Call>, natives: &Calls, record: &mut Record) {
    let natives: Vec<_> = natives
        .sent()
        .chain(natives.held())
        .map(|call| (&call.head.name, json::tree(&call.arguments)))
        .collect();
    let is_duplicate = |call: &mut extract::Call| {
        let arguments = json::tree(&call.arguments);
        arguments.is_some() && natives.iter().any(|native| *native.0 == call.name && native.1 == arguments)
    };
    record.dropped.add("duplicate", calls.extract_if(.., is_duplicate).count());
}
