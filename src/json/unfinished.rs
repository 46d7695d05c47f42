//! Follows JSON that arrives in pieces, without keeping it.

/// What is still open at the end of the pieces so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unfinished {
    depth: usize,
    /// One bit for each of the innermost brackets, set for a square one.
    brackets: u128,
    has_begun: bool,
    in_string: bool,
    escape: Escape,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Escape {
    #[default]
    None,
    Backslash,
    /// A `\u` that lacks this many digits.
    Digits(usize),
}

impl Unfinished {
    pub fn push(&mut self, piece: &str) {
        for byte in piece.bytes() {
            match (self.escape, byte) {
                (Escape::Backslash, b'u') => self.escape = Escape::Digits(4),
                (Escape::Digits(left @ 2..), digit) if digit.is_ascii_hexdigit() => {
                    self.escape = Escape::Digits(left - 1)
                }
                (Escape::Backslash, _) => self.escape = Escape::None,
                _ => {
                    self.escape = Escape::None;
                    self.push_unescaped(byte);
                }
            }
        }
    }

    fn push_unescaped(&mut self, byte: u8) {
        match byte {
            b'"' => self.in_string = !self.in_string,
            b'\\' if self.in_string => self.escape = Escape::Backslash,
            _ if self.in_string => {}
            b'{' | b'[' => {
                self.brackets = self.brackets << 1 | u128::from(byte == b'[');
                self.depth += 1;
                self.has_begun = true;
            }
            b'}' | b']' => {
                self.brackets >>= 1;
                self.depth = self.depth.saturating_sub(1);
            }
            _ => {}
        }
    }

    /// Whether a container has begun, and every bracket and string has been closed.
    pub fn is_closed(&self) -> bool {
        self.has_begun && self.depth == 0 && !self.in_string
    }

    /// An ending after which no client can complete the text to valid JSON by closing what is open: a bracket of the
    /// wrong kind, and then a new string.
    pub fn spoiler(&self) -> String {
        let escape = match self.escape {
            Escape::None => "",
            Escape::Backslash => "\\",
            Escape::Digits(left) => &"0000"[..left],
        };
        let quote = if self.in_string { "\"" } else { "" };
        [escape, quote, if self.brackets & 1 == 1 { "}\"" } else { "]\"" }].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_closing_of_a_spoilt_prefix_is_json() {
        let whole = r#"{"a": ["x\"\\\u00e9", {"b": 12}], "c": "]}"}"#;
        for end in 1..whole.len() {
            let mut unfinished = Unfinished::default();
            unfinished.push(&whole[..end]);
            assert!(!unfinished.is_closed());
            let spoilt = [&whole[..end], &unfinished.spoiler()].concat();
            let error = serde_json::from_str::<serde_json::Value>(&spoilt).unwrap_err();
            assert!(error.is_syntax(), "{spoilt} only lacks an ending");
        }
    }
}
