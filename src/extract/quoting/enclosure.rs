//! The three rules by which a call turns out to be quoted, whatever the form of the quotation:
//!
//! 1. Something that was opened before it is closed after it.
//! 2. Only ASCII punctuation precedes it on its line.
//! 3. A sentence runs through it.
//!
//! They hold no text back. Prose is copied into a small buffer and read a few kilobytes at a time, or line by line
//! once there is a call to judge. Where the reading stops never depends on how the reply was cut.

use super::delimiters::{Delimiter, Opened, delimiter, string_prefix};
use super::line::SENTENCE_ENDS;
use crate::extract::syntax::reason::Ending;

const BATCH: usize = 2048;
/// Real documents nest less deeply. Past this the outermost is forgotten, as it was most likely never closed.
const MAX_OPEN: usize = 64;

#[derive(Default)]
pub struct Enclosures {
    unread: String,
    open: Vec<Enclosure>,
    line: LineSoFar,
    /// The character before the unread text. It is a newline at the start.
    last: Option<char>,
    /// A word has come since the last sentence end or colon.
    in_sentence: bool,
    /// No word or sentence end has come since the last colon.
    follows_colon: bool,
    /// The first call since the last word. A lower-case word next would put it in a sentence.
    before_word: Option<usize>,
    /// The first call in a sentence that has not ended yet.
    interrupted: Option<usize>,
    /// Some call may yet turn out to be quoted.
    has_call: bool,
    /// Something was open when the latest call began.
    is_call_enclosed: bool,
    /// The offset from which calls have turned out to be quoted, until that is taken.
    quoted_from: Option<usize>,
}

struct Enclosure {
    opened: Opened,
    /// The offset of the first call inside it.
    first_call: Option<usize>,
    /// Its opener may have been none, so it quotes only if it is closed.
    needs_closer: bool,
}

