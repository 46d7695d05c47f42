//! Reads one block: an opener, a payload and whatever closes it.

use std::cell::LazyCell;

use super::{Written, elements, gemma, header, json, pythonic, string, tool_element, xml};
use crate::extract::syntax::channels;
use crate::extract::syntax::cursor::{Cursor, MALFORMED, Read, Stop};
use crate::extract::syntax::disclaimer;
use crate::extract::syntax::formats::{
    self, Form, Format, Heading, Opener, PLAIN_PAYLOADS, Reader, TOOL_CODE,
};
use crate::extract::syntax::headers::Header;
use crate::extract::syntax::reason::{Ending, Repair};
use crate::extract::tools::Tools;

/// The most repeats of an opener that go with the call after them.
const MAX_STUTTER: usize = 3;

pub struct Block<'a> {
    pub format: &'static Format,
    /// The name in logs and metrics.
    pub name: &'static str,
    /// Its tags have a prefix that no model is known to write, so it may call only declared tools.
    pub has_new_vendor: bool,
    /// The format's form, or a stronger one if a closer showed the opener to be missing.
    pub form: Form,
    pub calls: Vec<Written<'a>>,
    /// No closer came, so another payload may follow in the same wrapper.
    pub is_open: bool,
}

/// A stop, and the format that was being read.
pub struct Failure {
    pub stop: Stop,
    pub format: Option<&'static Format>,
}

impl From<Stop> for Failure {
    fn from(stop: Stop) -> Self {
        Self { stop, format: None }
    }
}

pub type Attempt<'a> = Result<Block<'a>, Failure>;

/// Reads the block at the cursor, in the first format that `admits` and that fits.
/// On prose the cursor ends at the furthest point that any reader reached.
pub fn read<'a>(cursor: &mut Cursor<'a>, tools: &Tools, admits: &dyn Fn(&Format) -> bool) -> Attempt<'a> {
    cursor.peek()?;
    let (start, mut furthest) = (*cursor, cursor.at);
    let (starts_name, mut empty_opener) = (LazyCell::new(|| tools.may_start(start.rest())), None);
    for format in formats::starting(start.bytes()).filter(|format| admits(format)) {
        *cursor = start;
        let opened = match format.opener {
            Opener::Before(marker) => cursor.eat(marker)?,
            Opener::Within(marker) => cursor.sees(marker)?,
            Opener::Name => *starts_name,
        };
        if !opened || tools.is_empty() && format.has_new_vendor(start.rest()) {
            continue;
        }
        if format.form == Form::Tagged && cursor.at > start.at {
            empty_opener.get_or_insert((format, *cursor));
        }
        match payload(cursor, format, tools) {
            Err(Failure { stop: Stop::Prose, .. }) => furthest = furthest.max(cursor.at),
            attempt => return under_prefix(attempt, format, &start.text[start.at..cursor.at], tools),
        }
    }
    if let Some((format, after)) = empty_opener {
        *cursor = after;
        match foreign_payload(cursor, format, tools) {
            Err(Failure { stop: Stop::Prose, .. }) => {}
            attempt => return under_prefix(attempt, format, &start.text[start.at..cursor.at], tools),
        }
        *cursor = after;
        if is_mangled_call(cursor, format, tools)? {
            return Err(Failure { stop: MALFORMED, format: Some(format) });
        }
    }
    cursor.at = furthest;
    Err(Stop::Prose.into())
}

/// Applies what the prefix of the opener means. Under a new one, markup that names no declared tool is only markup.
fn under_prefix<'a>(attempt: Attempt<'a>, opened: &Format, read: &str, tools: &Tools) -> Attempt<'a> {
    let has_new_vendor = opened.has_new_vendor(read);
    match attempt {
        Ok(block) => {
            let name = if std::ptr::eq(block.format, opened) { opened.name_at(read) } else { block.name };
            Ok(Block { name, has_new_vendor: has_new_vendor || block.has_new_vendor, ..block })
        }
        Err(Failure { stop: Stop::Bad(_), .. }) if has_new_vendor && tools.named_in(read).is_none() => {
            Err(Stop::Prose.into())
        }
        failure => failure,
    }
}

/// Reads what follows an opener that none of its own rows could read: a repeat of it, or another family's payload.
fn foreign_payload<'a>(cursor: &mut Cursor<'a>, format: &'static Format, tools: &Tools) -> Attempt<'a> {
    let mut last_repeat = None;
    for count in 0.. {
        let mut ahead = *cursor;
        ahead.space()?;
        let start = ahead;
        if !ahead.eat(format.opener.marker())? {
            break;
        } else if count == MAX_STUTTER {
            return Err(Stop::Prose.into());
        }
        (last_repeat, *cursor) = (Some(start), ahead);
    }
    if let Some(start) = last_repeat {
        *cursor = start;
        return read(cursor, tools, &|inner| inner.form == Form::Tagged);
    }
    plain_payload(cursor, format, tools)
}

