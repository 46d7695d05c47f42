//! A turn's record in plain sentences, each with the setting that bears on it.

use crate::extract::{Reason, Repair};
use crate::turn::{Outcome, Record, Tally};

pub struct Note {
    pub kind: &'static str,
    /// The name in logs and metrics.
    pub name: &'static str,
    pub text: String,
    pub setting: Option<&'static str>,
}

/// A name, its sentence, and its setting if it has one.
type Table = &'static [(&'static str, &'static str, &'static str)];

#[rustfmt::skip]
const REPLAYS: Table = &[
    ("route", "The backend lacks the client's route, so it was asked on chat completions", "upstream.api"),
    ("refused", "The backend refused the request, so it was sent in a plainer shape", "tools.mode"),
    ("window", "The prompt did not fit, so it was sent again with a larger window", "upstream.max_context"),
    ("window_reset", "The raised window no longer loads, so the request was sent without it", "upstream.max_context"),
    ("parser", "The backend's parser failed on the reply, so the model was asked again", "tools.retries"),
    ("swallowed", "The reply was empty, so the model was asked again with the tools in its prompt", "tools.mode"),
    ("forced", "The request requires a call and none came, so the model was told to make one", "tools.mode"),
    ("retry", "The model was told what was wrong with its call, and asked again", "tools.retries"),
    ("web", "The model was given the results of its web search", "web.max_rounds"),
];

#[rustfmt::skip]
const CHANGES: Table = &[
    ("model", "The model's name was replaced", "upstream.model"),
    ("plain_functions", "Namespaced and custom tools were sent as plain functions", "tools.mode"),
    ("tools_hidden", "The tools were left out, since this backend ignores tool_choice none", "tools.mode"),
    ("billing_line", "Claude Code's billing line was left out, so that the prompt can be cached", "tools.mode"),
    ("reasoning_key", "Past reasoning was moved to the field that the backend reads", ""),
    ("reasoning_inline", "Past reasoning was put back into the text", "tools.reasoning"),
    ("max_tokens", "A limit on the reply was added, since the backend's default is tiny", "upstream.api"),
    ("cut_forbidden", "Ollama was told to refuse a long prompt, and not to cut it", "upstream.max_context"),
    ("window_raised", "Ollama was asked for a larger window", "upstream.max_context"),
    ("plain_messages", "The conversation was rewritten in its plainest form", "tools.mode"),
    ("alternating_roles", "Turns were added so that the user and the assistant alternate", "tools.mode"),
    ("plain_tools", "Hard schema keywords were moved into the descriptions", "tools.mode"),
    ("no_system_role", "The system text was moved into the first user turn", "tools.mode"),
];

#[rustfmt::skip]
const DROPS: Table = &[
    ("duplicate", "A call that repeats another was dropped", ""),
    ("invented_result", "The model went on to invent its tool's result, which was dropped", ""),
    ("parallel_off", "A call after the first was dropped, since the request forbids parallel calls", ""),
    ("web_not_run", "A web search was not run", "web.max_rounds"),
    ("replaced", "This round's reply took the place of the earlier attempt", "tools.retries"),
    ("not_allowed", "A call that tool_choice rules out was dropped", ""),
    ("malformed", "A call with no name or with broken arguments was dropped", "tools.retries"),
    ("cut_off", "A call that the reply ends inside was dropped; the client's token limit may be too low", ""),
    ("too_large", "A call that is too large to hold was dropped", "limits.held_bytes"),
    ("broken_stream", "A call was dropped, since its reply broke off", ""),
];

#[rustfmt::skip]
const WARNINGS: Table = &[
    ("invalid_call", "The client got a call that its tool cannot take", "tools.retries"),
    ("copied_call", "The backend's call also stands in a tool result or a document, so it may be a quotation", ""),
    ("unchecked_call", "A call was not checked, since its tool's schema does not compile or is too costly", ""),
    ("loop", "The model keeps making the same call, with the same result", ""),
    ("overflow", "The prompt is larger than the window, so the client was told to shorten it", "upstream.max_context"),
    ("window_not_loaded", "The backend could not load the model with a larger window", "upstream.max_context"),
    ("call_from_error", "The backend's parser failed, and the call was read from its error", ""),
    ("call_missing", "The reply ends as a call and has none; the backend's parser may have dropped it", "tools.mode"),
];

impl Note {
    fn new(kind: &'static str, name: &'static str, text: String, setting: &'static str) -> Self {
        Self { kind, name, text: text + ".", setting: Some(setting).filter(|setting| !setting.is_empty()) }
    }

    fn of(kind: &'static str, table: Table, name: &'static str) -> Self {
        let (_, text, setting) = table.iter().find(|row| row.0 == name).copied().unwrap_or((name, name, ""));
        Self::new(kind, name, text.into(), setting)
    }
}

