//! Follows a reply's Markdown, HTML and JSON just far enough to know what is quoted.
//!
//! Most quoting is known when it opens. Some shows only afterwards, such as a fence whose closer turns out to have
//! opened another. Calls are held to the end of the reply anyway, so [`Quoting::step`] and [`Enclosures`] report those
//! late, and the calls are then taken back.

mod delimiters;
mod element;
mod enclosure;
mod fence;
mod json;
mod line;

use element::{Element, Tag};
pub use enclosure::Enclosures;
use fence::{Fence, FenceMark};
use json::{Json, JsonStep};
use line::{Line, Position};

use crate::extract::syntax::cursor::{Cursor, Read, Stop};

const QUOTE_MARKS: &str = "\"'“”‘’„«»「『";
/// After one of these and a blank, a call that has lost its opener may start.
const SENTENCE_BREAKS: &[u8] = b".!?:";
/// The first byte of `◁`, which starts the tags of some families.
pub const TRIANGLE: u8 = "◁".as_bytes()[0];
/// How far to look for the end of inline code, which every marker on a long line would do again.
const LONGEST_INLINE_CODE: usize = 1024;

#[derive(Clone, Copy, Debug, Default)]
pub struct Quoting {
    zone: Zone,
    line: Line,
    above: Above,
    /// A table's row of dashes has come, and no blank line since.
    in_table: bool,
    /// Reasoning openers in the present quotation, whose closers are part of it.
    reasoning_openers: usize,
    /// About how many elements that started a line are still open.
    open_elements: usize,
    doubts: Doubts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Zone {
    #[default]
    Open,
    /// Inline code, opened by this many backticks.
    Code(usize),
    /// A line of a blockquote, a table or an indented block.
    Line,
    /// The rest of a line on which a JSON string ended too soon.
    BrokenJson,
    Fence(Fence),
    Element(Element),
    Json(Json),
}

/// What the text so far ends in, which decides what indentation means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Above {
    /// The start of the reply, a call or reasoning. Blanks after these are only layout.
    #[default]
    Nothing,
    Paragraph,
    /// A blank line, or a block that an indented line does not continue.
    Break,
}

/// The offsets from which text may yet turn out to be quoted, by what would show it.
#[derive(Clone, Copy, Debug, Default)]
struct Doubts {
    /// A fence with no language, which may be the real closer of one that we took for closed or for inline code.
    fence: Option<usize>,
    /// The same, after a fence that was closed in the usual way, since fences of one length nest.
    closed_fence: Option<usize>,
    /// The closer of an element whose opener may have been a mere mention.
    element: Option<(Element, usize)>,
    /// A backtick that touches a call or ends a string, and so answers a lone one on an earlier line.
    backtick: Option<usize>,
    /// A backtick or a table's bar, straight after this call.
    call: Option<usize>,
}

/// What a step needs to know beside the text.
#[derive(Clone, Copy)]
pub struct Context {
    /// The cursor's offset in the reply.
    pub offset: usize,
    /// One more byte to stop at.
    pub stop_at: u8,
    /// No tools are declared, so the client may parse elements of its own.
    pub any_element_quotes: bool,
}

impl Quoting {
    pub fn is_quoted(&self) -> bool {
        match self.zone {
            Zone::Open => self.starts_indented_code(),
            Zone::Json(json) => json.in_string(),
            _ => true,
        }
    }

    /// Whether the quoting ends with the line, so that a call which starts in it may outlast it.
    pub fn quotes_only_this_line(&self) -> bool {
        self.is_quoted() && matches!(self.zone, Zone::Open | Zone::Code(_) | Zone::Line)
    }

    pub fn in_inline_code(&self) -> bool {
        matches!(self.zone, Zone::Code(_))
    }

    pub fn in_markup(&self) -> bool {
        self.open_elements > 0
    }

    pub fn in_json(&self) -> bool {
        matches!(self.zone, Zone::Json(_))
    }