/// Whether a closed wrapper holds a call whose start is lost, as in `search", "arguments": {}}`. The cursor ends
/// after the tool's name.
fn is_mangled_call(cursor: &mut Cursor, format: &Format, tools: &Tools) -> Read<bool> {
    if format.closer.is_empty() {
        return Ok(false);
    }
    // A key may come before the name.
    for _ in 0..2 {
        cursor.take(|byte| byte.is_ascii_whitespace() || b"{\"':=".contains(&byte))?;
        if tools.find(cursor.word("_-.")?).is_some() {
            let mut ahead = *cursor;
            let is_syntax = matches!(ahead.peek()?, Some(b'"' | b'\'' | b',' | b':' | b'{' | b'\n'));
            return Ok(is_syntax && closer_comes_first(&mut ahead, format)?);
        }
    }
    Ok(false)
}

fn plain_payload<'a>(cursor: &mut Cursor<'a>, format: &'static Format, tools: &Tools) -> Attempt<'a> {
    let start = *cursor;
    for reader in PLAIN_PAYLOADS {
        match read_as(cursor, format, reader, tools) {
            Err(Failure { stop: Stop::Prose, .. }) => *cursor = start,
            attempt => return attempt,
        }
    }
    Err(Stop::Prose.into())
}

/// Reads a further payload in a wrapper that is still open.
pub fn read_next<'a>(cursor: &mut Cursor<'a>, format: &'static Format, tools: &Tools) -> Attempt<'a> {
    match (format.opener, format.reader) {
        // Their payloads start with a bare word, which here is prose.
        (_, Reader::Header(kind)) if !matches!(kind, Header::FunctionTag) => Err(Stop::Prose.into()),
        (_, Reader::Xml(dialect)) if dialect.has_bare_names() => Err(Stop::Prose.into()),
        (Opener::Before(_), _) => payload(cursor, format, tools),
        (Opener::Within(_) | Opener::Name, _) => Err(Stop::Prose.into()),
    }
}

/// Reads a code fence that holds calls and nothing else.
pub fn read_fence<'a>(cursor: &mut Cursor<'a>, tools: &Tools) -> Attempt<'a> {
    // Command R+ labels its fence.
    cursor.eat("Action: ")?;
    let Some(mark @ (b'`' | b'~')) = cursor.peek()? else { return Err(Stop::Prose.into()) };
    let fence = cursor.take(|byte| byte == mark)?;
    if fence.len() < 3 {
        return Err(Stop::Prose.into());
    }
    cursor.indent()?;
    let language = cursor.word("_-+")?.to_ascii_lowercase();
    if language.starts_with("py") {
        return Err(Stop::Prose.into());
    }

    let mut fenced: Option<Block> = None;
    loop {
        cursor.space()?;
        let is_closed = cursor.take(|byte| byte == mark)?.len() >= fence.len();
        if is_closed || cursor.peek()?.is_none() {
            return fenced.map(|block| Block { is_open: false, ..block }).ok_or(Stop::Prose.into());
        }
        let start = *cursor;
        let wrapper = fenced.as_ref().filter(|block| block.is_open).map(|block| block.format);
        let wrapper = wrapper.or(language.starts_with("tool_c").then_some(&TOOL_CODE));
        let block = match (read(cursor, tools, &|_| true), wrapper) {
            (Err(Failure { stop: Stop::Prose, .. }), Some(format)) => {
                *cursor = start;
                payload(cursor, format, tools)?
            }
            (attempt, _) => attempt?,
        };
        let mut calls = fenced.map(|earlier| earlier.calls).unwrap_or_default();
        calls.extend(block.calls);
        fenced = Some(Block { form: Form::WholeReply, calls, ..block });
    }
}

/// Reads what follows the opener of `format`.
pub fn payload<'a>(cursor: &mut Cursor<'a>, format: &'static Format, tools: &Tools) -> Attempt<'a> {
    match format.reader {
        Reader::Section(heading) => section(cursor, heading, tools),
        reader if format.form == Form::BeforeCloser => {
            let start = *cursor;
            match read_as(cursor, format, reader, tools) {
                // A name alone is a word like any other.
                Ok(block) if block.form == Form::BeforeCloser || is_bare_name(start) => {
                    Err(Stop::Prose.into())
                }
                // Without a marker in it, this is as likely to be code.
                Err(Failure { stop: Stop::Bad(_), .. }) if !has_marker(&cursor.text[start.at..cursor.at]) => {
                    Err(Stop::Prose.into())
                }
                attempt => attempt,
            }
        }
        reader => read_as(cursor, format, reader, tools),
    }
}

