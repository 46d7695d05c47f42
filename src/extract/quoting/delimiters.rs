//! What opens and closes an enclosure: elements, comments, here-documents and quote marks.

use crate::extract::syntax::disclaimer::{has_word, says_example, says_not_to_call, words};

/// Each opens and closes wherever it stands.
const PAIRS: [(&str, &str); 9] = [
    ("<!--", "-->"),
    ("<![CDATA[", "]]>"),
    ("{{!--", "--}}"),
    ("--[[", "]]"),
    ("=begin", "=end"),
    ("“", "”"),
    ("«", "»"),
    ("「", "」"),
    ("『", "』"),
];
/// These are also globs and operators, so they count only with a blank on one side.
const SPACED_PAIRS: [(&str, &str); 8] = [
    ("/**", "*/"),
    ("/*", "*/"),
    ("{#", "#}"),
    ("<#", "#>"),
    ("(*", "*)"),
    ("{-", "-}"),
    ("#|", "|#"),
    ("@'", "'@"),
];
const TRIPLE_QUOTES: [&str; 2] = ["\"\"\"", "'''"];
/// Elements as HTML, BBCode, LaTeX and Jinja write them: what precedes the name in an opener and in a closer, and
/// what ends the tag.
const TAGS: [(&str, &str, &str); 4] =
    [("<", "</", ">"), ("[", "[/", "]"), ("\\begin{", "\\end{", "}"), ("{% ", "{% end", "%}")];
const LONGEST_TAG: usize = 256;

