//! A position in text that may still be growing.
//!
//! Every method answers [`Stop::More`] rather than judge by the end of an unfinished text. That is
//! what makes a reader's verdict on a prefix hold for every extension of it.

use super::marker::{self, Match};
use super::reason::{Ending, Reason, Repair, Repairs};
use super::vendor::Vendors;

/// Longer than any real tool or parameter name, and short enough to give up on prose quickly.
const LONGEST_NAME: usize = 256;

/// Why a reader gave no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The text so far does not decide.
    More,
    /// This is no attempt at a call.
    Prose,
    /// This is an attempt at a call, and it failed at the cursor.
    Bad(Reason),
}

pub type Read<T> = Result<T, Stop>;

pub const MALFORMED: Stop = Stop::Bad(Reason::Malformed);
pub const AMBIGUOUS: Stop = Stop::Bad(Reason::Ambiguous);

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub text: &'a str,
    pub at: usize,
    /// How the reply ended, once it has.
    pub ending: Option<Ending>,
    pub vendors: Vendors<'a>,
    pub repairs: Repairs,
    /// The quote mark that closed the latest string.
    pub last_quote: Option<u8>,
    /// How many values have been read.
    pub values: usize,
    /// An invalid escape has shown that the model was not escaping, and the call is being read again.
    pub is_unescaped: bool,
    /// A JSON string has had an escape that may be the start of a folder's name.
    pub has_escape_in_path: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str, ending: Option<Ending>) -> Self {
        Self {
            text,
            at: 0,
            ending,
            vendors: Vendors::Any,
            repairs: Repairs::default(),
            last_quote: None,
            values: 0,
            is_unescaped: false,
            has_escape_in_path: false,
        }
    }

    /// A cursor in text that will not grow.
    pub fn ended(text: &'a str) -> Self {
        Self::new(text, Some(Ending::Stop))
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    pub fn bytes(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    pub fn count_value(&mut self) -> Read<()> {
        self.values += 1;
        if self.values > crate::json::MAX_VALUES { Err(Stop::Bad(Reason::TooLarge)) } else { Ok(()) }
    }

    /// This cursor, moved to the start of its text.
    pub fn at_start(&self) -> Self {
        Self { at: 0, ..*self }
    }

    pub fn repair(&mut self, repair: Repair) {
        self.repairs.insert(repair);
    }

    /// The stop for having reached the end of the text inside a payload.
    pub fn ran_out(&mut self) -> Stop {
        self.at = self.text.len();
        if self.ending.is_some() { Stop::Bad(Reason::CutOff) } else { Stop::More }
    }

    /// The next byte, or `None` at the end of the reply.
    pub fn peek(&self) -> Read<Option<u8>> {
        match self.bytes().first() {
            None if self.ending.is_none() => Err(Stop::More),
            byte => Ok(byte.copied()),
        }
    }

    /// The next byte of a payload, which the reply must not end inside.
    pub fn need(&mut self) -> Read<u8> {
        self.bytes().first().copied().ok_or_else(|| self.ran_out())
    }

    pub fn eat_byte(&mut self, wanted: u8) -> Read<bool> {
        let found = self.peek()? == Some(wanted);
        self.at += usize::from(found);
        Ok(found)
    }

    pub fn eat(&mut self, marker: &str) -> Read<bool> {
        match marker::at_start(self.bytes(), marker, self.vendors) {
            Match::Yes(length) => {
                self.at += length;
                Ok(true)
            }
            Match::Partial if self.ending.is_none() => Err(Stop::More),
            _ => Ok(false),
        }
    }

    pub fn eat_any(&mut self, markers: &[&str]) -> Read<bool> {
        for marker in markers {
            if self.eat(marker)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn sees(&self, marker: &str) -> Read<bool> {
        { *self }.eat(marker)
    }

    pub fn sees_any(&self, markers: &[&str]) -> Read<bool> {
        { *self }.eat_any(markers)
    }

    /// Eats the marker that shows a payload to be there at all.
    pub fn begin(&mut self, marker: &str) -> Read<()> {
        if self.eat(marker)? { Ok(()) } else { Err(Stop::Prose) }
    }

    /// Eats a marker that the payload must go on with.
    pub fn expect(&mut self, marker: &str) -> Read<()> {
        if self.eat(marker)? { Ok(()) } else { Err(self.unexpected(&[marker])) }
    }

    /// The stop for finding none of `markers`.
    pub fn unexpected(&mut self, markers: &[&str]) -> Stop {
        if markers.iter().any(|marker| self.ends_inside(marker)) { self.ran_out() } else { MALFORMED }
    }

    pub fn ends_inside(&self, marker: &str) -> bool {
        marker::at_start(self.bytes(), marker, self.vendors) == Match::Partial
    }

    /// Takes the bytes that `wanted` accepts. It must treat all non-ASCII bytes alike.
    pub fn take(&mut self, wanted: impl Fn(u8) -> bool) -> Read<&'a str> {
        let start = self.at;
        self.at += self.bytes().iter().take_while(|byte| wanted(**byte)).count();
        self.peek()?;
        Ok(&self.text[start..self.at])
    }

    pub fn space(&mut self) -> Read<&'a str> {
        self.take(|byte| byte.is_ascii_whitespace())
    }

    /// Skips spaces and tabs, and stays on the line.
    pub fn indent(&mut self) -> Read<&'a str> {
        self.take(|byte| byte == b' ' || byte == b'\t')
    }

    /// Takes a tool's or parameter's name; it is empty where there is none.
    pub fn name(&mut self) -> Read<&'a str> {
        self.word("_-.:/")
    }

    /// Takes letters, digits and the characters of `also`.
    pub fn word(&mut self, also: &str) -> Read<&'a str> {
        let rest = self.rest();
        let mut length = 0;
        for character in rest.chars().take_while(|c| c.is_alphanumeric() || also.contains(*c)) {
            length += character.len_utf8();
            if length > LONGEST_NAME {
                return Ok("");
            }
        }
        self.at += length;
        self.peek()?;
        Ok(&rest[..length])
    }

    /// Takes the text before `delimiter`, and eats that too.
    pub fn until(&mut self, delimiter: &str) -> Read<&'a str> {
        let rest = self.rest();
        let length = rest.find(delimiter).ok_or_else(|| self.ran_out())?;
        self.at += length + delimiter.len();
        Ok(&rest[..length])
    }
}
