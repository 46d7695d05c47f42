//! The latest requests that were no turn. They show whether a client reaches the proxy, and where it goes wrong.

use std::collections::VecDeque;
use std::time::SystemTime;

use http::Method;
use parking_lot::Mutex;

use crate::text::truncate;

const MAX_KINDS: usize = 12;
const MAX_PATH: usize = 128;

/// The words of the routes that clients use. Any other part of a path may be a key.
const PATH_WORDS: [&str; 36] = [
    "",
    "v0",
    "v1",
    "v2",
    "v1beta",
    "v1alpha",
    "api",
    "openai",
    "anthropic",
    "ollama",
    "chat",
    "completion",
    "completions",
    "message",
    "messages",
    "response",
    "responses",
    "model",
    "models",
    "embed",
    "embeddings",
    "generate",
    "tags",
    "show",
    "ps",
    "pull",
    "version",
    "props",
    "health",
    "count_tokens",
    "input_tokens",
    "audio",
    "images",
    "files",
    "rerank",
    "tokenize",
];

#[derive(Clone)]
pub struct OtherRequest {
    pub route: String,
    pub status: u16,
    /// The proxy's own error. Without one, the status is the backend's.
    pub error: Option<String>,
    pub count: u64,
    pub last: SystemTime,
}

#[derive(Default)]
pub struct OtherRequests(Mutex<VecDeque<OtherRequest>>);

impl OtherRequests {
    pub fn add(&self, method: &Method, path: &str, keeps_content: bool, status: u16, error: Option<String>) {
        let shown = |word| if keeps_content || PATH_WORDS.contains(&word) { word } else { "…" };
        let path = Vec::from_iter(truncate(path, MAX_PATH).split('/').map(shown)).join("/");
        let route = format!("{} {path}", truncate(method.as_str(), 8));
        let kinds = &mut *self.0.lock();
        let same = kinds.iter().position(|kind| kind.route == route && kind.status == status);
        let count = same.and_then(|position| kinds.remove(position)).map_or(0, |kind| kind.count) + 1;
        kinds.push_front(OtherRequest { route, status, error, count, last: SystemTime::now() });
        kinds.truncate(MAX_KINDS);
    }

    /// Newest first.
    pub fn latest(&self) -> Vec<OtherRequest> {
        self.0.lock().iter().cloned().collect()
    }
}
