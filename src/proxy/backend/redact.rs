//! Cuts the proxy's credentials from a backend's headers and errors, as the reply streams. A model can know a key
//! only from its client, so what it writes is left alone.
//!
//! Only a tail that could begin a key is held back. No key holds a newline, so a whole event never waits.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::body::Body;
use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use hyper::body::Frame;
use hyper::ext::ReasonPhrase;

use crate::conversation::Error;
use crate::proxy::headers;
use crate::secret::{Match, Redactor};

/// Asks only for what we can unpack. That includes gzip, without which llama-server refuses its web page.
pub fn limit_encodings(headers: &mut HeaderMap) {
    let takes_gzip = |value: &HeaderValue| value.to_str().is_ok_and(|value| value.contains("gzip"));
    let encoding = if headers.get_all(ACCEPT_ENCODING).iter().any(takes_gzip) { "gzip" } else { "identity" };
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static(encoding));
}

/// The reply without any key. One that is still compressed cannot be checked, so it is refused.
pub fn response(response: Response<Body>, redactor: &Arc<Redactor>) -> Result<Response<Body>, Error> {
    let (mut parts, source) = response.into_parts();
    let is_error = !parts.status.is_success();
    if headers::is_compressed(&parts.headers) {
        let message = format!(
            "the backend answered {} in a {CONTENT_ENCODING} that was not asked for, and that may hide its key",
            parts.status
        );
        let status = if parts.status.as_u16() >= 400 { parts.status } else { StatusCode::BAD_GATEWAY };
        return Err(Error::backend(status.as_u16(), message));
    }
    parts.extensions.remove::<ReasonPhrase>();
    for (name, value) in &mut parts.headers {
        let redacted = redactor.redact(value.as_bytes());
        if redacted != value.as_bytes() && name != CONTENT_TYPE && name != CONTENT_LENGTH {
            *value = HeaderValue::from_bytes(&redacted).unwrap_or(HeaderValue::from_static(""));
        }
    }
    // A download keeps its length, which progress bars and ranges need. An error can do without.
    if is_error {
        parts.headers.remove(CONTENT_LENGTH);
    }
    let filter = Filter::new(redactor.clone(), is_error, parts.headers.contains_key(CONTENT_LENGTH));
    Ok(Response::from_parts(parts, Body::new(Redacted { source, filter, ended: false })))
}

struct Redacted {
    source: Body,
    filter: Filter,
    ended: bool,
}

impl hyper::body::Body for Redacted {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let this = self.get_mut();
        while !this.ended {
            let frame = ready!(Pin::new(&mut this.source).poll_frame(context)).transpose()?;
            this.ended = frame.is_none();
            // Trailers are dropped.
            let data = frame.and_then(|frame| frame.into_data().ok()).unwrap_or_default();
            let out = this.filter.push(data, this.ended);
            if !out.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(out))));
            }
        }
        Poll::Ready(None)
    }
}

struct Filter {
    redactor: Arc<Redactor>,
    keeps_length: bool,
    /// Set unless the whole reply is an error.
    errors: Option<ErrorTracker>,
    held: Vec<u8>,
}

impl Filter {
    fn new(redactor: Arc<Redactor>, is_error: bool, keeps_length: bool) -> Self {
        let errors = (!is_error).then(ErrorTracker::default);
        Self { redactor, keeps_length, errors, held: Vec::new() }
    }

    /// What can be passed on now. A piece with no key in it is not copied.
    fn push(&mut self, piece: Bytes, ended: bool) -> Bytes {
        let input = if self.held.is_empty() { piece } else { [&*self.held, &piece].concat().into() };
        let (mut out, mut copied, mut at) = (Vec::new(), 0, 0);
        while at < input.len() {
            let in_error = self.errors.as_ref().is_none_or(ErrorTracker::in_error);
            let found = if in_error { self.redactor.match_start(&input[at..], ended) } else { Match::None };
            let length = match found {
                Match::Partial => break,
                Match::None => 1,
                Match::Whole(length) => {
                    out.extend_from_slice(&input[copied..at]);
                    Redactor::write_mask(&mut out, if self.keeps_length { length } else { 0 });
                    copied = at + length;
                    length
                }
            };
            if let Some(errors) = &mut self.errors {
                input[at..at + length].iter().for_each(|&byte| errors.read(byte));
            }
            at += length;
        }
        self.held = input[at..].to_vec();
        if copied == 0 {
            return input.slice(..at);
        }
        out.extend_from_slice(&input[copied..at]);
        out.into()
    }
}