/// An element that is named after one of these wraps a real call, unless it also says that it is an example.
const WRAPPERS: [&str; 11] = [
    "tool",
    "call",
    "function",
    "action",
    "answer",
    "response",
    "output",
    "toolcall",
    "functioncall",
    "tooluse",
    "invoke",
];
const STRING_PREFIXES: [&str; 9] = ["f", "r", "b", "u", "l", "rf", "fr", "rb", "br"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Opened {
    Element(Box<str>),
    /// BBCode's tag, or more often any words in square brackets.
    Bracketed(Box<str>),
    /// A comment or a quotation, known by its closer.
    Until(&'static str),
    HereDocument(Box<str>),
}

pub enum Delimiter {
    Opens(Opened),
    /// It is as likely to be something else, so it quotes only if its closer comes.
    MayOpen(Opened),
    Closes(Opened),
    /// It closes what it would open, if that is open.
    Either(Opened),
    /// A tag that encloses nothing, or that quotes nothing.
    Neither,
}

impl Opened {
    pub fn is_example(&self) -> bool {
        matches!(self, Self::Element(name) if says_example(name))
    }

    /// Whether a second opener of its kind starts another inside it.
    pub fn nests(&self) -> bool {
        match self {
            Self::Element(_) => true,
            Self::Until(quote_mark) => quote_mark.chars().count() == 1,
            Self::Bracketed(_) | Self::HereDocument(_) => false,
        }
    }

    /// Whether it can hardly be a stray, as a lone quote mark or a type's parameter can.
    pub fn is_deliberate(&self) -> bool {
        match self {
            Self::Element(name) => says_example(name),
            Self::Bracketed(_) => false,
            Self::Until(closer) => closer.chars().count() > 1,
            Self::HereDocument(_) => true,
        }
    }
}

/// The delimiter that `text` starts with, and its length. `before` is the character before it.
pub fn delimiter(text: &str, before: char) -> Option<(Delimiter, usize)> {
    if text.starts_with([',', '.', ':', '?', '!']) {
        return None;
    }
    if let Some(prefix) = string_prefix(text, before) {
        return quote(&text[prefix..], before).map(|(delimiter, length)| (delimiter, prefix + length));
    }
    pair(text, before)
        .or_else(|| quote(text, before))
        .or_else(|| here_document(text))
        .or_else(|| tag(text, before))
}

/// The length of the prefix, if `text` starts as `f"…"` does.
pub fn string_prefix(text: &str, before: char) -> Option<usize> {
    let length = text.bytes().take(3).position(|byte| byte == b'"')?;
    let is_prefix = STRING_PREFIXES.iter().any(|prefix| prefix.eq_ignore_ascii_case(&text[..length]));
    (is_prefix && may_precede_quotation(before)).then_some(length)
}

fn may_precede_quotation(before: char) -> bool {
    before.is_whitespace() || "([{=:,@".contains(before)
}

/// As much of the line as a delimiter is judged by.
fn rest_of_line(text: &str) -> &str {
    text[..text.floor_char_boundary(LONGEST_TAG)].lines().next().unwrap_or_default()
}

fn pair(text: &str, before: char) -> Option<(Delimiter, usize)> {
    let opens = |opener: &str, closer| Some((Delimiter::Opens(Opened::Until(closer)), opener.len()));
    let closes = |closer: &'static str| Some((Delimiter::Closes(Opened::Until(closer)), closer.len()));
    for (opener, closer) in PAIRS {
        if text.starts_with(opener) {
            return opens(opener, closer);
        } else if text.starts_with(closer) {
            return closes(closer);
        }
    }
    let ends_or_is_spaced = |rest: &str| rest.chars().next().is_none_or(char::is_whitespace);
    for (opener, closer) in SPACED_PAIRS {
        if let Some(after) = text.strip_prefix(opener) {
            if ends_or_is_spaced(after) && !before.is_alphanumeric() {
                return opens(opener, closer);
            }
            // `(*pointer)` and `{#anchor}` end within their word.
            let word = rest_of_line(after).split(' ').next().unwrap_or_default();
            if before.is_whitespace() && word.starts_with(char::is_alphabetic) && !word.contains(&closer[1..])
            {
                return Some((Delimiter::MayOpen(Opened::Until(closer)), opener.len()));
            }
        } else if let Some(after) = text.strip_prefix(closer) {
            // In `src/*/` it ends a glob.
            if before.is_whitespace() || before == '>' || ends_or_is_spaced(after) && !"/*".contains(before) {
                return closes(closer);
            }
        }
    }
    None
}

fn quote(text: &str, before: char) -> Option<(Delimiter, usize)> {
    if let Some(marks) = TRIPLE_QUOTES.into_iter().find(|marks| text.starts_with(marks)) {
        return Some((Delimiter::Either(Opened::Until(marks)), marks.len()));
    }
    let after = text.strip_prefix('"').filter(|_| before != '\\')?;
    let quotation = Opened::Until("\"");
    let starts_words = after.starts_with(char::is_alphanumeric) || before == ' ' && is_short_quotation(after);
    let delimiter = match (may_precede_quotation(before), starts_words) {
        (true, true) => Delimiter::Opens(quotation),
        (true, false) => Delimiter::Either(quotation),
        (false, _) => Delimiter::Closes(quotation),
    };
    Some((delimiter, 1))
}

/// Whether the text after a quote mark touches both that and the next one on its line.
fn is_short_quotation(after: &str) -> bool {
    rest_of_line(after).split_once('"').is_some_and(|(inner, _)| !inner.is_empty() && inner.trim() == inner)
}

/// `<<EOF`, `<<-'end of text'` and their like.
fn here_document(text: &str) -> Option<(Delimiter, usize)> {
    let line = rest_of_line(text.strip_prefix("<<")?);
    let start = line.trim_start_matches(['<', '-', '~', ' ', '\\']);
    let quoted = ['\'', '"'].into_iter().find_map(|mark| start.strip_prefix(mark)?.split_once(mark));
    let (word, rest) = quoted.unwrap_or_else(|| start.split_at(leading_name(start, "_-").len()));
    if word.is_empty() {
        return None;
    }
    let may_be_shift = word.len() < 2 || word.contains(char::is_lowercase) && line.starts_with(' ');
    let opened = Opened::HereDocument(word.into());
    let delimiter =
        if quoted.is_none() && may_be_shift { Delimiter::MayOpen(opened) } else { Delimiter::Opens(opened) };
    Some((delimiter, "<<".len() + line.len() - rest.len()))
}

fn tag(text: &str, before: char) -> Option<(Delimiter, usize)> {
    let (opener, closer, end) =
        TAGS.into_iter().find(|tag| text.starts_with(tag.0) || text.starts_with(tag.1))?;
    let is_closer = text.starts_with(closer);
    let start = if is_closer { closer.len() } else { opener.len() };
    let name = leading_name(&text[start..], "_-:.|");
    let after_name = &text[start + name.len()..];
    if name.is_empty()
        || !after_name.starts_with(|c: char| c.is_whitespace() || "=/".contains(c) || end.starts_with(c))
    {
        return None;
    }
    let attributes = rest_of_line(after_name).split_once(end).map(|(attributes, _)| attributes);
    // Words in square brackets are prose, and so is what follows a tag that does not end on its line.
    let length = match attributes {
        Some(attributes) if opener != "[" => start + name.len() + attributes.len() + end.len(),
        _ if opener == "[" => 1,
        _ => start + name.len(),
    };
    let element = || {
        if opener == "[" {
            Opened::Bracketed(name.to_lowercase().into())
        } else {
            Opened::Element(words(name).join("_").into())
        }
    };
    // Whatever its name, an element that declares a namespace is part of a document.
    let only_wraps = is_wrapper(name) && !attributes.is_some_and(|attributes| attributes.contains("xmlns"));
    let delimiter = if is_closer {
        Delimiter::Closes(element())
    } else if only_wraps || attributes.is_some_and(|attributes| attributes.ends_with('/')) {
        Delimiter::Neither
    } else if !before.is_alphanumeric() && rest_of_line(&text[length..]).trim().is_empty() {
        Delimiter::Opens(element())
    } else {
        // A sentence may mention it, and fused to a word it may be a type's parameter.
        Delimiter::MayOpen(element())
    };
    Some((delimiter, length))
}

fn leading_name<'a>(text: &'a str, also: &str) -> &'a str {
    let text = &text[..text.floor_char_boundary(64)];
    let name = text.split(|c: char| !c.is_alphanumeric() && !also.contains(c)).next().unwrap_or_default();
    if name.starts_with(|c: char| c.is_alphabetic() || c == '_' || c == '|') { name } else { "" }
}

fn is_wrapper(name: &str) -> bool {
    has_word(name, &WRAPPERS) && !says_not_to_call(name) && !says_result(name)
}

/// The model's own response or output may hold a call that it means. A tool's is only retold.
fn says_result(name: &str) -> bool {
    has_word(name, &["result", "observation"])
        || has_word(name, &["response", "output"])
            && has_word(name, &["tool", "function", "call", "toolcall"])
}
