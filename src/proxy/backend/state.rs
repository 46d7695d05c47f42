//! How a backend is doing. The status page, `doctor`, `launch` and the first log lines all say it in these words.

use super::models::{ListError, ModelInfo};
use crate::conversation::{Error, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Answering,
    Loading,
    RefusingKey,
    Failing,
    NotAModelServer,
    Silent,
    NotListening,
}

/// What asking a backend for its models has shown.
#[derive(Clone)]
pub struct Survey {
    pub state: State,
    pub models: Vec<ModelInfo>,
    /// What the state was judged by, in the proxy's own words.
    evidence: Option<String>,
    /// The table of the settings that describes this backend.
    section: &'static str,
    has_key: bool,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Answering => "answering",
            Self::Loading => "loading",
            Self::RefusingKey => "refusing_key",
            Self::Failing => "failing",
            Self::NotAModelServer => "not_a_model_server",
            Self::Silent => "silent",
            Self::NotListening => "not_listening",
        }
    }

    fn of_failure(error: &Error) -> Self {
        match error.kind {
            ErrorKind::Unavailable => Self::NotListening,
            _ if error.status == 504 => Self::Silent,
            _ => Self::NotAModelServer,
        }
    }
}

impl Survey {
    pub fn of(listed: Result<Vec<ModelInfo>, ListError>, section: &'static str, has_key: bool) -> Self {
        let (state, evidence) = match &listed {
            Ok(_) => (State::Answering, None),
            Err(ListError::Missing) => (State::NotAModelServer, Some("it has no list of models".into())),
            Err(ListError::Unreachable(error)) => {
                // The error's advice is given here in other words.
                let cause = error.message.split_once(" (").and_then(|(_, rest)| rest.rsplit_once(");"));
                (State::of_failure(error), cause.map(|(cause, _)| cause.into()))
            }
            Err(ListError::Refused { status, .. }) => {
                let state = match status.as_u16() {
                    401 | 403 => State::RefusingKey,
                    503 => State::Loading,
                    // A gateway says these of the server behind it.
                    502 => State::NotListening,
                    504 => State::Silent,
                    429 => State::Answering,
                    500 => State::Failing,
                    _ => State::NotAModelServer,
                };
                (state, Some(format!("status {}", status.as_u16())))
            }
        };
        Self { state, models: listed.unwrap_or_default(), evidence, section, has_key }
    }

    /// The same backend, where a turn has shown more than its list of models does.
    pub fn answering(self) -> Self {
        Self { state: State::Answering, evidence: None, ..self }
    }

    /// The same backend, where its latest turn has ended in this status. Some show their models to anyone.
    pub fn after_refusal(self, status: u16) -> Self {
        if self.state == State::Answering && self.has_key && matches!(status, 401 | 403) {
            Self {
                state: State::RefusingKey,
                evidence: Some(format!("status {status} on its latest turn")),
                ..self
            }
        } else {
            self
        }
    }

    /// Whether it may serve clients all the same: it lists no models, or they bring keys of their own.
    pub fn is_in_doubt(&self) -> bool {
        matches!(self.state, State::NotAModelServer | State::Failing)
            || self.state == State::RefusingKey && !self.has_key
    }

    pub fn names(&self) -> Vec<String> {
        self.models.iter().map(|model| model.name.clone()).collect()
    }

    /// What follows "The backend at …".
    pub fn predicate(&self) -> String {
        let words = match self.state {
            State::Answering => "is answering",
            State::Loading => "is still loading",
            State::RefusingKey if self.has_key => "refuses the proxy's key",
            State::RefusingKey => "asks for a key",
            State::Failing => "answers with an error",
            State::NotAModelServer => "is not a model server at this path",
            State::Silent => "is silent",
            State::NotListening => "is not listening",
        };
        self.evidence.as_ref().map_or(words.into(), |evidence| format!("{words} ({evidence})"))
    }

    /// What to do about it.
    pub fn advice(&self) -> Option<String> {
        let section = self.section;
        Some(match self.state {
            State::Answering => return None,
            State::Loading => "try again in a moment".into(),
            State::RefusingKey if self.has_key => format!("check {section}.api_key"),
            State::RefusingKey if section == "upstream" => {
                "set upstream.api_key, unless each client sends its own".into()
            }
            State::RefusingKey => format!("set {section}.api_key"),
            State::Failing => "check its log".into(),
            State::NotAModelServer => format!("check that {section}.url is the backend's base URL"),
            State::Silent => "it may be busy or stuck, so check its log".into(),
            State::NotListening => format!("check that it is running, and {section}.url"),
        })
    }

    /// The predicate and the advice, for a line of their own.
    pub fn sentence(&self) -> String {
        self.advice().map_or(self.predicate(), |advice| format!("{}; {advice}", self.predicate()))
    }
}
