//! Counts the calls that the client gets, and warns of what is wrong with them.

use super::repeats;
use super::validate::CheckedCall;
use crate::conversation::Call;
use crate::extract::{Copies, Validity};
use crate::text::truncate;
use crate::turn::context::Context;
use crate::turn::report::{NATIVE, Report, Warning};
use crate::turn::round::Round;

/// Reports calls that are about to go out, and returns them in the form that the client declared.
pub fn deliver(round: Round, calls: Vec<CheckedCall>, report: &mut Report) -> Vec<Call> {
    report_sent(round, &calls, report);
    calls.into_iter().map(|checked| checked.into_client_form(round.context)).collect()
}

pub fn report_sent(round: Round, calls: &[CheckedCall], report: &mut Report) {
    let context = round.context;
    let mut copies = Copies::new(&round, &context.rules);
    for (position, checked) in calls.iter().enumerate() {
        let call = &checked.call;
        let name = truncate(logged_name(context, call), 64);
        report.add_call(checked.format, name);
        if context.settings.keeps_content {
            report.calls.push(checked.report());
        }
        if checked.format == NATIVE && copies.include_native(&call.header.name, &call.arguments) {
            report.note(Warning::CopiedCall);
        }
        if checked.validity == Validity::Unchecked || context.validator_of(call).skips_patterns() {
            report.note(Warning::UncheckedCall);
        }
        if !checked.is_valid() {
            report.note(Warning::InvalidCall);
            report.invalid_call.get_or_insert_with(|| format!("{name} {}", logged_fault(context, checked)));
        }
        if position < repeats::MAX_CHECKED && repeats::is_looping(context, call) {
            report.note(Warning::Loop);
            report.repeated_call.get_or_insert_with(|| name.into());
        }
    }
}

/// A name that no tool has is the model's own text.
fn logged_name<'a>(context: &Context, call: &'a Call) -> &'a str {
    if context.settings.keeps_content || context.tool_of(call).is_some() {
        &call.header.name
    } else {
        "(undeclared)"
    }
}

fn logged_fault(context: &Context, checked: &CheckedCall) -> String {
    let first = checked.validity.violations().first();
    let keyword = first.map_or("json", |violation| violation.keyword);
    match first.and_then(|violation| violation.parameter.as_ref()) {
        _ if context.settings.keeps_content => format!("({keyword}): {}", checked.faults()),
        Some(parameter) => format!("({keyword}): the argument {parameter:?}"),
        None => format!("({keyword})"),
    }
}
