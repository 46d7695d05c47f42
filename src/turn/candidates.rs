//! The calls of one round, native or written as text, mended and checked.

use super::hold;
use super::inspect::{Inspection, UNDECLARED, declared, inspect, is_whole, validity_as_it_is};
use super::loops;
use super::natives::Calls;
use super::state::State;
use crate::conversation::{Call, CallHeader, Finish, ToolKind};
use crate::extract::{self, Copies, Extraction, Reason, Validity};
use crate::json;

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
    fn new(state: &mut State, format: &'static str, mut call: Call, known: Option<Validity>) -> Self {
        let inspection = inspect(&state.context, &mut call, known);
        inspection.repairs.to_vec().iter().for_each(|repair| state.record.repairs.add(repair.name(), 1));
        inspection
            .validity
            .violations()
            .iter()
            .for_each(|one| state.record.failed_checks.add(one.keyword, 1));
        Self { format, call, inspection }
    }

    pub fn is_undeclared(&self) -> bool {
        self.inspection.validity.violations().iter().any(|violation| violation.keyword == UNDECLARED)
    }

    /// What is wrong with it, if anything.
    pub fn faults(&self) -> String {
        let unreadable = self.inspection.unreadable.map(|_| "the arguments are not a JSON object");
        let violations = self.inspection.validity.violations().iter().map(|violation| &*violation.message);
        unreadable.into_iter().chain(violations).collect::<Vec<_>>().join("; ")
    }

    /// Broken arguments can go to the client, whose own error can correct the model, if its wire has room for them.
    pub fn can_be_delivered(&self, state: &State) -> bool {
        let context = &state.context;
        let has_form = declared(context, &self.call).is_some_and(|tool| context.forms.has(tool.name()));
        let takes_broken = context.wire.takes_any_arguments() && !hold::awaits_verdict(state) && !has_form;
        !self.call.header.name.is_empty() && (self.inspection.unreadable.is_none() || takes_broken)
    }

    /// Counts the call, warns of what is wrong with it, and puts it into the form that the client declared.
    pub fn deliver(mut self, state: &mut State) -> Call {
        state.record.count_call(self.format, logged_name(&state.context, &self.call));
        state.record.has_client_calls = true;
        self.warn(state);
        if let Some(tool) = declared(&state.context, &self.call) {
            state.context.forms.apply(tool.name(), &mut self.call);
        }
        self.call
    }

    fn warn(&self, state: &mut State) {
        if self.format == "native" {
            let history = super::choice::History { state };
            let is_copy = Copies::new(&history, &state.context.rules)
                .include_native(&self.call.header.name, &self.call.arguments);
            state.record.warnings.add("copied_call", is_copy.into());
        }
        let (record, name) = (&mut state.record, logged_name(&state.context, &self.call));
        let name = &name[..name.floor_char_boundary(64)];
        record.warnings.add("unchecked_call", (self.inspection.validity == Validity::Unchecked).into());
        if !self.inspection.is_valid() {
            let first = self.inspection.validity.violations().first();
            let keyword = first.map_or("json", |violation| violation.keyword);
            let detail = match first.and_then(|violation| violation.parameter.as_ref()) {
                _ if state.context.policy.keeps_content => format!(": {}", self.faults()),
                Some(parameter) => format!(": the argument {parameter:?}"),
                None => String::new(),
            };
            record.warnings.add("invalid_call", 1);
            record.invalid_call.get_or_insert_with(|| format!("{name} ({keyword}){detail}"));
        }
        let is_among_first =
            record.calls.0.iter().map(|(_, count)| count).sum::<usize>() <= loops::MAX_CHECKED;
        if is_among_first && record.repeated_call.is_none() && loops::repeats(&state.context, &self.call) {
            record.warnings.add("loop", 1);
            record.repeated_call = Some(name.into());
        }
    }
}

/// A name that no tool has is the model's own text.
fn logged_name<'a>(context: &super::context::Context, call: &'a Call) -> &'a str {
    if context.policy.keeps_content || declared(context, call).is_some() {
        &call.header.name
    } else {
        "(undeclared)"
    }
}

/// Counts the native calls that the client has already, which can only be warned of. Says whether the
/// last is cut, or any is otherwise unreadable.
pub fn review_sent(state: &mut State, natives: &Calls) -> Option<Reason> {
    let mut unreadable = None;
    for call in natives.sent().skip(natives.judged) {
        state.record.count_call("native", logged_name(&state.context, call));
        if natives.is_abridged {
            continue;
        }
        let mut inspection = inspect(&state.context, &mut call.clone(), None);
        if !is_whole(call) {
            inspection.unreadable = inspection.unreadable.or(Some(Reason::Malformed));
        } else if !inspection.validity.is_invalid() && !inspection.repairs.is_empty() {
            inspection.validity = validity_as_it_is(&state.context, call);
        }
        inspection
            .validity
            .violations()
            .iter()
            .for_each(|one| state.record.failed_checks.add(one.keyword, 1));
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
        if call.arguments.trim().is_empty() && call.header.kind != ToolKind::Custom && !may_be_cut {
            call.arguments = "{}".into();
        }
        state.escaped.unescape_arguments(&mut call.arguments);
        let is_unfinished = may_be_cut && !is_whole(&call);
        let candidate = Candidate::new(state, "native", call, None);
        let is_cut = is_unfinished || is_last && candidate.inspection.unreadable == Some(Reason::CutOff);
        let name = declared(&state.context, &candidate.call)
            .map_or(&*candidate.call.header.name, extract::Tool::name);
        held.is_cut |= is_cut;
        let fault = match finish {
            _ if natives.is_too_large => "too_large",
            Some(Finish::Filtered | Finish::Aborted) => "broken_stream",
            _ if is_cut => "cut_off",
            _ if !state.context.asked.tool_choice.allows(name) => "not_allowed",
            _ if is_repeated(&candidate.call, natives, &held.candidates) => "duplicate",
            _ => {
                held.candidates.push(candidate);
                continue;
            }
        };
        state.record.dropped.add(fault, 1);
    }
    held
}

/// Whether the backend has given this call before, under the same id.
fn is_repeated(call: &Call, natives: &Calls, held: &[Candidate]) -> bool {
    let mut earlier = natives.sent().chain(held.iter().map(|candidate| &candidate.call));
    !call.header.id.is_empty()
        && earlier.any(|other| other.header.id == call.header.id && are_equal(call, other))
}

fn are_equal(one: &Call, other: &Call) -> bool {
    one.header.name == other.header.name && json::are_equal(&one.arguments, &other.arguments)
}

/// The calls that were written as text, less those that a native one already says.
pub fn written(
    state: &mut State,
    extraction: &mut Extraction,
    natives: &Calls,
    held: &[Candidate],
) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    for call in std::mem::take(&mut extraction.calls) {
        let header = CallHeader { id: call.id.unwrap_or_default(), name: call.name, ..CallHeader::default() };
        let candidate = Candidate::new(
            state,
            call.format,
            Call { header, arguments: call.arguments },
            Some(call.validity),
        );
        let mut natives = natives.sent().chain(held.iter().map(|native| &native.call));
        if natives.any(|native| are_equal(native, &candidate.call)) {
            state.record.dropped.add("duplicate", 1);
        } else {
            candidates.push(candidate);
        }
    }
    candidates
}