fn is_bare_name(mut cursor: Cursor) -> bool {
    cursor.name().and(cursor.sees(" </")) == Ok(true)
}

fn has_marker(text: &str) -> bool {
    ["<|", "<\u{ff5c}", "<arg_", "<escape>"].iter().any(|start| text.contains(start))
}

/// Reads a section's heading, and its first call.
fn section<'a>(cursor: &mut Cursor<'a>, heading: Heading, tools: &Tools) -> Attempt<'a> {
    let mut weakest = Form::OpenerMissing;
    match heading {
        Heading::None => weakest = Form::Tagged,
        Heading::Recipient if channels::eat(&mut { *cursor })?.is_some() => return Err(Stop::Prose.into()),
        Heading::Recipient => {
            header::recipient(cursor)?;
            cursor.begin("<|message|>")?;
        }
        Heading::Name => {
            cursor.name()?;
            if !cursor.sees("<|content_")? {
                return Err(Stop::Prose.into());
            }
        }
        Heading::Wrapper => {
            cursor.begin("<")?;
            let name = formats::eat_tag_name(cursor)?.unwrap_or_default();
            if disclaimer::says_not_to_call(&cursor.text[..cursor.at]) {
                return Err(Stop::Prose.into());
            }
            let ends = ["toolcall", "functioncall", "tooluse"];
            match ends.iter().find_map(|end| name.trim_end_matches('s').strip_suffix(end)) {
                Some("") => weakest = Form::Untagged,
                // With a word before it, as in `my_tool_call`, the wrapper proves nothing.
                Some(_) => {}
                None => return Err(Stop::Prose.into()),
            }
        }
    }
    cursor.space()?;
    let is_call = |inner: &Format| inner.form <= weakest && !matches!(inner.reader, Reader::Section(_));
    read(cursor, tools, &is_call)
}

fn read_as<'a>(
    cursor: &mut Cursor<'a>,
    format: &'static Format,
    reader: Reader,
    tools: &Tools,
) -> Attempt<'a> {
    let block =
        string::in_one_call(cursor, |cursor| calls(cursor, format, reader, tools)).and_then(|calls| {
            let ends_own_tag = matches!(reader, Reader::JsonInTag) && cursor.text[..cursor.at].ends_with('>');
            let is_closed = eat_ending(cursor, format)? || ends_own_tag;
            let lacks_opener = is_closed && format.form > Form::OpenerMissing && format.closer.is_empty();
            let form = if lacks_opener { Form::OpenerMissing } else { format.form };
            let block =
                Block { format, name: format.name, has_new_vendor: false, form, calls, is_open: !is_closed };
            if !is_closed {
                check_what_follows(cursor, format)?;
            }
            Ok(block)
        });
    block.map_err(|stop| Failure { stop, format: Some(format) })
}

fn calls<'a>(
    cursor: &mut Cursor<'a>,
    format: &Format,
    reader: Reader,
    tools: &Tools,
) -> Read<Vec<Written<'a>>> {
    let is_tagged = format.form == Form::Tagged;
    // An opener that is also a word must touch its list.
    if format.opener.marker().ends_with(char::is_alphabetic) && is_tagged && !cursor.sees("[")? {
        return Err(Stop::Prose);
    }
    cursor.space()?;
    if is_tagged && cursor.eat("```")? {
        cursor.word("_")?;
        cursor.space()?;
        cursor.repair(Repair::InnerFence);
    }
    match reader {
        Reader::Json if is_tagged => json::tagged(cursor),
        Reader::Json => json::untagged(cursor, tools),
        Reader::KeyedJson => json::keyed(cursor),
        Reader::Pythonic => pythonic::read(cursor, tools, !is_tagged),
        Reader::Header(header) => Ok(vec![header::read(cursor, header, tools)?]),
        Reader::Xml(dialect) => Ok(vec![xml::read(cursor, dialect, tools)?]),
        Reader::Elements => Ok(vec![elements::read(cursor)?]),
        Reader::Gemma => Ok(vec![gemma::read(cursor, tools)?]),
        Reader::ToolElement => Ok(vec![tool_element::read(cursor, tools)?]),
        Reader::McpElement => Ok(vec![tool_element::read_mcp(cursor, tools)?]),
        Reader::JsonInTag => {
            cursor.begin("<functioncall ")?;
            let calls = json::tagged(cursor)?;
            cursor.eat(" >")?;
            Ok(calls)
        }
        Reader::Beam => Ok(vec![header::beam(cursor, tools)?]),
        Reader::Section(_) => Err(Stop::Prose),
    }
}

