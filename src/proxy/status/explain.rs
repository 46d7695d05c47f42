//! A turn's report in plain sentences, each with the setting that bears on it.

use crate::extract::Reason;
use crate::turn::{Note, NoteKind, Outcome, Report, RoundReport};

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
            NoteKind::FailedCheck | NoteKind::Warning => "warning",
        };
        Self { setting: note.setting(), ..Self::new(kind, note.label(), note.sentence(count)) }
    }
}

/// What concerns the turn as a whole.
pub fn turn(report: &Report) -> Vec<Line> {
    let mut lines = Vec::from_iter(outcome(report));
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
        Outcome::BackendError(status) => {
            Line::new("error", "backend_error", format!("The client got the backend's error {status}"))
        }
        Outcome::Failed(error) => Line::new("error", "failed", format!("The turn failed: {}", error.message)),
        Outcome::Text if report.tools_offered == 0 => {
            Line::new("info", "no_tools", "The request declared no tools")
        }
        Outcome::Text if !report.has_lost_attempt() => Line::new(
            "info",
            "no_call",
            format!("The model answered in words; tools on offer: {}", report.tools_offered),
        ),
        Outcome::Text | Outcome::Calls => return None,
    })
}

/// What happened in one round.
pub fn round(round: &RoundReport) -> Vec<Line> {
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
    if let Some(message) = &round.error {
        lines.push(Line::new("warning", "refusal", format!("An error: {}", message.trim_end_matches('.'))));
    }
    lines.extend(findings.iter().map(|(note, count)| match note {
        Note::Rejection(Reason::CutOff) if round.is_cut => Line::new(
            "rejection",
            note.label(),
            "A call stayed text: a token limit ended the reply inside it; raise the client's",
        ),
        _ => Line::of(*note, *count),
    }));
    lines
}