/// Follows JSON, JSON lines or server-sent events just far enough to tell an error from the model's output.
#[derive(Default)]
struct ErrorTracker {
    /// The objects and lists that are open.
    objects: usize,
    lists: usize,
    in_string: bool,
    is_escaped: bool,
    /// The start of the last string, which before a colon is a member's name.
    name: Vec<u8>,
    /// The start of this line.
    line: Vec<u8>,
    /// How deep the member is whose value is an error, while that value lasts.
    error_depth: Option<usize>,
    /// That member is an error only as a string, since Ollama's `message` object is the reply.
    needs_string: bool,
    in_error_event: bool,
}

impl ErrorTracker {
    /// More than any name or line start that is looked for.
    const PREFIX: usize = 16;

    fn in_error(&self) -> bool {
        self.in_error_event || self.error_depth.is_some()
    }

    fn read(&mut self, byte: u8) {
        match byte {
            b'\r' => return,
            // An event ends, and so does any confusion that it caused.
            b'\n' if self.line.is_empty() => *self = Self::default(),
            b'\n' => {
                self.line.clear();
                self.in_string = false;
            }
            _ if self.line.len() < Self::PREFIX => {
                self.line.push(byte);
                self.in_error_event |= matches!(&*self.line, b"error:" | b"event:error" | b"event: error");
            }
            _ => {}
        }
        if self.in_string { self.read_string(byte) } else { self.read_structure(byte) }
    }

    fn read_string(&mut self, byte: u8) {
        self.in_string = self.is_escaped || byte != b'"';
        self.is_escaped = !self.is_escaped && byte == b'\\';
        if self.in_string && self.name.len() < Self::PREFIX {
            self.name.push(byte);
        }
    }

    fn read_structure(&mut self, byte: u8) {
        let depth = self.objects + self.lists;
        let ends_value = matches!(byte, b',' | b'}') || self.needs_string && matches!(byte, b'{' | b'[');
        if ends_value && self.error_depth == Some(depth) {
            self.error_depth = None;
        }
        match byte {
            b'"' => {
                self.in_string = true;
                self.name.clear();
            }
            b'{' => self.objects += 1,
            b'}' => self.objects = self.objects.saturating_sub(1),
            b'[' => self.lists += 1,
            b']' => self.lists = self.lists.saturating_sub(1),
            b':' if self.error_depth.is_none() => {
                // A response or a choice may hold an error. A call's arguments are deeper on every wire.
                let member = (&*self.name, self.objects);
                if matches!(member, (b"error", 1 | 2) | (b"errors" | b"detail" | b"message", 1)) {
                    self.error_depth = Some(depth);
                    self.needs_string = self.name == b"message";
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secret::Secret;

    fn filter(key: &str) -> Filter {
        Filter::new(Redactor::new([&Secret::new(key).unwrap()]).into(), false, false)
    }

    #[test]
    fn a_key_is_cut_only_from_errors_wherever_the_pieces_end() {
        // The key is to be cut at CUT, and kept at KEPT.
        for body in [
            r#"{"error": {"code": [1, 2], "message": "a \"}, CUT"}, "model": "KEPT"}"#,
            "{\n  \"detail\": [{\"msg\": \"CUT\"}],\n  \"id\": \"KEPT\"\n}",
            r#"{"message": "CUT", "type": "error"}"#,
            r#"data: {"response": {"error": {"message": "CUT"}, "output": ["KEPT"]}}"#,
            r#"{"error": null, "choices": [{"error": "CUT", "text": "{\"error\": \"KEPT\"} ses"}]}"#,
            r#"{"message": {"content": "KEPT", "tool_calls": [{"arguments": {"error": "KEPT"}}]}}"#,
            r#"{"content": [{"input": {"error": "KEPT", "message": "KEPT"}}]}"#,
            "data: {{{\"\n\ndata: {\"error\": \"CUT\"}\n\n",
            "event: error\r\ndata: CUT\r\n\r\ndata: KEPT\n\nerror: CUT\n\nKEPT ses",
        ] {
            let body = body.replace("KEPT", "sesame");
            let input = body.replace("CUT", r"ses\u0061me");
            for size in 1..=input.len() {
                let (mut filter, mut out) = (filter("sesame"), Vec::new());
                for piece in input.as_bytes().chunks(size) {
                    out.extend(filter.push(Bytes::copy_from_slice(piece), false));
                }
                out.extend(filter.push(Bytes::new(), true));
                assert_eq!(String::from_utf8(out).unwrap(), body.replace("CUT", "[key]"), "{size}");
            }
        }
    }

    #[test]
    fn only_what_could_begin_a_key_waits() {
        let mut filter = Filter { errors: None, ..filter("sk-4f9a1c07be52d368") };
        assert_eq!(filter.push("data: sk-4f \\ % &\n\n".into(), false), "data: sk-4f \\ % &\n\n");
        assert_eq!(filter.push("a sk-4f".into(), false), "a ");
        assert_eq!(filter.push("!".into(), false), "sk-4f!");
        filter.push(vec![b'\\'; 10_000].into(), false);
        assert!(filter.held.len() < 16);
    }
}