    pub fn starts_line(&self) -> bool {
        self.line.position == Position::Start
    }

    /// Whether a sentence starts here, in mid-line.
    pub fn starts_sentence(&self) -> bool {
        self.line.last.is_ascii_whitespace() && self.follows_sentence()
    }

    fn follows_sentence(&self) -> bool {
        self.line.position == Position::Middle && SENTENCE_BREAKS.contains(&self.line.last_visible())
    }

    /// Whether the line so far leads up to a token as one that it talks about. A real one is fused to the text.
    pub fn mentions_token(&mut self) -> bool {
        let is_open = self.line.in_sentence() || matches!(self.line.last_visible(), b':' | b'>');
        self.line.has_mention |= self.line.position == Position::AfterListMarker;
        self.line.has_mention |=
            matches!(self.line.last, '(' | '>' | '*') || self.line.last == ' ' && is_open;
        self.line.has_mention
    }

    pub fn starts_word(&self) -> bool {
        !self.line.last.is_alphanumeric()
    }

    pub fn follows_quote_mark(&self) -> bool {
        QUOTE_MARKS.contains(self.line.last)
    }

    fn starts_indented_code(&self) -> bool {
        self.line.position != Position::Middle && self.line.is_indented && self.above != Above::Nothing
    }

    /// Where a fence or an element may still be open, had the reply gone on.
    pub fn maybe_open_from(&self) -> Option<usize> {
        self.doubts.fence.into_iter().chain(self.doubts.element.map(|(_, from)| from)).min()
    }

    /// Starts a line afresh, as after an unreadable call.
    pub fn restart(&mut self) {
        *self = Self { doubts: self.doubts, in_table: self.in_table, ..Self::default() };
    }

    /// Passes over a call that starts at `offset`.
    pub fn pass_call(&mut self, offset: usize) {
        self.doubts.call = Some(offset);
        self.restart();
    }

    /// Passes over something that was read as a whole and stays text.
    pub fn pass_text(&mut self) {
        if self.starts_indented_code() {
            self.zone = Zone::Line;
        } else if !self.is_quoted() {
            self.zone = Zone::Open;
        }
        // The line's last character stays, so a quote mark goes on quoting calls that touch one another.
        self.line.position = Position::Middle;
    }

    /// Passes over a call that broke off inside a value, which the rest of the line may be part of.
    pub fn pass_broken_value(&mut self) {
        (self.zone, self.line.position) = (Zone::BrokenJson, Position::Middle);
    }

    /// Reasoning ends at `offset`, and all quoting with it.
    pub fn end_reasoning(&mut self, offset: usize) {
        let was_in_fence = matches!(self.zone, Zone::Fence(_));
        *self = Self::default();
        self.doubts.fence = was_in_fence.then_some(offset);
    }

    pub fn count_reasoning_opener(&mut self) {
        self.reasoning_openers += usize::from(self.is_quoted());
    }

    /// Whether the reasoning closer that ends at `after` is only shown. One that `is_orphan` needs less
    /// to be so, since nothing says that there is reasoning to close.
    pub fn quotes_closer(&mut self, after: Cursor, is_orphan: bool) -> Read<bool> {
        if self.is_quoted() && self.reasoning_openers > 0 {
            return Ok(true);
        }
        match &mut self.zone {
            Zone::Code(_) if self.line.last == '`' && after.sees("`")? => Ok(true),
            Zone::Code(_) => closes_code(after),
            Zone::Line if !self.line.has_word && self.line.last_visible() == b'>' => Ok(true),
            Zone::Fence(fence) if is_orphan => fence.will_close(after),
            Zone::Json(json) if is_orphan && json.in_string() => Ok(true),
            Zone::BrokenJson | Zone::Element(_) if is_orphan => Ok(true),
            // A stray backtick earlier on the line has turned its inline code inside out.
            Zone::Open if self.line.last == '`' => Ok(after.sees("`")? && !after.sees("```")?),
            _ => Ok(self.follows_quote_mark() && after.sees_any(&["\"", "'", "”", "’"])?),
        }
    }

