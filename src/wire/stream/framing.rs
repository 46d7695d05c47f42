//! Cuts a byte stream into server-sent events or lines, each with all of its original bytes.
//!
//! This file uses nothing else of the crate, so that the fuzz targets can include it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// Server-sent events: a frame ends at a blank line.
    Events,
    /// Newline-delimited JSON.
    Lines,
}

impl Framing {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Events => "text/event-stream",
            Self::Lines => "application/x-ndjson",
        }
    }

    /// Whether an answer is a stream. A backend may ignore `stream`, or mislabel its lines as JSON.
    pub fn is_stream(self, content_type: &str, has_length: bool, was_asked_for: bool) -> bool {
        let is_whole = (self == Self::Events || has_length) && content_type.starts_with("application/json");
        content_type.starts_with(self.content_type()) || was_asked_for && !is_whole
    }

    /// What a frame carries, which is nothing for a comment. `joined` is room for several lines.
    pub fn data<'a>(self, frame: &'a str, joined: &'a mut String) -> &'a str {
        let frame = frame.trim_start_matches('\u{feff}');
        // Gemini's streams end with a bare error.
        if self == Self::Lines || frame.starts_with(r#"{"error""#) {
            return frame.trim_ascii();
        }
        let field = |name| frame.lines().filter_map(move |line: &'a str| line.strip_prefix(name));
        let mut lines = field("data:");
        match (lines.next(), lines.next()) {
            (Some(only), None) => return only.trim_ascii(),
            (Some(_), Some(_)) => *joined = field("data:").collect::<Vec<_>>().join(" "),
            // Older llama.cpp builds report errors in a field of their own.
            _ => {
                *joined =
                    field("error:").next().map(|error| format!(r#"{{"error":{error}}}"#)).unwrap_or_default()
            }
        }
        joined.trim_ascii()
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct TooLarge;

pub struct Framer {
    framing: Framing,
    limit: usize,
    /// The start of a frame whose end has not come.
    partial: Vec<u8>,
    line_is_blank: bool,
}

impl Framer {
    pub fn new(framing: Framing, limit: usize) -> Self {
        Self { framing, limit, partial: Vec::new(), line_is_blank: true }
    }

    /// Calls `each` with every frame that `bytes` completes. Only a split frame is copied.
    pub fn feed(&mut self, mut bytes: &[u8], mut each: impl FnMut(&[u8])) -> Result<(), TooLarge> {
        while !bytes.is_empty() {
            let end = self.end_in(bytes);
            let (head, rest) = bytes.split_at(end.unwrap_or(bytes.len()));
            if self.partial.len() + head.len() > self.limit {
                return Err(TooLarge);
            }
            if end.is_some() && self.partial.is_empty() {
                each(head);
            } else {
                self.partial.extend_from_slice(head);
                if end.is_some() {
                    each(&self.rest());
                }
            }
            bytes = rest;
        }
        Ok(())
    }

    pub fn held_bytes(&self) -> usize {
        self.partial.len()
    }

    /// Takes the frame that the stream ended inside.
    pub fn rest(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.partial)
    }

    fn end_in(&mut self, bytes: &[u8]) -> Option<usize> {
        let is_blank = |line: &[u8]| line.iter().all(|byte| *byte == b'\r');
        let mut start = 0;
        while let Some(length) = memchr::memchr(b'\n', &bytes[start..]) {
            let was_blank =
                std::mem::replace(&mut self.line_is_blank, true) && is_blank(&bytes[start..][..length]);
            start += length + 1;
            if was_blank || self.framing == Framing::Lines {
                return Some(start);
            }
            if bytes.get(start) == Some(&b'\n') {
                return Some(start + 1);
            }
        }
        self.line_is_blank &= is_blank(&bytes[start..]);
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frames(framing: Framing, stream: &str, size: usize) -> Vec<String> {
        let (mut framer, mut frames) = (Framer::new(framing, 64), Vec::new());
        for piece in stream.as_bytes().chunks(size) {
            framer.feed(piece, |frame| frames.push(frame.to_vec())).unwrap();
        }
        frames.into_iter().chain([framer.rest()]).map(|frame| String::from_utf8(frame).unwrap()).collect()
    }

    #[test]
    fn frames_are_the_same_however_the_stream_is_cut() {
        let events = [": hi\n\n", "event: a\r\ndata: é\r\n\r\n", "\n", "data: 1\ndata: 2\n\n", "data: cut\n"];
        let lines = ["{}\r\n", "\n", "{\"é\":1}\n", "{\"cut"];
        for size in 1..40 {
            assert_eq!(frames(Framing::Events, &events.concat(), size), events);
            assert_eq!(frames(Framing::Lines, &lines.concat(), size), lines);
        }
    }

    #[test]
    fn a_frame_over_the_limit_is_refused_before_it_ends() {
        assert_eq!(Framer::new(Framing::Events, 8).feed(b"data: 123", |_| {}), Err(TooLarge));
    }

    #[test]
    fn data_is_found_among_other_fields() {
        let data = |frame| Framing::Events.data(frame, &mut String::new()).to_owned();
        assert_eq!(data(": hi\r\nid: 1\r\ndata:{}\r\n\r\n"), "{}");
        assert_eq!(data("data: [1,\ndata:2]\n\n"), "[1, 2]");
        assert_eq!(data("error: {}\n\n"), r#"{"error": {}}"#);
        assert_eq!(data(": ping\n\n"), "");
    }
}
