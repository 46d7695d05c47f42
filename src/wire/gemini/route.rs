//! The model and the method, which this wire has in the path.

use std::borrow::Cow;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::wire::protocol::Target;

pub struct Route<'a> {
    pub model: Cow<'a, str>,
    pub method: Method,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Generate,
    Stream,
    CountTokens,
}

impl<'a> Route<'a> {
    pub fn of(path: &'a str) -> Option<Self> {
        // A model's name may hold colons and slashes.
        let rest = path.split_once("/models/")?.1;
        let (model, method) =
            rest.rsplit_once("%3A").filter(|(_, end)| !end.contains(':')).or(rest.rsplit_once(':'))?;
        let method = match method {
            "generateContent" => Method::Generate,
            "streamGenerateContent" => Method::Stream,
            "countTokens" => Method::CountTokens,
            _ => return None,
        };
        Some(Self { model: percent_decode_str(model).decode_utf8_lossy(), method })
    }
}

/// Without this a stream is one JSON list, sent an item at a time.
pub fn wants_events(target: Target) -> bool {
    target.query.is_some_and(|query| query.split('&').any(|pair| pair == "alt=sse"))
}

pub fn stream_target(model: &str) -> String {
    format!("/v1beta/models/{}:streamGenerateContent?alt=sse", utf8_percent_encode(model, NON_ALPHANUMERIC))
}
