//! HTML as Markdown, in bounded time and memory.
//!
//! Parsing tangled tags, and finding a page's article, take time that grows faster than the page,
//! and a small page can have one long string copied many times. A page that would cost too much
//! has its tags stripped in one pass instead.

use std::cell::Cell;
use std::time::{Duration, Instant};

use dom_query::{Document, Element, NodeId};
use dom_smoothie::{Config, Readability, TextMode};
use html5ever::TokenizerResult;
use html5ever::tokenizer::{BufferQueue, Token, TokenSink, TokenSinkResult, Tokenizer};
use html5ever::tree_builder::{TreeBuilder, TreeBuilderOpts};

use super::strip;

const MAX_NODES: usize = 60_000;
/// Four for each node. They take 40 bytes each, in up to three copies of the tree.
const MAX_ATTRIBUTES: usize = 4 * MAX_NODES;
const MAX_DEPTH: usize = 128;
/// The most that the depths of a page's nodes may add up to, since finding the article follows that sum.
const MAX_WEIGHT: usize = 400_000;
/// The bytes that copies may add to a page: enough to make 40,000 ordinary links absolute.
const MAX_GROWTH: usize = 4 << 20;
/// JSON-LD gives us only a title, and takes many times its size to read.
const MAX_JSON_LD: usize = 256 << 10;
/// Some tangles cost time and add no nodes. An ordinary page of any allowed size takes far less.
const MAX_PARSING: Duration = Duration::from_millis(300);

/// The page's title and text.
pub fn to_markdown(html: &str, url: &str) -> (String, String) {
    let article = parse(html, url).and_then(|page| {
        let config = Config {
            text_mode: TextMode::Markdown,
            max_elements_to_parse: MAX_NODES,
            disable_json_ld: page.select("script[type='application/ld+json']").text().len() > MAX_JSON_LD,
            ..Config::default()
        };
        Readability::with_document(page, Some(url), Some(config)).ok()?.parse().ok()
    });
    match article.filter(|article| !article.text_content.trim().is_empty()) {
        Some(article) => (article.title, unescaped(article.text_content.trim())),
        None => strip::title_and_text(html),
    }
}

/// Parses a little at a time, and gives up on a page that proves too costly.
pub fn parse(html: &str, url: &str) -> Option<Document> {
    let options = TreeBuilderOpts { scripting_enabled: false, ..TreeBuilderOpts::default() };
    let builder = LimitedBuilder {
        inner: TreeBuilder::new(Document::default(), options),
        attributes: Cell::new(0),
        widest_tag: Cell::new(0),
    };
    let tokenizer = Tokenizer::new(builder, Default::default());
    let (input, started, mut rest) = (BufferQueue::default(), Instant::now(), html);
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(rest.ceil_char_boundary(1024));
        input.push_back(piece.into());
        while !matches!(tokenizer.feed(&input), TokenizerResult::Done) {}
        if tokenizer.sink.is_full() || started.elapsed() > MAX_PARSING {
            return None;
        }
        tokenizer.sink.inner.sink.errors.borrow_mut().clear();
        rest = after;
    }
    tokenizer.end();
    let page = tokenizer.sink.inner.sink;
    is_light(&page, url, html.len() + MAX_GROWTH).then_some(page)
}

/// Stops building at the token that fills the tree, since any one can reopen every unclosed formatting tag.
struct LimitedBuilder {
    inner: TreeBuilder<NodeId, Document>,
    /// An upper estimate of how many the tree has.
    attributes: Cell<usize>,
    /// The most attributes that any tag has had.
    widest_tag: Cell<usize>,
}

impl LimitedBuilder {
    fn is_full(&self) -> bool {
        self.inner.sink.tree.len() > MAX_NODES || self.attributes.get() > MAX_ATTRIBUTES
    }
}

impl TokenSink for LimitedBuilder {
    type Handle = NodeId;

    fn process_token(&self, token: Token, line: u64) -> TokenSinkResult<NodeId> {
        if self.is_full() {
            return TokenSinkResult::Continue;
        }
        let own = if let Token::TagToken(tag) = &token { tag.attrs.len() } else { 0 };
        self.widest_tag.update(|widest| widest.max(own));
        let before = self.inner.sink.tree.len();
        let result = self.inner.process_token(token, line);
        // Each node beyond the token's own may be a clone of the widest tag.
        let clones = self.inner.sink.tree.len().saturating_sub(before + 1);
        self.attributes.update(|count| count + own + clones * self.widest_tag.get());
        result
    }

    fn end(&self) {
        self.inner.end();
    }

