//! Elements that quote: HTML's for code, and a client's own where it has declared no tools.

use std::hash::{DefaultHasher, Hasher};

use crate::extract::syntax::channels::{self, Marker, Role};
use crate::extract::syntax::cursor::{Cursor, Read};
use crate::extract::syntax::formats;

const QUOTING: [&str; 6] = ["code", "pre", "samp", "kbd", "tt", "blockquote"];
/// HTML's elements that are never closed.
const VOID: [&str; 6] = ["br", "hr", "img", "input", "link", "meta"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Element {
    /// A hash of its name, which keeps the scanner's state small enough to copy.
    name: u64,
    /// How many of that name are open.
    depth: usize,
}

pub enum Tag {
    Opens(Element),
    /// It may only be mentioned, as in "use a <code> tag".
    MayOpen(Element),
}

/// The quoting element whose opening tag is at the cursor.
pub fn read(start: Cursor, starts_line: bool, any_quotes: bool) -> Read<Option<Tag>> {
    let mut cursor = start;
    cursor.at += 1;
    let name = name(&mut cursor)?;
    let is_any = |names: &[&str]| names.iter().any(|known| name.eq_ignore_ascii_case(known));
    let is_clients = any_quotes
        && starts_line
        && name.starts_with(char::is_alphabetic)
        && !is_any(&VOID)
        && !formats::sees_opener(&start)?;
    let is_reasoning = matches!(channels::eat(&mut { start })?, Some(Marker { role: Role::Reasoning, .. }));
    if !(is_clients || is_reasoning || is_any(&QUOTING)) || !eat_rest_of_opener(&mut cursor)? {
        return Ok(None);
    }
    let element = Element { name: hash(name), depth: 1 };
    if is_clients || starts_line && is_any(&["pre"]) && cursor.peek()? != Some(b' ') {
        return Ok(Some(Tag::Opens(element)));
    }
    // A mention has a space or punctuation after it.
    let touches_contents =
        cursor.peek()?.is_some_and(|next| next.is_ascii_alphanumeric() || b"<[{\r\n".contains(&next));
    if is_reasoning {
        // In mid-line this opens no reasoning, but a call before its closer is still a draft.
        return Ok(touches_contents.then_some(Tag::MayOpen(element)));
    }
    Ok(Some(if touches_contents { Tag::Opens(element) } else { Tag::MayOpen(element) }))
}

impl Element {
    /// What is still open after the tag at the cursor.
    pub fn after(self, cursor: &Cursor) -> Read<Option<Self>> {
        if self.is_closed_at(*cursor)? {
            return Ok((self.depth > 1).then_some(Self { depth: self.depth - 1, ..self }));
        }
        let mut ahead = Cursor { at: cursor.at + 1, ..*cursor };
        let nests = hash(name(&mut ahead)?) == self.name && eat_rest_of_opener(&mut ahead)?;
        Ok(Some(Self { depth: self.depth + usize::from(nests), ..self }))
    }

    pub fn is_closed_at(self, mut cursor: Cursor) -> Read<bool> {
        Ok(cursor.eat("</")? && hash(name(&mut cursor)?) == self.name && cursor.eat_byte(b'>')?)
    }
}

fn name<'a>(cursor: &mut Cursor<'a>) -> Read<&'a str> {
    cursor.word("_-:.")
}

/// Eats a tag's attributes and its end, and says whether the tag has contents.
fn eat_rest_of_opener(cursor: &mut Cursor) -> Read<bool> {
    if !matches!(cursor.peek()?, Some(b' ' | b'>')) {
        return Ok(false);
    }
    let attributes = cursor.take(|byte| !b"<>\n".contains(&byte))?;
    Ok(cursor.eat_byte(b'>')? && !attributes.ends_with('/'))
}

fn hash(name: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    name.bytes().for_each(|byte| hasher.write_u8(byte.to_ascii_lowercase()));
    hasher.finish()
}