    pub fn count_reasoning_closer(&mut self) {
        self.reasoning_openers = self.reasoning_openers.saturating_sub(1);
    }

    /// Moves on by at least one byte, and no further than the next place where a marker may start.
    /// Returns the offset from which earlier text has turned out to be quoted, if it has.
    pub fn step(&mut self, cursor: &mut Cursor, context: Context) -> Read<Option<usize>> {
        let (mut next, mut ahead) = (*self, *cursor);
        let by_call = next.follow_call(cursor)?;
        let by_closer = next.advance(&mut ahead, context)?;
        let passed = &ahead.text[cursor.at..ahead.at];
        if next.in_inline_code() {
            next.line.pass_code(passed);
        } else {
            next.line.pass(passed);
        }
        (*self, *cursor) = (next, ahead);
        Ok(by_call.into_iter().chain(by_closer).min())
    }

    /// Looks at what follows a call on its line.
    fn follow_call(&mut self, cursor: &Cursor) -> Read<Option<usize>> {
        let Some(call) = self.doubts.call else { return Ok(None) };
        let next = cursor.peek()?;
        if next == Some(b' ') {
            return Ok(None);
        }
        self.doubts.call = None;
        Ok(match next {
            Some(b'|') => Some(call),
            Some(b'`') if self.line.last != ' ' && !cursor.sees("```")? => {
                Some(self.doubts.backtick.take().unwrap_or(call))
            }
            _ => None,
        })
    }

    fn advance(&mut self, cursor: &mut Cursor, context: Context) -> Read<Option<usize>> {
        let byte = cursor.need()?;
        if byte == b'\n' {
            cursor.at += 1;
            self.end_line(context.offset);
            return Ok(None);
        }
        if byte.is_ascii_whitespace() && (self.line.position != Position::Middle || self.in_json()) {
            cursor.at += 1;
            self.line.indent_by(byte, self.above == Above::Break);
            return Ok(None);
        }
        let position = self.line.position;
        if self.zone == Zone::Open && position != Position::Middle {
            return self.start_block(cursor, byte, context);
        }
        self.line.position = Position::Middle;
        match (self.zone, byte) {
            (Zone::Json(json), _) => return self.advance_json(cursor, json, position, context),
            (Zone::Fence(fence), _) if byte == fence.mark => {
                self.in_fence(cursor, fence, position, context)?
            }
            (Zone::Element(element), b'<') => {
                self.zone = element.after(cursor)?.map_or(Zone::Open, Zone::Element);
                self.skip(cursor, context);
            }
            (Zone::Code(opened), b'`') => {
                if cursor.take(|next| next == b'`')?.len() == opened {
                    self.zone = Zone::Open;
                }
            }
            (Zone::Open, _) => return self.in_prose(cursor, byte, Position::Middle, context),
            _ => self.skip(cursor, context),
        }
        Ok(None)
    }

    /// Takes the first text of a line, or of a list item.
    fn start_block(&mut self, cursor: &mut Cursor, byte: u8, context: Context) -> Read<Option<usize>> {
        let (position, is_code) = (self.line.position, self.starts_indented_code());
        if self.line.eat_list_marker(cursor)? {
            return Ok(None);
        }
        self.line.position = Position::Middle;
        if let Some(fence) = Fence::at_line_start(cursor, self.line.indent)? {
            return Ok(self.open_fence(fence));
        }
        self.in_table |= line::is_table_rule(*cursor)?;
        if is_code || matches!(byte, b'>' | b'|') {
            (self.zone, self.above) = (Zone::Line, Above::Break);
            skip_one(cursor);
            return Ok(None);
        }
        self.above = if line::is_heading_or_rule(*cursor)? { Above::Break } else { Above::Paragraph };
        if position == Position::Start && matches!(byte, b'{' | b'[') {
            self.zone = Zone::Json(Json::OPENED);
            cursor.at += 1;
            return Ok(None);
        }
        self.in_prose(cursor, byte, position, context)
    }

