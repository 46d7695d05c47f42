//! A turn's report in plain sentences, each with the setting that bears on it.

use crate::extract::Reason;
use crate::proxy::telemetry::other_requests::OtherRequest;
use crate::turn::{Ending, Note, NoteKind, Outcome, Report, RetryReason, RoundReport};

pub struct Line {
    /// How the page shows it.
    pub kind: &'static str,
    /// The name in logs and metrics.
    pub name: &'static str,
    pub text: String,
    pub setting: Option<&'static str>,
}

impl Line {
    fn new(kind: &'static str, name: &'static str, text: impl Into<String>) -> Self {
        Self { kind, name, text: text.into() + ".", setting: None }
    }

    fn with_setting(self, setting: &'static str) -> Self {
        Self { setting: Some(setting), ..self }
    }

    fn of(note: Note, count: usize) -> Self {
        let kind = match note.kind() {
            NoteKind::RetryReason => "replay",
            NoteKind::Change => "change",
            NoteKind::Call => "call",
            NoteKind::Repair => "repair",
            NoteKind::Rejection => "rejection",
            NoteKind::Dropped => "dropped",
            NoteKind::FailedCheck | NoteKind::Warning | NoteKind::Ending => "warning",
            NoteKind::Advice => "advice",
        };
        // A piece of advice ends in its setting.
        let end = if note.kind() == NoteKind::Advice && note.setting().is_some() { "" } else { "." };
        Self { kind, name: note.label(), text: note.sentence(count) + end, setting: note.setting() }
    }
}

/// Whether a user should look at this turn.
pub fn is_flagged(report: &Report) -> bool {
    report.needs_attention()
        || report.has_unmade_call()
        || report.ending().is_some_and(|ending| ending != Ending::Unstated)
}

/// The turn in a few words.
pub fn headline(report: &Report) -> Line {
    let has = |test: fn(Note) -> bool| report.standing_notes().any(test);
    let (kind, text) = match (&report.outcome, report.ending()) {
        (Outcome::Calls, _) => ("good", &*format!("Called {}", report.tools.join(", "))),
        (Outcome::Cancelled, _) => ("info", "Cancelled"),
        (Outcome::Unreadable, _) => ("warning", "Passed unread"),
        (Outcome::BackendError(_), _) => ("error", "Backend error"),
        (Outcome::Failed(_), _) => ("error", "Failed"),
        (Outcome::Text, Some(Ending::Length)) => ("warning", "Cut off by a token limit"),
        (Outcome::Text, Some(Ending::Filtered)) => ("warning", "Stopped by a content filter"),
        (Outcome::Text, Some(Ending::Aborted)) => ("warning", "Given up by the backend"),
        _ if has(|note| matches!(note, Note::Rejection(reason) if reason != Reason::Draft)) => {
            ("warning", "A call stayed text")
        }
        _ if has(|note| note.kind() == NoteKind::Dropped && note.needs_attention()) => {
            ("warning", "A call was dropped")
        }
        (Outcome::Text, Some(Ending::Empty)) => ("warning", "Empty reply"),
        (Outcome::Text, _) => ("info", "Answered in words"),
    };
    Line { kind, name: report.outcome.name(), text: text.into(), setting: None }
}

pub fn other_request(request: &OtherRequest) -> String {
    match (&request.error, request.status) {
        (Some(error), _) => format!("The proxy refused it: {error}."),
        (None, 404 | 405) => {
            "The backend has no such route or model. If this was meant for a chat, check the client's base URL."
                .into()
        }
        (None, 401 | 403) => "The backend refused its key.".into(),
        (None, 400..) => "The backend answered with an error.".into(),
        (None, _) => "It was answered.".into(),
    }
}

/// What concerns the turn as a whole.
pub fn turn(report: &Report) -> Vec<Line> {
    let mut lines = Vec::from_iter(outcome(report));
    let is_refused = matches!(report.outcome, Outcome::BackendError(_) | Outcome::Failed(_));
    if is_refused && report.rounds.iter().any(|round| round.reason == Some(RetryReason::Refused)) {
        let text = "Simpler forms of the request were tried and did not help, so none of them is remembered";
        lines.push(Line::new("info", "no_fallback_helped", text));
    }
    if report.lacks_required_call {
        lines.push(Line::new("warning", "required", "The request requires a call, and the model made none"));
    }
    if let Some(call) = &report.invalid_call {
        lines.push(Line::new("warning", "invalid_call", format!("The invalid call is to {call}")));
    }
    if let Some(path) = report.missing_route {
        let text = format!("The backend does not serve {path}");
        lines.push(Line::new("error", "missing_route", text).with_setting("upstream.url"));
    }
    lines
}

fn outcome(report: &Report) -> Option<Line> {
    Some(match &report.outcome {
        Outcome::Cancelled => Line::new("warning", "cancelled", "The client left before the reply ended"),
        Outcome::Unreadable => {
            Line::new("warning", "unreadable", "The reply is not in this wire's form, and passed unread")
                .with_setting("upstream.url")
        }
        Outcome::BackendError(status @ (401 | 403)) => {
            let text = format!("The backend refused its key, and the client got its error {status}");
            Line::new("error", "backend_error", text).with_setting("upstream.api_key")
        }
        Outcome::BackendError(status) => {
            Line::new("error", "backend_error", format!("The client got the backend's error {status}"))
        }
        Outcome::Failed(error) => Line::new("error", "failed", format!("The turn failed: {}", error.message)),
        Outcome::Text if report.tools_offered == 0 => {
            Line::new("info", "no_tools", "The request declared no tools")
        }
        Outcome::Text if !report.has_lost_attempt() && report.ending().is_none() => Line::new(
            "info",
            "no_call",
            format!("The model answered in words; tools on offer: {}", report.tools_offered),
        ),
        Outcome::Text | Outcome::Calls => return None,
    })
}

/// What happened in one round.
pub fn round(round: &RoundReport, keeps_content: bool) -> Vec<Line> {
    let mut notes: Vec<_> = round.notes.iter().collect();
    notes.sort_by_key(|(note, _)| note.kind());
    let (changes, findings) =
        notes.split_at(notes.partition_point(|(note, _)| note.kind() <= NoteKind::Change));

    let mut lines = Vec::from_iter(round.reason.map(|reason| Line::of(reason.into(), 1)));
    if round.mode != "native" {
        lines.push(
            Line::new("change", "prompt_mode", "The tools were written into the prompt")
                .with_setting("tools.mode"),
        );
    }
    lines.extend(changes.iter().map(|(note, count)| Line::of(*note, *count)));
    if !round.left_out.is_empty() {
        let text = format!("The backend has no place for {}, left out", round.left_out.join(", "));
        lines.push(Line::new("change", "left_out", text).with_setting("upstream.api"));
    }
    if !round.overridden.is_empty() {
        lines.push(Line::new(
            "change",
            "overridden_fields",
            format!("They are {}", round.overridden.join(", ")),
        ));
    }
    if let Some(message) = &round.error {
        lines.push(Line::new("warning", "refusal", format!("An error: {}", message.trim_end_matches('.'))));
        if !keeps_content {
            let text =
                "The backend's own words may quote the prompt, so they are not kept. To see them here, set";
            lines.push(Line {
                kind: "advice",
                name: "hidden_error",
                text: text.into(),
                setting: Some("log.content = true"),
            });
        }
    }
    lines.extend(findings.iter().map(|(note, count)| Line::of(*note, *count)));
    lines
}
