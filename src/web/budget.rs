//! Cuts results and pages to what a small context can hold. All lengths are in characters.

use super::page::Page;

const TITLE: usize = 200;
const SNIPPET: usize = 400;
const PAGE: usize = 2_000_000;

pub fn head(text: &str, length: usize) -> &str {
    &text[..text.char_indices().nth(length).map_or(text.len(), |(at, _)| at)]
}

fn tail(text: &str, length: usize) -> &str {
    &text[text.char_indices().rev().take(length).last().map_or(text.len(), |(at, _)| at)..]
}

pub fn one_line(text: &str, length: usize) -> String {
    let line = head(text, 4 * length).split_whitespace().collect::<Vec<_>>().join(" ");
    let kept = head(&line, length);
    if kept.len() < line.len() { format!("{kept}…") } else { line }
}

pub fn clip_hit(hit: Page) -> Page {
    Page { title: one_line(&hit.title, TITLE), text: one_line(&hit.text, SNIPPET), url: hit.url }
}

pub fn clip_page(page: Page) -> Page {
    Page {
        title: one_line(&page.title, TITLE),
        text: head(&without_inline_images(&page.text), PAGE).to_owned(),
        url: page.url,
    }
}

/// One embedded image can be longer than the whole budget.
fn without_inline_images(text: &str) -> String {
    let mut pieces = text.split("](data:");
    let mut out = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let end =
            piece.find(|c: char| c == ')' || c.is_whitespace()).filter(|end| piece[*end..].starts_with(')'));
        out.extend(end.map_or(["](data:", piece], |end| ["](image", &piece[end..]]));
    }
    out
}

/// The part of a page to show, and whether any of it is left out.
pub fn excerpt(text: &str, limit: usize, offset: usize) -> (String, bool) {
    let (limit, total) = (limit.clamp(2_000, 500_000), text.chars().count());
    let rest = &text[head(text, offset).len()..];
    if offset > 0 && rest.is_empty() {
        return (
            format!("[The page has only {total} characters, so nothing follows offset {offset}.]"),
            true,
        );
    }
    if total - offset.min(total) <= limit {
        return (rest.to_owned(), offset > 0);
    }
    // A cut moves inward to a line end, unless that costs half of its part.
    let start = head(rest, if offset == 0 { limit * 3 / 4 } else { limit });
    let start = start.rfind('\n').filter(|at| *at > start.len() / 2).map_or(start, |at| &start[..=at]);
    let next = offset + start.chars().count();
    let advice = format!("To read on, call web_extract with this URL and offset {next}.");
    if offset > 0 {
        return (
            format!("{start}\n\n[TRUNCATED] Showing characters {offset} to {next} of {total}. {advice}"),
            true,
        );
    }
    let end = tail(text, limit / 4);
    let end = end.find('\n').filter(|at| *at < end.len() / 2).map_or(end, |at| &end[at + 1..]);
    let last = end.chars().count();
    let footer =
        format!("[TRUNCATED] Showing the first {next} and the last {last} of {total} characters. {advice}");
    (format!("{start}\n\n[... {} characters left out ...]\n\n{end}\n\n{footer}", total - next - last), true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn following_the_footers_reads_every_character_once() {
        let text: String = (0..1500).map(|line| format!("línea {line}\n")).collect();
        let (first, is_cut) = excerpt(&text, 1, 0);
        assert!(is_cut && first.contains("línea 1499\n") && first.chars().count() < 2_300);

        let (mut read, mut part) = (String::new(), first);
        while let Some((shown, footer)) = part.split_once("\n\n[") {
            read.push_str(shown);
            let offset = footer.rsplit(' ').next().unwrap().trim_end_matches('.').parse().unwrap();
            part = excerpt(&text, 1, offset).0;
        }
        assert_eq!(read + &part, text);
    }

    #[test]
    fn a_short_page_is_whole_but_for_its_embedded_images() {
        let page = clip_page(Page {
            text: "a ![cat](data:image/png;base64,AAAA) b ](data: c".into(),
            ..Page::default()
        });
        assert_eq!(excerpt(&page.text, 15_000, 0), ("a ![cat](image) b ](data: c".into(), false));
    }
}
