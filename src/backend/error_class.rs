//! The kinds of error that a backend gives.

use super::fallback::Fallback;
use crate::conversation::Overflow;

/// What a backend's error means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    MissingRoute,
    /// It refuses something that this fallback takes away.
    Needs(Fallback),
    /// It may be the schema that the reply was to fit that it does not take.
    ReplySchema,
    /// Its parser could not read what the model wrote.
    Parser,
    Overflow(Overflow),
    /// It could not load the model.
    ModelLoadFailed,
    /// It has nothing to do with the request's shape, so no other shape is tried.
    Final,
    Other,
}

impl ErrorClass {
    /// The class of error, for a log that must not quote the backend.
    pub fn description(self) -> &'static str {
        match self {
            Self::MissingRoute => "it lacks the route",
            Self::Needs(Fallback::SimpleMessages | Fallback::Alternating) => {
                "it does not take this sequence of messages"
            }
            Self::Needs(Fallback::SimpleTools) => "it does not take these tool schemas",
            Self::Needs(Fallback::NoImages) => "the model does not take images",
            Self::Needs(Fallback::Prompt) => "it does not take tools",
            Self::Needs(Fallback::NoSystem) => "it does not take a system message",
            Self::ReplySchema => "it does not take a schema",
            Self::Parser => "its parser could not read the model's reply",
            Self::Overflow(_) => "the prompt does not fit the context window",
            Self::ModelLoadFailed => "it could not load the model",
            Self::Final => "an error that no other form of the request would cure",
            Self::Other => "an error that the proxy does not recognise",
        }
    }
}
