//! Code fences as models write them: opened after a sentence, closed on a line of code, and nested.

use super::line::{CODE_INDENT, Line, Position, ends_line};
use crate::extract::syntax::cursor::{Cursor, Read};
use crate::extract::syntax::formats;

pub const SHORTEST: usize = 3;
/// What stands before a fence that is shown in a comment or a quotation.
const COMMENT_MARKS: &[u8] = b"/!#*>-;%";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fence {
    pub mark: u8,
    length: usize,
    indent: usize,
    language: Language,
    /// The fences open inside it. Models give them the same length.
    nested: usize,
    /// Marks have come on this line, so the next ones answer those.
    line_has_marks: bool,
    on_first_line: bool,
    /// Its end has been seen further on.
    will_close: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Language {
    None,
    Markdown,
    Other,
}

/// What a run of marks in a fence does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FenceMark {
    Inside,
    Closes,
    /// It is taken to close the fence, though it could be read otherwise.
    MayClose,
}

impl Fence {
    /// Eats the marks of a fence that opens here.
    pub fn at_line_start(cursor: &mut Cursor, indent: usize) -> Read<Option<Self>> {
        let mut ahead = *cursor;
        let Some(mark @ (b'`' | b'~')) = ahead.peek()? else { return Ok(None) };
        let length = ahead.take(|next| next == mark)?.len();
        if length < SHORTEST {
            return Ok(None);
        }
        let fence = Self::new(mark, length, indent, language(&mut { ahead })?);
        *cursor = ahead;
        Ok(Some(Self { on_first_line: true, ..fence }))
    }

    /// The fence that `length` marks in mid-line have opened, if only a language follows them.
    pub fn after_words(mut cursor: Cursor, mark: u8, length: usize, indent: usize) -> Read<Option<Self>> {
        if length < SHORTEST {
            return Ok(None);
        }
        let language = language(&mut cursor)?;
        Ok(ends_line(cursor)?.then(|| Self::new(mark, length, indent, language)))
    }

    fn new(mark: u8, length: usize, indent: usize, language: Language) -> Self {
        let (line_has_marks, on_first_line, will_close) = (false, false, false);
        Self { mark, length, indent, language, nested: 0, line_has_marks, on_first_line, will_close }
    }

    pub fn is_bare(&self) -> bool {
        self.language == Language::None
    }

    /// A longer fence is what tells a careful writer's outer one from those inside it.
    pub fn may_hold_its_like(&self) -> bool {
        self.length == SHORTEST
    }

    pub fn end_line(&mut self) {
        (self.on_first_line, self.line_has_marks) = (false, false);
    }

    /// Eats a run of the fence's own mark.
    pub fn read_marks(&mut self, cursor: &mut Cursor, line: &Line, position: Position) -> Read<FenceMark> {
        if cursor.take(|next| next == self.mark)?.len() < self.length {
            return Ok(FenceMark::Inside);
        }
        if self.on_first_line {
            return Ok(if self.mark == b'`' { FenceMark::MayClose } else { FenceMark::Inside });
        }
        let is_last = ends_line(*cursor)?;
        let is_sure = if position != Position::Middle {
            if !is_last && names_language(*cursor)? {
                self.nested += 1;
                return Ok(FenceMark::Inside);
            }
            let is_aligned = line.indent + 1 >= self.indent && line.indent < self.indent + CODE_INDENT;
            let may_nest = self.language == Language::Markdown && self.may_hold_its_like();
            is_last && is_aligned && !may_nest
        } else if self.closes_code_line(*cursor, line, is_last)? {
            false
        } else {
            return Ok(FenceMark::Inside);
        };
        if self.nested > 0 {
            self.nested -= 1;
            return Ok(FenceMark::Inside);
        }
        Ok(if is_sure { FenceMark::Closes } else { FenceMark::MayClose })
    }

    /// Judges marks that follow other text on their line.
    fn closes_code_line(&mut self, after: Cursor, line: &Line, is_last: bool) -> Read<bool> {
        let in_comment = !line.has_word && COMMENT_MARKS.contains(&line.last_visible());
        if std::mem::replace(&mut self.line_has_marks, true) || in_comment || self.mark != b'`' {
            return Ok(false);
        }
        let opens = if is_last {
            line.last_visible() == b':'
        } else {
            Self::after_words(after, self.mark, self.length, 0)?.is_some()
        };
        self.nested += usize::from(opens && self.language == Language::Markdown);
        let touches_code = !line.last.is_whitespace() && !line.in_quotes && !"'(:".contains(line.last);
        Ok(!opens && (is_last || touches_code && starts_prose(after)?))
    }

    /// Whether the fence is closed further on, and so was meant as one.
    pub fn will_close(&mut self, mut ahead: Cursor) -> Read<bool> {
        while !self.will_close
            && ahead.take(|byte| byte != b'\n').and(ahead.space()).and(ahead.peek())?.is_some()
        {
            if ahead.take(|byte| byte == self.mark)?.len() >= self.length {
                self.will_close = ends_line(ahead)?;
                break;
            }
        }
        Ok(self.will_close)
    }
}

fn language(cursor: &mut Cursor) -> Read<Language> {
    cursor.indent()?;
    let mut name = cursor.word("_-+#")?;
    // A file's name may stand for its language, as in `docs/README.md`.
    let mut ahead = *cursor;
    if let Some((_, extension)) = ahead.word("_-./:")?.rsplit_once('.')
        && !name.is_empty()
        && !extension.is_empty()
    {
        (name, *cursor) = (extension, ahead);
    }
    let is_markdown = ["markdown", "md", "mdx", "gfm"].iter().any(|known| name.eq_ignore_ascii_case(known));
    Ok(match name {
        "" => Language::None,
        _ if is_markdown => Language::Markdown,
        _ => Language::Other,
    })
}

/// Whether what follows a line's opening marks is a language, and not prose after a closer.
fn names_language(mut cursor: Cursor) -> Read<bool> {
    if cursor.peek()?.is_some_and(|next| next.is_ascii_lowercase() || next == b'{') {
        let rest = cursor.take(|byte| !b"\n<[{=".contains(&byte))?.trim_end();
        return Ok(!(rest.contains(' ') && rest.ends_with(['.', '!', '?', ':'])));
    }
    Ok(language(&mut cursor)? != Language::None && ends_line(cursor)?)
}

/// Whether what follows marks on a line of code is the reply going on, and not more code.
fn starts_prose(mut cursor: Cursor) -> Read<bool> {
    if formats::sees_opener(&cursor)? {
        return Ok(true);
    }
    cursor.eat_any(&[".", ","])?;
    let has_blank = !cursor.indent()?.is_empty();
    Ok(ends_line(cursor)? || has_blank && !cursor.word("")?.is_empty())
}
