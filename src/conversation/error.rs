//! A failure: whose it is, and whether asking again is safe.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub side: Side,
    pub kind: ErrorKind,
    /// The HTTP status, for a client that has been sent none yet.
    pub status: u16,
    pub message: String,
    #[serde(skip)]
    pub code: Option<Code>,
    /// Set if the message may quote a prompt, a reply or a key: what the log says in its place.
    pub own_words: Option<Box<str>>,
}

/// What a client's program can tell an error by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Code {
    /// The backend's own, such as `insufficient_quota`.
    Given(String),
    /// Agents shorten their history on this error, but only in the words of their own wire.
    Overflow(Overflow),
}

/// The sizes of a prompt and of the window that it did not fit, as far as they are known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overflow {
    pub tokens: Option<u64>,
    pub window: Option<u64>,
    /// How to get a larger window, if no shorter history would fit either.
    pub cure: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Side {
    Client,
    Backend,
    Proxy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The request never reached a model, and the same one may work later.
    Unavailable,
    /// The same request would be refused again.
    Refused,
    /// A model may have run, and may have been paid for.
    Broken,
}

impl Error {
    /// The client's request is at fault.
    pub fn client(status: u16, message: impl Into<String>) -> Self {
        Self {
            side: Side::Client,
            kind: ErrorKind::Refused,
            status,
            message: message.into(),
            code: None,
            own_words: None,
        }
    }

    /// The backend failed after it had taken the request.
    pub fn backend(status: u16, message: impl Into<String>) -> Self {
        Self {
            side: Side::Backend,
            kind: ErrorKind::Broken,
            status,
            message: message.into(),
            code: None,
            own_words: None,
        }
    }

    /// The proxy or its settings are at fault.
    pub fn proxy(status: u16, message: impl Into<String>) -> Self {
        Self {
            side: Side::Proxy,
            kind: ErrorKind::Refused,
            status,
            message: message.into(),
            code: None,
            own_words: None,
        }
    }

    /// The request names, in `field`, a stored response or item that cannot be had.
    pub fn lost_history(field: &str) -> Self {
        let message = format!(
            "nothing is stored under this `{field}` for this key, so send the whole history. It may have been deleted, \
             sent with `store: false`, unused for store.keep, pushed out of store.memory_bytes, or kept in memory \
             before a restart or on another replica, which store.url prevents"
        );
        let code = if field == "previous_response_id" { "previous_response_not_found" } else { "not_found" };
        Self { code: Some(Code::Given(code.into())), ..Self::client(400, message) }
    }

    pub fn logged_as(self, own_words: impl Into<Box<str>>) -> Self {
        Self { own_words: Some(own_words.into()), ..self }
    }

    /// The law of privacy: unless `log.content` is on, the log and the status page hold only the proxy's own words.
    pub fn for_log(&self, keeps_content: bool) -> String {
        match &self.own_words {
            Some(words) if !keeps_content => {
                format!("{words} (the client, or log.content, has the full message)")
            }
            _ => self.message.clone(),
        }
    }

    pub fn of_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    pub fn overflow(&self) -> Option<Overflow> {
        if let Some(Code::Overflow(overflow)) = self.code { Some(overflow) } else { None }
    }

    pub fn is_safe_to_retry(&self) -> bool {
        self.kind == ErrorKind::Unavailable
    }
}

impl Overflow {
    /// What follows the error's message where there is a [`cure`](Self::cure).
    pub fn advice(cure: &str) -> String {
        format!(" (a shorter history would not fit either; raise the context window: {cure})")
    }
}

impl Side {
    pub fn name(self) -> &'static str {
        match self {
            Self::Client => "client",
            Self::Backend => "backend",
            Self::Proxy => "proxy",
        }
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