    fn in_prose(
        &mut self,
        cursor: &mut Cursor,
        byte: u8,
        position: Position,
        context: Context,
    ) -> Read<Option<usize>> {
        self.reasoning_openers = 0;
        let mut quoted_from = None;
        match byte {
            b'`' => {
                let length = cursor.take(|next| next == b'`')?.len();
                match Fence::after_words(*cursor, byte, length, self.line.indent)? {
                    Some(fence) => return Ok(self.open_fence(fence)),
                    None if length == 1 && self.doubts.backtick.is_some() && ends_string(*cursor)? => {
                        return Ok(self.doubts.backtick.take());
                    }
                    None => self.zone = Zone::Code(length),
                }
                return Ok(None);
            }
            // Without the colon, tildes are more often an ornament.
            b'~' if self.line.last_visible() == b':' => {
                let length = cursor.take(|next| next == b'~')?.len();
                let fence = Fence::after_words(*cursor, byte, length, self.line.indent)?;
                return Ok(fence.and_then(|fence| self.open_fence(fence)));
            }
            b'|' if self.in_table => self.zone = Zone::Line,
            b'<' => quoted_from = self.at_tag(*cursor, position, context)?,
            _ => {}
        }
        // A step is quoted or not as a whole, so the one that opens a quotation takes none of it.
        if self.zone == Zone::Open {
            self.skip(cursor, context)
        } else {
            skip_one(cursor)
        }
        Ok(quoted_from)
    }

    fn at_tag(&mut self, cursor: Cursor, position: Position, context: Context) -> Read<Option<usize>> {
        match (Cursor { at: cursor.at + 1, ..cursor }).peek()? {
            Some(b'/') => self.open_elements = self.open_elements.saturating_sub(1),
            Some(next) if next.is_ascii_alphabetic() && (position == Position::Start || self.in_markup()) => {
                self.open_elements += 1
            }
            _ => {}
        }
        if let Some((element, from)) = self.doubts.element
            && element.is_closed_at(cursor)?
        {
            self.doubts.element = None;
            return Ok(Some(from));
        }
        match element::read(cursor, position == Position::Start, context.any_element_quotes)? {
            // Fused to a word, it may be a type's parameter, as in `Vec<Code>`.
            Some(Tag::Opens(element)) if self.starts_word() => self.zone = Zone::Element(element),
            Some(Tag::Opens(element) | Tag::MayOpen(element)) => {
                self.doubts.element = Some((element, context.offset))
            }
            None => {}
        }
        Ok(None)
    }

    fn open_fence(&mut self, fence: Fence) -> Option<usize> {
        (self.zone, self.above, self.reasoning_openers) = (Zone::Fence(fence), Above::Break, 0);
        let closed_fence = self.doubts.closed_fence.take();
        if fence.is_bare() { self.doubts.fence.or(closed_fence) } else { None }
    }

    fn in_fence(
        &mut self,
        cursor: &mut Cursor,
        mut fence: Fence,
        at: Position,
        context: Context,
    ) -> Read<()> {
        let mark = fence.read_marks(cursor, &self.line, at)?;
        if mark == FenceMark::MayClose {
            self.doubts.fence.get_or_insert(context.offset);
        } else if mark == FenceMark::Closes && fence.may_hold_its_like() {
            self.doubts.closed_fence = Some(context.offset);
        }
        self.zone = if mark == FenceMark::Inside { Zone::Fence(fence) } else { Zone::Open };
        Ok(())
    }

