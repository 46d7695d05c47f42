//! HTML as Markdown, in bounded time.
//!
//! Finding a page's article takes time that grows faster than the page, and parsing deeply nested
//! tags does too. A page that is too large or too deep for that has its tags stripped in one pass.

use dom_smoothie::{Config, Readability, TextMode};

/// The most that the depths of a page's elements may add up to, since the work follows that sum.
const MOST_WEIGHT: usize = 150_000;
const MOST_DEPTH: usize = 128;
const LONGEST_TAG: usize = 16 << 10;

/// Elements that hold no others, or that the next of their kind closes.
const FLAT: &str =
    "area base br col embed hr img input link meta source track wbr p li dt dd tr td th option";
const UNSEEN: [&str; 6] = ["script", "style", "svg", "template", "noscript", "title"];
const BLOCKS: &str =
    "p div br tr table ul ol dl dt dd pre blockquote section article header footer nav main hr form figure";

/// The page's title and text.
pub fn to_markdown(html: &str, url: &str) -> (String, String) {
    let outline = Outline::of(html);
    let config =
        Config { text_mode: TextMode::Markdown, max_elements_to_parse: MOST_WEIGHT, ..Config::default() };
    let article = outline
        .is_light
        .then(|| Readability::new(html, Some(url), Some(config)).ok()?.parse().ok())
        .flatten();
    match article.filter(|article| !article.text_content.trim().is_empty()) {
        Some(article) => (article.title, unescaped(article.text_content.trim())),
        None => (decoded(outline.title), tidy(&decoded(&outline.text))),
    }
}

/// What one pass over the tags tells.
struct Outline<'a> {
    title: &'a str,
    /// With its entities still encoded.
    text: String,
    is_light: bool,
}

impl<'a> Outline<'a> {
    fn of(html: &'a str) -> Self {
        let lower = html.to_ascii_lowercase();
        let mut outline = Self { title: "", text: String::new(), is_light: true };
        let (mut at, mut open, mut weight) = (0, Vec::new(), 0);
        while let Some(length) = html[at..].find('<') {
            outline.add_text(&html[at..at + length], open.contains(&"pre"));
            at += length + 1;
            let rest = &lower[at..];
            if !rest.starts_with(|c: char| c.is_ascii_alphabetic() || "/!?".contains(c)) {
                outline.text.push_str("&lt;");
                continue;
            }
            let end = if rest.starts_with("!--") { "-->" } else { ">" };
            let tag = &rest[..rest.find(end).map_or(rest.len(), |length| length + end.len())];
            let (is_closer, name) = (tag.starts_with('/'), tag.trim_start_matches('/'));
            let name =
                &name[..name.find(|c: char| !c.is_ascii_alphanumeric() && c != '-').unwrap_or(name.len())];
            at += tag.len();
            outline.add_tag(name, is_closer);
            // The parser compares every attribute of a tag with every other.
            outline.is_light &=
                tag.len() < LONGEST_TAG || tag.split_ascii_whitespace().count() < 256 || name.is_empty();
            if is_closer {
                open.truncate(open.iter().rposition(|known| *known == name).unwrap_or(open.len()));
            } else if UNSEEN.contains(&name) && !tag.ends_with("/>") {
                let inside =
                    &html[at..at + lower[at..].find(&format!("</{name}")).unwrap_or(html.len() - at)];
                outline.title =
                    if name == "title" && outline.title.is_empty() { inside } else { outline.title };
                weight += if matches!(name, "script" | "style") {
                    1
                } else {
                    inside.matches('<').count().saturating_pow(2) / 16
                };
                at += inside.len();
            } else {
                weight += open.len() + 1;
                if open.len() < MOST_DEPTH && !name.is_empty() && !FLAT.split(' ').any(|flat| flat == name) {
                    open.push(name);
                }
            }
            outline.is_light &= open.len() < MOST_DEPTH && weight < MOST_WEIGHT;
        }
        outline.add_text(&html[at..], false);
        outline
    }

    fn add_text(&mut self, text: &str, keeps_lines: bool) {
        for character in text.chars() {
            if keeps_lines || !character.is_ascii_whitespace() {
                self.text.push(character);
            } else if !self.text.ends_with([' ', '\n']) {
                self.text.push(' ');
            }
        }
    }

    fn add_tag(&mut self, name: &str, is_closer: bool) {
        match (name.as_bytes(), is_closer) {
            ([b'h', level @ b'1'..=b'6'], false) => {
                self.text.extend(["\n\n", &"#".repeat(usize::from(level - b'0')), " "])
            }
            ([b'h', b'1'..=b'6'], true) => self.text.push_str("\n\n"),
            (b"li", false) => self.text.push_str("\n- "),
            (b"td" | b"th", true) => self.text.push_str(" | "),
            _ if BLOCKS.split(' ').any(|block| block == name) => self.text.push('\n'),
            _ => {}
        }
    }
}

/// Has the HTML parser decode the entities in text that holds no tag.
fn decoded(text: &str) -> String {
    dom_query::Document::from(format!("<pre>{}</pre>", text.replace('<', "&lt;"))).text().trim().to_owned()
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

/// Drops the backslashes that guard prose against a Markdown renderer, since a model would copy them.
fn unescaped(markdown: &str) -> String {
    let mut out = String::with_capacity(markdown.len());
    let (mut characters, mut in_code, mut last) = (markdown.chars().peekable(), false, ' ');
    while let Some(character) = characters.next() {
        let escaped = characters.next_if(|next| character == '\\' && !in_code && next.is_ascii_punctuation());
        in_code ^= character == '`' && last != '`';
        out.push(escaped.unwrap_or(character));
        last = character;
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_article_loses_its_surroundings_and_keeps_its_links() {
        let prose =
            "The tide turns twice a day, at 4.5 metres (or so), and the boats go out with it. ".repeat(12);
        let html = format!(
            "<title>Tides</title><nav><a href=/>Home page</a></nav><script>alert(1)</script>\
             <article><h2>Times</h2><p>{prose}</p><p>See <a href=/table>the table</a>, <code>a\\.b</code>.</p></article>"
        );
        let (title, text) = to_markdown(&html, "https://example.com/a");
        assert_eq!(title, "Tides");
        for kept in ["## Times", "4.5 metres (or so)", "[the table](https://example.com/table)", "`a\\.b`"] {
            assert!(text.contains(kept), "{kept} in {text}");
        }
        assert!(!text.contains("Home page") && !text.contains("alert"));
    }

    #[test]
    fn a_page_too_deep_to_parse_still_gives_its_text() {
        let html = format!(
            "<title>A &amp; B</title>{}<h1>Caf&eacute;</h1><li>1 < 2<style>x</style>",
            "<div></x>".repeat(50_000)
        );
        assert_eq!(to_markdown(&html, "https://example.com"), ("A & B".into(), "# Café\n\n- 1 < 2\n".into()));
    }
}