/// Eats what goes with a finished payload, and says whether that included a closer.
fn eat_ending(cursor: &mut Cursor, format: &Format) -> Read<bool> {
    let mut ahead = *cursor;
    let has_surplus = !format.tags_start_with_bracket() && ahead.eat_any(&[" }", " ]"])?;
    if cursor.repairs.contains(Repair::InnerFence) {
        ahead.eat(" ```")?;
    }
    let (mut end, mut is_closed) = (if has_surplus { cursor.at } else { ahead.at }, false);
    loop {
        ahead.space()?;
        let own = format.form == Form::Untagged && !format.closer.is_empty() && ahead.eat(format.closer)?;
        if own || formats::eat_closer(&mut ahead)? {
            is_closed = true;
        } else if !formats::eat_end_token(&mut ahead)? && !formats::eat_stray_closer(&mut ahead, format.form)?
        {
            break;
        }
        end = ahead.at;
    }
    let closer_is_cut = |closer: &str| ahead.ends_inside(closer) && (!is_closed || ahead.rest().len() > 1);
    let is_marked = format.form < Form::Untagged;
    let cut_closer = formats::closers(ahead.bytes()).chain([format.closer]).any(closer_is_cut);
    if is_marked && (cut_closer || has_surplus && ahead.rest().is_empty()) {
        end = ahead.text.len();
    }
    if has_surplus && end > cursor.at {
        cursor.repair(Repair::ExtraBrace);
    }
    cursor.at = end;
    Ok(is_closed)
}

/// Makes sure that a payload with no closer after it did not end early by accident, and eats a
/// separator before the next one.
fn check_what_follows(cursor: &mut Cursor, format: &Format) -> Read<()> {
    // A reader may have taken the closer as its payload's own end.
    if format.form == Form::Tagged
        && !format.closer.is_empty()
        && cursor.text[..cursor.at].ends_with(format.closer)
    {
        return Ok(());
    }
    if cursor.sees_any(&[" ; {", " , {"])? {
        cursor.space()?;
        cursor.at += 1;
        return Ok(());
    }
    let mut ahead = *cursor;
    if ahead.eat(" ;")? && ahead.space().and(ahead.peek())?.is_none() {
        *cursor = ahead;
    }
    if format.form != Form::Tagged {
        return Ok(());
    }
    let mut ahead = *cursor;
    ahead.space()?;
    match ahead.peek()? {
        Some(b',' | b';') if matches!(format.reader, Reader::Pythonic) => cursor.at = ahead.at + 1,
        Some(b']') if format.tags_start_with_bracket() => {}
        Some(b',' | b'}' | b']' | b':') => return Err(MALFORMED),
        Some(b'<' | b'{' | b'[') | None => {}
        Some(_) if matches!(format.reader, Reader::Pythonic) && ahead.name().and(ahead.sees("("))? => {}
        Some(_) if matches!(format.reader, Reader::Gemma) && ahead.sees("call:")? => {}
        Some(_) if format.closer.is_empty() => {}
        // Words before a closer are inside the call, and would be lost from it.
        Some(_) if closer_comes_first(&mut ahead, format)? => return Err(MALFORMED),
        Some(_) => {}
    }
    Ok(())
}

fn closer_comes_first(cursor: &mut Cursor, format: &Format) -> Read<bool> {
    while cursor.take(|byte| !b"<[]".contains(&byte)).and(cursor.peek())?.is_some() {
        if cursor.sees(format.closer)? {
            return Ok(true);
        }
        for next in formats::starting(cursor.bytes()).filter(|next| next.form == Form::Tagged) {
            if cursor.sees(next.opener.marker())? {
                return Ok(false);
            }
        }
        cursor.at += 1;
    }
    Ok(false)
}

/// The format whose opener, with at most part of a name after it, ends a reply that was cut short.
pub fn cut_at_opener(start: &Cursor, furthest: usize) -> Option<&'static Format> {
    let is_cut = start.ending == Some(Ending::Length) && furthest == start.text.len();
    let opens = |format: &&Format| {
        format.form == Form::Tagged
            && start.sees(format.opener.marker()) == Ok(true)
            && !format.has_new_vendor(start.rest())
    };
    formats::starting(start.bytes()).find(|format| is_cut && opens(format))
}
