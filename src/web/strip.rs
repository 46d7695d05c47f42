//! A page's text by one pass over its tags, with no tree.

use std::cell::RefCell;

use html5ever::tokenizer::{BufferQueue, Token, TokenSink, TokenSinkResult, Tokenizer};

const UNSEEN: [&str; 6] = ["script", "style", "svg", "template", "noscript", "title"];
const BLOCKS: [&str; 16] = [
    "p",
    "div",
    "br",
    "hr",
    "tr",
    "ul",
    "ol",
    "dt",
    "dd",
    "pre",
    "blockquote",
    "section",
    "article",
    "header",
    "footer",
    "nav",
];

pub fn title_and_text(html: &str) -> (String, String) {
    let lower = html.to_ascii_lowercase();
    let (mut title, mut text) = ("", Text::default());
    let mut at = 0;
    while let Some(length) = html[at..].find('<') {
        text.add(&html[at..at + length]);
        at += length + 1;
        let rest = &lower[at..];
        if !rest.starts_with(|c: char| c.is_ascii_alphabetic() || "/!?".contains(c)) {
            text.add("<");
            continue;
        }
        let end = if rest.starts_with("!--") { "-->" } else { ">" };
        let tag = &rest[..rest.find(end).map_or(rest.len(), |length| length + end.len())];
        let (is_closer, name) = (tag.starts_with('/'), tag.trim_start_matches('/'));
        let name = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').next().unwrap_or_default();
        at += tag.len();
        text.add_tag(name, is_closer);
        if UNSEEN.contains(&name) && !is_closer && !tag.ends_with("/>") {
            let length = lower[at..].find(&format!("</{name}")).unwrap_or(html.len() - at);
            if name == "title" && title.is_empty() {
                title = &html[at..at + length];
            }
            at += length;
        }
    }
    text.add(&html[at..]);
    (decoded(title), tidy(&decoded(&text.encoded)))
}

#[derive(Default)]
struct Text {
    /// With its entities as they were written.
    encoded: String,
    keeps_spacing: bool,
}

impl Text {
    fn add(&mut self, text: &str) {
        for character in text.chars() {
            if self.keeps_spacing || !character.is_ascii_whitespace() {
                self.encoded.push(character);
            } else if !self.encoded.ends_with([' ', '\n']) {
                self.encoded.push(' ');
            }
        }
    }

    fn add_tag(&mut self, name: &str, is_closer: bool) {
        match (name.as_bytes(), is_closer) {
            ([b'h', level @ b'1'..=b'6'], false) => {
                self.encoded.extend(["\n\n", &"#".repeat(usize::from(level - b'0')), " "])
            }
            ([b'h', b'1'..=b'6'], true) => self.encoded.push_str("\n\n"),
            (b"li", false) => self.encoded.push_str("\n- "),
            (b"td" | b"th", true) => self.encoded.push_str(" | "),
            _ if BLOCKS.contains(&name) => self.encoded.push('\n'),
            _ => {}
        }
        if name == "pre" {
            self.keeps_spacing = !is_closer;
        }
    }
}

/// Has the HTML tokenizer decode the entities in text that holds no tag.
fn decoded(text: &str) -> String {
    let (tokenizer, input) =
        (Tokenizer::new(Characters::default(), Default::default()), BufferQueue::default());
    input.push_back(text.replace('<', "&lt;").into());
    _ = tokenizer.feed(&input);
    tokenizer.end();
    tokenizer.sink.0.borrow().trim().to_owned()
}

/// Keeps only text. A tree would also keep an error for each bad character.
#[derive(Default)]
struct Characters(RefCell<String>);

impl TokenSink for Characters {
    type Handle = ();

    fn process_token(&self, token: Token, _line: u64) -> TokenSinkResult<()> {
        if let Token::CharacterTokens(text) = token {
            self.0.borrow_mut().push_str(&text);
        }
        TokenSinkResult::Continue
    }
}

/// Leaves at most one blank line between paragraphs.
fn tidy(text: &str) -> String {
    let mut out = String::new();
    for line in text.lines().map(str::trim_end) {
        if !line.is_empty() || !out.ends_with("\n\n") {
            out.extend([line, "\n"]);
        }
    }
    out
}
