//! Why a search or a page failed: a sentence for the model, and a fix for the operator.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub cause: Cause,
    pub message: String,
    /// Set where the fault is the provider's or the settings', not the page's or the model's.
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    BadInput,
    RateLimit,
    Unavailable,
}

impl Error {
    pub(super) fn bad_input(message: impl Into<String>) -> Self {
        Self { cause: Cause::BadInput, message: message.into(), fix: None }
    }

    pub(super) fn page(why: impl std::fmt::Display) -> Self {
        Self { cause: Cause::Unavailable, message: format!("the page could not be read: {why}"), fix: None }
    }

    pub(super) fn provider(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: Cause::Unavailable, message: message.into(), fix: Some(fix.into()) }
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// The innermost cause of a failed request, which names no URL and so no query.
pub(super) fn root_cause(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "it timed out".into();
    }
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