    fn adjusted_current_node_present_but_not_in_html_namespace(&self) -> bool {
        self.inner.adjusted_current_node_present_but_not_in_html_namespace()
    }
}

/// Whether the article is quick to find, and its attributes, URLs and line prefixes fit in `max_bytes`.
fn is_light(page: &Document, url: &str, max_bytes: usize) -> bool {
    let base = url.len() + page.base_uri().map_or(0, |base| base.len());
    let (mut waiting, mut weight, mut bytes) = (vec![(page.root(), 0, 0)], 0, 0_usize);
    while let Some((node, depth, mut prefix)) = waiting.pop() {
        let text = if node.is_text() { node.text() } else { Default::default() };
        // Each element's text is read once for every element around it.
        weight += depth * (1 + text.len() / 256);
        let lines = 1 + text.matches('\n').count();
        bytes = bytes.saturating_add(lines.saturating_mul(prefix));
        if let Some(element) = node.element_ref() {
            // Clones share their values in the tree, but not once they are written out.
            let attributes = element.attrs.iter().map(|attr| attr.name.local.len() + attr.value.len());
            bytes = bytes.saturating_add(attributes.sum());
            bytes = bytes.saturating_add(url_count(&element).saturating_mul(base));
            prefix += prefix_length(&element);
            let template = element.template_contents.and_then(|id| page.tree.get(&id));
            waiting.extend(template.map(|contents| (contents, depth + 1, prefix)));
        }
        if depth > MAX_DEPTH || weight > MAX_WEIGHT || bytes > max_bytes {
            return false;
        }
        waiting.extend(node.children_it(false).map(|child| (child, depth + 1, prefix)));
    }
    true
}

/// The most URLs of this element that may be made absolute.
fn url_count(element: &Element) -> usize {
    match &*element.name.local {
        "a" => 1,
        // A `src`, a `poster` and a `srcset`, which for a lazy image is taken from any attribute.
        "img" | "picture" | "figure" | "video" | "audio" | "source" => {
            3 + element.attrs.iter().map(|attr| attr.value.matches(',').count()).max().unwrap_or(0)
        }
        _ => 0,
    }
}

/// The most that Markdown repeats on each line inside this element: a marker, or a code fence's language.
fn prefix_length(element: &Element) -> usize {
    let marker = match &*element.name.local {
        "blockquote" => "> ".len(),
        "ul" => 4,
        "ol" => "999999999. ".len(),
        _ => 0,
    };
    let languages = element.attrs.iter().filter(|attr| attr.name.local.starts_with("data-lang"));
    marker + languages.map(|attr| attr.value.len()).sum::<usize>()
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
        assert!(parse(&html, "").is_none());
        assert_eq!(to_markdown(&html, "https://example.com").1.matches('x').count(), 6000);
    }

    #[test]
    fn a_page_that_multiplies_its_own_bytes_is_not_parsed() {
        let (url, long) = (format!("https://example.com/{}/", "p".repeat(2000)), "p".repeat(20_000));
        let many: String = (0..400).map(|number| format!(" a{number}")).collect();
        let lines = format!("<pre>{}", "x\n".repeat(40_000));
        for (way, start, repeated, times) in [
            ("base", format!("<base href='/{long}/'>"), "<a href=x>l</a>", 400),
            ("page URL", String::new(), "<a href=x>l</a>", 2500),
            ("images", String::new(), "<img src=x>", 2500),
            ("srcset", format!("<img srcset='{}'>", "x, ".repeat(3000)), "", 0),
            ("lazy srcset", format!("<img data-set='{}'>", "x.png 1x, ".repeat(3000)), "", 0),
            ("cloned value", format!("<p><b title={long}>"), "<p>x", 400),
            ("cloned name", format!("<p><b {long}>"), "<p>x", 400),
            ("clones in a template", format!("<template><p><b title={long}>"), "<p>x", 400),
            ("cloned attributes", format!("<p><b{many}>"), "<p>x", 700),
            ("quotes", "<blockquote>".repeat(100), &lines, 1),
            ("lists", "<ol start=999999999><li>".repeat(50), &lines, 1),
            ("language", format!("<div data-lang={long}>"), "<pre>x</pre>", 400),
        ] {
            assert!(parse(&(start + &repeated.repeat(times)), &url).is_none(), "{way}");
        }
    }

    #[test]
    fn a_long_list_of_ordinary_links_is_parsed() {
        let html = format!("<ul>{}", "<li><a href=x class=link>l</a>".repeat(1000));
        assert!(parse(&html, &format!("https://example.com/{}/", "p".repeat(200))).is_some());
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
