//! What is asked of the web, and what comes back.

use super::address::Domains;

/// A search result with its snippet, or a page with its text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    pub url: String,
    pub title: String,
    pub text: String,
}

pub struct Query<'a> {
    pub text: &'a str,
    pub limit: usize,
    pub domains: &'a Domains,
}
