//! Each provider is a request to build and a reply to read. Sending and errors are [`Api`](super::api::Api)'s.

mod brave;
mod domains;
mod duckduckgo;
mod exa;
mod firecrawl;
mod parallel;
mod scavio;
mod searxng;
mod tavily;
mod xai;

use super::api::Provider;

/// In the order in which `auto` tries them.
pub static PROVIDERS: &[&Provider] = &[
    &tavily::PROVIDER,
    &exa::PROVIDER,
    &parallel::PROVIDER,
    &firecrawl::PROVIDER,
    &searxng::PROVIDER,
    &brave::PROVIDER,
    &scavio::PROVIDER,
    &duckduckgo::PROVIDER,
    &xai::PROVIDER,
];

/// The one that needs no set-up.
pub static FALLBACK: &Provider = &duckduckgo::PROVIDER;