/// What concerns the turn as a whole.
pub fn turn(record: &Record) -> Vec<Note> {
    let mut notes = Vec::new();
    let mut add = |kind, name, text: String, setting| notes.push(Note::new(kind, name, text, setting));
    match &record.outcome {
        Outcome::Cancelled => {
            add("warning", "cancelled", "The client left before the reply ended".into(), "")
        }
        Outcome::Unreadable => add(
            "warning",
            "unreadable",
            "The reply is not in this wire's form, and passed unread".into(),
            "upstream.url",
        ),
        Outcome::BackendError(status) => {
            add("error", "backend_error", format!("The client got the backend's error {status}"), "")
        }
        Outcome::Failed(error) => add("error", "failed", format!("The turn failed: {}", error.message), ""),
        Outcome::Text if record.tools_offered == 0 => {
            add("info", "no_tools", "The request declared no tools".into(), "")
        }
        Outcome::Text if record.rejections.0.is_empty() && record.dropped.0.is_empty() => {
            add(
                "info",
                "no_call",
                format!("The model answered in words; tools on offer: {}", record.tools_offered),
                "",
            );
        }
        Outcome::Text | Outcome::Calls => {}
    }
    if record.lacks_required_call {
        add("warning", "required", "The request requires a call, and the model made none".into(), "");
    }
    if let Some(call) = &record.invalid_call {
        add("warning", "invalid_call", format!("The invalid call is to {call}"), "");
    }
    if let Some(path) = record.missing_route {
        add("error", "missing_route", format!("The backend does not serve {path}"), "upstream.url");
    }
    notes
}

/// What happened in the round at `position`.
pub fn round(record: &Record, position: usize) -> Vec<Note> {
    let (round, counts) = (&record.rounds[position], record.counts_of_round(position));
    let names = |tally: &Tally| tally.0.iter().map(|(name, _)| *name).collect::<Vec<_>>();
    let mut notes = Vec::from_iter(round.reason.map(|reason| Note::of("replay", REPLAYS, reason)));
    if round.mode != "native" {
        notes.push(Note::new(
            "change",
            "prompt_mode",
            "The tools were written into the prompt".into(),
            "tools.mode",
        ));
    }
    notes.extend(names(&round.changes).into_iter().map(|name| Note::of("change", CHANGES, name)));
    if !round.left_out.is_empty() {
        let text = format!("The backend has no place for {}, left out", round.left_out.join(", "));
        notes.push(Note::new("change", "left_out", text, "upstream.api"));
    }
    if let Some(words) = &round.refusal {
        notes.push(Note::new("warning", "refusal", format!("An error: {}", words.trim_end_matches('.')), ""));
    }
    for (format, count) in counts.calls.0 {
        let text = match format {
            "native" => format!("Calls that the backend parsed: {count}"),
            _ => format!("Calls read from text in the {format} format: {count}"),
        };
        notes.push(Note::new("call", format, text, ""));
    }
    notes.extend(names(&counts.repairs).into_iter().map(mend));
    for keyword in names(&counts.failed_checks) {
        let text = match keyword {
            "name" => "A call names a tool that was not declared".into(),
            _ => format!("A call breaks the rule \"{keyword}\" of its tool's schema"),
        };
        notes.push(Note::new("warning", keyword, text, "tools.retries"));
    }
    notes.extend(names(&counts.rejections).into_iter().map(|name| rejection(name, round.is_cut)));
    notes.extend(names(&counts.dropped).into_iter().map(|name| Note::of("dropped", DROPS, name)));
    notes.extend(names(&counts.warnings).into_iter().map(|name| Note::of("warning", WARNINGS, name)));
    notes
}

fn mend(name: &'static str) -> Note {
    match Repair::ALL.iter().find(|repair| repair.name() == name) {
        Some(repair) => Note::new("mend", name, format!("Mended: {repair}"), ""),
        None => Note::of("mend", &[], name),
    }
}

fn rejection(name: &'static str, is_cut: bool) -> Note {
    let reason =
        Reason::ALL.iter().copied().find(|reason| reason.name() == name).unwrap_or(Reason::Malformed);
    let setting = match reason {
        Reason::NotAllowed | Reason::Quoted | Reason::TextFollows => "tools.untagged",
        Reason::Undeclared => "tools.unknown_names",
        Reason::TooLarge => "limits.held_bytes",
        Reason::CutOff if is_cut => "",
        _ if reason.is_unreadable() => "tools.retries",
        _ => "",
    };
    let why = match reason {
        Reason::TextFollows => "it is bare or in a code fence, and more text follows it".into(),
        Reason::CutOff if is_cut => "a token limit ended the reply inside it; raise the client's".into(),
        _ => reason.to_string(),
    };
    Note::new("rejection", name, format!("A call stayed text: {why}"), setting)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_that_the_manual_lists_has_a_sentence() {
        let manual = include_str!("../../../docs/configuration.md");
        for (field, table) in
            [("replays", REPLAYS), ("changes", CHANGES), ("dropped", DROPS), ("warnings", WARNINGS)]
        {
            let row = manual.lines().find(|row| row.starts_with(&format!("| `{field}` |"))).unwrap();
            for name in row.split('`').skip(3).step_by(2) {
                assert!(table.iter().any(|row| row.0 == name), "{name}");
            }
        }
    }
}
