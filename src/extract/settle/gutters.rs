//! Takes off what a reading tool, `grep -n`, a diff, a comment or a log puts in front of each line.

use crate::extract::syntax::cursor::Cursor;
use crate::extract::syntax::formats;

/// Room for a path and a line number, as `grep -n` prints them.
pub const LONGEST_GUTTER: usize = 256;

/// Each way to read the text without its gutters. Either may take off too much or too little.
pub fn without_gutters(text: &str) -> Vec<String> {
    let mut readings = vec![without_usual_gutters(text), without_repeated_gutters(text)];
    readings.dedup();
    readings
}

/// Judges each line alone, which also serves the formats that have no bracket to open them.
fn without_usual_gutters(text: &str) -> String {
    let mut bare = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let head = line.trim_start();
        let head =
            &head[..head.find(|c: char| c.is_whitespace() || "<{[\"→|".contains(c)).unwrap_or(head.len())];
        let is_numbered = head.trim_end_matches([':', '-', '.']).ends_with(|c: char| c.is_ascii_digit());
        let rest = &line.trim_start()[head.len()..];
        // A line that is only a number is a value.
        let is_gutter = is_numbered && !rest.trim().is_empty() || ["+", "-", ">", "#", "//"].contains(&head);
        bare.push_str(if is_gutter { rest.trim_start_matches([' ', '\t', '→', '|', '│']) } else { line });
    }
    bare
}

/// What stands before an opener, and again on the next line, is the shape of the gutter from there on.
fn without_repeated_gutters(text: &str) -> String {
    let (mut bare, mut shape) = (String::with_capacity(text.len()), Vec::new());
    let mut lines = text.lines().peekable();
    while let Some(line) = lines.next() {
        let (head, rest) = split_at_payload(line);
        let may_open = rest.starts_with(['<', '{']) || head.contains('[');
        // The lines of a value have brackets too, so only a call's own opener replaces a shape that fits.
        if may_open
            && (after_gutter(line, &shape).is_none()
                || matches!(formats::sees_opener(&Cursor::ended(rest)), Ok(true)))
        {
            let shared = shared_shape(head, lines.peek().map_or("", |next| split_at_payload(next).0));
            if !shared.is_empty() {
                shape = shared;
            }
        }
        bare.push_str(after_gutter(line, &shape).unwrap_or(line));
        bare.push('\n');
    }
    bare
}

/// Splits a line at the first thing that no gutter holds.
fn split_at_payload(line: &str) -> (&str, &str) {
    let limit = line.floor_char_boundary(LONGEST_GUTTER);
    // `diff` marks a line with `<` and a blank.
    let mut marks = line[..limit].match_indices(['<', '{', '"']).map(|(at, _)| at);
    line.split_at(marks.find(|at| !line[*at..].starts_with("< ")).unwrap_or(limit))
}

/// A part of a gutter's shape. Blanks are none, since they pad numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    /// A number, a name or a hash, which may differ from line to line.
    Word,
    /// `:`, `-` or `+`, by which `grep` and diffs tell one kind of line from another.
    Sign,
    Mark(char),
}

/// The first part of `text`, and what follows it.
fn next_part(text: &str) -> Option<(Part, &str)> {
    let mut characters = text.trim_start().chars();
    Some(match characters.next()? {
        ':' | '-' | '+' => (Part::Sign, characters.as_str()),
        mark if !mark.is_alphanumeric() => (Part::Mark(mark), characters.as_str()),
        _ => (Part::Word, characters.as_str().trim_start_matches(char::is_alphanumeric)),
    })
}

/// A word that is fused to what follows it does not end a gutter.
fn may_end_gutter(part: Part, rest: &str) -> bool {
    part != Part::Word || rest.chars().next().is_none_or(char::is_whitespace)
}

fn shared_shape(mut one: &str, mut other: &str) -> Vec<Part> {
    let (mut shape, mut length) = (Vec::new(), 0);
    while let (Some((part, rest)), Some((other_part, other_rest))) = (next_part(one), next_part(other))
        && part == other_part
    {
        shape.push(part);
        if may_end_gutter(part, rest) && may_end_gutter(part, other_rest) {
            length = shape.len();
        }
        (one, other) = (rest, other_rest);
    }
    shape.truncate(length);
    shape
}

/// The rest of the line, if it starts with a gutter of this shape.
fn after_gutter<'a>(line: &'a str, shape: &[Part]) -> Option<&'a str> {
    let mut rest = line;
    for wanted in shape {
        rest = next_part(rest).filter(|(part, _)| part == wanted)?.1;
    }
    may_end_gutter(*shape.last()?, rest).then(|| rest.trim_start())
}