impl Enclosure {
    fn is_deliberate(&self) -> bool {
        !self.needs_closer && self.opened.is_deliberate()
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum LineSoFar {
    #[default]
    Blank,
    Punctuation,
    Other,
}

impl Enclosures {
    /// Takes text that nothing is known to quote.
    pub fn prose(&mut self, text: &str) {
        self.buffer(text);
        if self.has_call && text == "\n" {
            self.catch_up();
        }
    }

    /// Takes the rest of a call that could not be read. Its own marks mean nothing, but if it lacks its closer,
    /// the closer of what encloses it is in here.
    pub fn unreadable(&mut self, text: &str) {
        if self.is_call_enclosed {
            self.buffer(text);
        }
    }

    fn buffer(&mut self, text: &str) {
        self.unread.push_str(text);
        while self.unread.len() > BATCH {
            let batch = &self.unread[..self.unread.floor_char_boundary(BATCH)];
            self.read(batch.rfind('\n').or(batch.rfind(' ')).map_or(batch.len(), |blank| blank + 1));
        }
    }

    /// Takes note of inline code, which is one word whatever it holds.
    pub fn word(&mut self) {
        self.stand_in(" X");
    }

    /// Takes note of a block of code or JSON, which no sentence runs through.
    pub fn block(&mut self) {
        self.stand_in(" X:");
    }

    fn stand_in(&mut self, text: &str) {
        if !self.unread.ends_with(text) {
            self.prose(text);
        }
    }

    /// Reads all that has come, since what is at the cursor must be judged by it.
    pub fn catch_up(&mut self) {
        self.read(self.unread.len());
    }

    /// Takes note of a call, or of an attempt at one. Call [`catch_up`](Self::catch_up) first.
    pub fn call(&mut self, offset: usize) {
        self.has_call = true;
        self.is_call_enclosed = !self.open.is_empty();
        for enclosure in &mut self.open {
            enclosure.first_call.get_or_insert(offset);
        }
        self.before_word.get_or_insert(offset);
        if self.in_sentence {
            self.interrupted.get_or_insert(offset);
        }
        if self.line == LineSoFar::Punctuation {
            self.quote(Some(offset));
        } else {
            self.line = LineSoFar::Other;
        }
        self.last = Some('>');
    }

    /// The reply has ended. A token limit may have cut off the closer of something that was plainly meant to have one.
    pub fn finish(&mut self, ending: Ending) {
        self.prose("\n");
        self.catch_up();
        let unclosed = self.open.iter().filter(|enclosure| enclosure.is_deliberate());
        let mut quoting =
            unclosed.filter(|enclosure| ending == Ending::Length || enclosure.opened.is_example());
        let first = quoting.find_map(|enclosure| enclosure.first_call);
        self.quote(first);
    }

    pub fn take_quoted_from(&mut self) -> Option<usize> {
        self.quoted_from.take()
    }

    fn quote(&mut self, from: Option<usize>) {
        self.quoted_from = self.quoted_from.into_iter().chain(from).min();
    }

    fn read(&mut self, length: usize) {
        let mut unread = std::mem::take(&mut self.unread);
        let mut rest = &unread[..length];
        while let Some(character) = rest.chars().next() {
            let is_plain = character.is_alphanumeric() || character.is_whitespace();
            let taken = if is_plain && string_prefix(rest, self.last.unwrap_or('\n')).is_none() {
                self.read_plain(rest, character)
            } else {
                self.read_mark(rest, character)
            };
            self.last = rest[..taken].chars().next_back();
            rest = &rest[taken..];
        }
        unread.drain(..length);
        self.unread = unread;
    }

    /// Reads a blank or a word, and returns its length.
    fn read_plain(&mut self, rest: &str, first: char) -> usize {
        if first == '\n' {
            self.line = LineSoFar::Blank;
            // Only a sentence that led up to the call goes on below it.
            if !self.follows_colon {
                self.before_word = None;
            }
        }
        if first.is_whitespace() {
            return first.len_utf8();
        }
        if self.line == LineSoFar::Blank {
            self.start_line(rest, first);
        }
        self.line = LineSoFar::Other;
        (self.in_sentence, self.follows_colon) = (true, false);
        if let Some(call) = self.before_word.take().filter(|_| first.is_lowercase()) {
            self.interrupted.get_or_insert(call);
        }
        // The dots of these end no sentence.
        let abbreviation = ["e.g.", "E.g.", "i.e."].into_iter().find(|known| rest.starts_with(known));
        abbreviation.map_or_else(|| rest.find(|c: char| !c.is_alphanumeric()).unwrap_or(rest.len()), str::len)
    }

    /// Reads a delimiter or one mark, and returns its length.
    fn read_mark(&mut self, rest: &str, mark: char) -> usize {
        let starts_line = self.line == LineSoFar::Blank;
        if starts_line {
            self.start_line(rest, mark);
        }
        let found = delimiter(rest, self.last.unwrap_or('\n'));
        let length = found.as_ref().map_or(mark.len_utf8(), |(_, length)| *length);
        let is_punctuation = rest[..length].bytes().all(|byte| byte.is_ascii_punctuation());
        if found.is_some() {
            self.before_word = None;
        }
        // What ends an enclosure does not comment the rest of its line out.
        let is_closer = found.is_some_and(|(delimiter, _)| self.apply(delimiter, starts_line));
        let is_prefix = is_punctuation && !is_closer && self.line != LineSoFar::Other;
        self.line = if is_prefix { LineSoFar::Punctuation } else { LineSoFar::Other };

        // The dot in `notes.txt` ends no sentence.
        let is_fused =
            mark.is_ascii() && rest[1..].starts_with(|c: char| c.is_ascii_alphanumeric() || c == '/');
        if SENTENCE_ENDS.contains(&mark) && !is_fused {
            (self.in_sentence, self.follows_colon, self.before_word) = (false, false, None);
            let interrupted = self.interrupted.take();
            self.quote(interrupted);
        } else if matches!(mark, ':' | '：') {
            (self.in_sentence, self.follows_colon, self.before_word) = (false, true, None);
        }
        length
    }

    fn start_line(&mut self, rest: &str, first: char) {
        if !first.is_lowercase() {
            (self.interrupted, self.before_word) = (None, None);
        }
        if self.open.iter().any(|enclosure| matches!(enclosure.opened, Opened::HereDocument(_))) {
            let line = rest.lines().next().unwrap_or_default().trim_end_matches([' ', ';', ')', ',']);
            self.close(&Opened::HereDocument(line.into()));
        }
    }

    /// Says whether the delimiter closed something.
    fn apply(&mut self, delimiter: Delimiter, starts_line: bool) -> bool {
        match delimiter {
            Delimiter::Opens(opened) => self.push(opened, false),
            Delimiter::MayOpen(opened) => self.push(opened, !starts_line),
            Delimiter::Closes(opened) => return self.close(&opened),
            Delimiter::Either(opened) if self.close(&opened) => return true,
            Delimiter::Either(opened) => self.push(opened, false),
            Delimiter::Neither => {}
        }
        false
    }

    fn push(&mut self, opened: Opened, needs_closer: bool) {
        // Of two openers that do not nest, the first was a stray.
        if !opened.nests() {
            self.open.retain(|earlier| {
                earlier.opened != opened || earlier.first_call.is_some() && earlier.is_deliberate()
            });
        }
        if self.open.len() == MAX_OPEN {
            let stray = self.open.iter().position(|earlier| !earlier.is_deliberate());
            self.open.remove(stray.unwrap_or(0));
        }
        self.open.push(Enclosure { opened, first_call: None, needs_closer });
    }

    fn close(&mut self, opened: &Opened) -> bool {
        let Some(position) = self.open.iter().rposition(|earlier| earlier.opened == *opened) else {
            return false;
        };
        let closed = self.open.remove(position);
        self.quote(closed.first_call);
        true
    }
}