    fn advance_json(
        &mut self,
        cursor: &mut Cursor,
        json: Json,
        position: Position,
        context: Context,
    ) -> Read<Option<usize>> {
        match json.step(cursor, position == Position::Start)? {
            JsonStep::Goes(json) => self.zone = Zone::Json(json),
            JsonStep::InString(quote) => skip_plain(cursor, [quote, b'\\', context.stop_at]),
            JsonStep::Ended => self.zone = Zone::Open,
            JsonStep::Broken => {
                self.zone = Zone::BrokenJson;
                skip_one(cursor);
            }
            JsonStep::NotJson => {
                (self.zone, self.line.position) = (Zone::Open, position);
                return self.advance(cursor, context);
            }
        }
        Ok(None)
    }

    fn end_line(&mut self, offset: usize) {
        let is_blank = self.starts_line();
        match &mut self.zone {
            Zone::Code(length) => {
                if *length >= fence::SHORTEST {
                    self.doubts.fence.get_or_insert(offset);
                }
                (self.zone, self.doubts.backtick) = (Zone::Open, Some(offset));
            }
            Zone::Line | Zone::BrokenJson => self.zone = Zone::Open,
            Zone::Fence(fence) => fence.end_line(),
            Zone::Json(json) if is_blank && !json.in_string() => self.zone = Zone::Open,
            _ => {}
        }
        if is_blank && self.above == Above::Paragraph {
            self.above = Above::Break;
        }
        self.in_table &= !is_blank;
        self.line = Line::default();
    }

    fn skip(&self, cursor: &mut Cursor, context: Context) {
        if self.follows_sentence() && cursor.bytes()[0].is_ascii_whitespace() {
            skip_one(cursor);
        } else {
            skip_plain(cursor, [b'|', b'~', context.stop_at]);
        }
    }
}

/// Whether a backtick comes soon, and before the end of the line.
pub fn backtick_follows(cursor: Cursor) -> Read<bool> {
    let near = &cursor.bytes()[..cursor.bytes().len().min(LONGEST_INLINE_CODE)];
    match memchr::memchr2(b'`', b'\n', near) {
        Some(at) => Ok(near[at] == b'`'),
        None if near.len() < LONGEST_INLINE_CODE && cursor.ending.is_none() => Err(Stop::More),
        None => Ok(false),
    }
}

/// Whether the backtick before the cursor ends a string of several lines, as in JavaScript or Go, and opens no code.
fn ends_string(cursor: Cursor) -> Read<bool> {
    Ok(cursor.peek()?.is_none_or(|next| b";,.)]}\r\n".contains(&next)) && !backtick_follows(cursor)?)
}

/// Whether the rest of the line closes the inline code that is open. If its backticks pair off among themselves,
/// the one before them was a stray.
fn closes_code(cursor: Cursor) -> Read<bool> {
    let near = &cursor.bytes()[..cursor.bytes().len().min(LONGEST_INLINE_CODE)];
    let line = match memchr::memchr(b'\n', near) {
        Some(end) => &near[..end],
        None if near.len() < LONGEST_INLINE_CODE && cursor.ending.is_none() => return Err(Stop::More),
        None => near,
    };
    Ok(line.split(|byte| *byte != b'`').filter(|run| !run.is_empty()).count() % 2 == 1)
}

fn skip_one(cursor: &mut Cursor) {
    cursor.at += cursor.rest().ceil_char_boundary(1);
}

/// Skips one character, and then all that cannot start a marker or change the quoting.
pub fn skip_plain(cursor: &mut Cursor, also: [u8; 3]) {
    let bytes = cursor.bytes();
    let matters = |at: usize| match bytes[at] {
        b'\n' | b'`' | b'<' | b'[' | b']' | TRIANGLE => true,
        // For `functools[`.
        b'f' => bytes.get(at + 1).is_none_or(|next| *next == b'u'),
        b' ' | b'\t' | b'\r' | b'\x0c' => SENTENCE_BREAKS.contains(&bytes[at - 1]),
        other => also.contains(&other),
    };
    cursor.at += (1..bytes.len()).find(|at| matters(*at)).unwrap_or(bytes.len());
}
