//! HTML as Markdown, in bounded time.
//!
//! Parsing tangled tags, and finding a page's article, take time that grows faster than the page.
//! A page that would cost too much for that has its tags stripped in one pass instead.

use std::time::{Duration, Instant};

use dom_query::Document;
use dom_smoothie::{Config, Readability, TextMode};
use html5ever::tendril::TendrilSink;

use super::strip;

const MOST_NODES: usize = 60_000;
const MOST_DEPTH: usize = 128;
/// The most that the depths of a page's nodes may add up to, since finding the article follows that sum.
const MOST_WEIGHT: usize = 400_000;
/// Some tangles cost time and add no nodes. An ordinary page of any allowed size takes far less.
const MOST_PARSING: Duration = Duration::from_millis(300);

/// The page's title and text.
pub fn to_markdown(html: &str, url: &str) -> (String, String) {
    let config =
        Config { text_mode: TextMode::Markdown, max_elements_to_parse: MOST_NODES, ..Config::default() };
    let article = parse(html)
        .and_then(|page| Readability::with_document(page, Some(url), Some(config)).ok()?.parse().ok());
    match article.filter(|article| !article.text_content.trim().is_empty()) {
        Some(article) => (article.title, unescaped(article.text_content.trim())),
        None => strip::title_and_text(html),
    }
}

/// Parses a little at a time, and gives up on a page that proves too costly.
pub fn parse(mut html: &str) -> Option<Document> {
    let mut options = html5ever::ParseOpts::default();
    options.tree_builder.scripting_enabled = false;
    let (mut parser, started) = (html5ever::parse_document(Document::default(), options), Instant::now());
    while !html.is_empty() {
        let (piece, rest) = html.split_at(html.ceil_char_boundary(1024));
        parser.process(piece.into());
        if parser.tokenizer.sink.sink.tree.len() > MOST_NODES || started.elapsed() > MOST_PARSING {
            return None;
        }
        html = rest;
    }
    Some(parser.finish()).filter(is_light)
}

fn is_light(page: &Document) -> bool {
    let (mut waiting, mut weight) = (vec![(page.root(), 0)], 0);
    while let Some((node, depth)) = waiting.pop() {
        // Each element's text is read once for every element around it.
        let length = if node.is_text() { node.text().len() } else { 0 };
        weight += depth * (1 + length / 256);
        if depth > MOST_DEPTH || weight > MOST_WEIGHT {
            return false;
        }
        waiting.extend(node.children_it(false).map(|child| (child, depth + 1)));
    }
    true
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
    fn a_page_whose_tree_outgrows_it_is_not_parsed() {
        // The parser opens every unclosed `b` again inside each later `div`.
        let html: String = (0..6000).map(|number| format!("<div><b id={number}>x</div>")).collect();
        assert!(parse(&html).is_none());
        assert_eq!(to_markdown(&html, "https://example.com").1.matches('x').count(), 6000);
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
