//! A shown call is never made, and a real one after it is.
//!
//! A CommonMark parser is the oracle. These differences from it are meant, and left out of its test:
//!
//! - A line after a blockquote or a table, with no mark of its own, is outside it.
//! - Inline code ends with its line, unless a call runs on.
//! - Backticks after words open or close a fence, and fences of one length nest.
//! - More is quoted: table rows, sentences, HTML's code elements, and indented text in lists.

use proptest::prelude::*;
use pulldown_cmark::{Event, Options, Parser, Tag};
use toolcall_proxy::extract::Reason;

use super::*;

const CALL: &str = r#"<tool_call>{"name": "get_weather", "arguments": {"city": "Oslo"}}</tool_call>"#;

fn tools() -> [Tool; 1] {
    [Tool::new("get_weather", r#"{"properties": {"city": {"type": "string"}}}"#)]
}

/// Whether CommonMark takes the byte at `offset` for code, a quotation or a table.
fn oracle_quotes(text: &str, offset: usize) -> bool {
    Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter().any(|(event, range)| {
        let quotes = matches!(
            event,
            Event::Code(_) | Event::Start(Tag::CodeBlock(_) | Tag::BlockQuote(_) | Tag::Table(_))
        );
        quotes && range.contains(&offset)
    })
}

fn prefixed(text: &str, first: &str, later: &str) -> String {
    format!("{first}{}", text.replace('\n', &format!("\n{later}")))
}

/// Markdown blocks that end by themselves.
fn block() -> impl Strategy<Value = String> {
    prop::sample::select(vec![
        "Some words.",
        "# A heading",
        "Run `ls | wc` first.",
        "- one\n- two",
        "> quoted",
        "```sh\nls\n```",
        "~~~\n```\n~~~",
        "````md\n```\nx\n```\n````",
        "```rust\n/// ```\n/// x\n/// ```\n```",
        "1. Step\n\n   ```\n   make\n   ```",
        "| a | b |\n|---|---|\n| 1 | 2 |",
        "Code:\n\n    indented",
        "<pre>\nx\n</pre>",
        "Use a <code> tag.",
        "---",
    ])
    .prop_map(str::to_owned)
}

/// Wraps text in one more construct. Some of these quote, and the oracle says which.
fn wrap(text: &str, how: usize) -> String {
    let ticks = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    let is_line = !text.contains(['\n', '`']);
    match how {
        0 => format!("{ticks}\n{text}\n{ticks}"),
        1 => format!("{ticks}markdown\n# Title\n\n{text}\n\nMore.\n{ticks}"),
        2 if !text.contains('~') => format!("~~~ xml\n{text}\n~~~"),
        3 => prefixed(text, "> ", "> "),
        4 => format!("Like this:\n\n{}", prefixed(text, "    ", "    ")),
        5 => format!("## Example\n{}", prefixed(text, "\t", "\t")),
        6 => prefixed(text, "- ", "  "),
        7 => format!("10. Step\n\n{}", prefixed(text, "    ", "    ")),
        8 if is_line => format!("Write `{text}`"),
        9 if is_line => format!("``a ` {text}``"),
        10 if is_line => format!("| a | b |\n|---|---|\n| x | {text} |"),
        11 if is_line => format!("a | b\n--|--\n{text} | x"),
        12 if is_line => format!("a | b\n:-:|--\nx | see: {text}"),
        _ => format!("Note.\n\n{text}"),
    }
}

fn tagged_examples() -> Vec<&'static str> {
    let all = examples::documented().into_iter().map(|(_, example)| example);
    all.filter(|example| whole(&[], example).calls.len() == 1).collect()
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn what_commonmark_quotes_is_no_call(
        (_, call) in prop::sample::select(examples::documented()),
        wraps in prop::collection::vec(0..14_usize, 1..4),
        before in prop::collection::vec(block(), 1..3),
        after in prop::collection::vec(block(), 0..2),
        newline in prop::sample::select(vec!["\n", "\r\n"]),
        size in 1..30_usize,
    ) {
        let shown = wraps.iter().fold(call.to_owned(), |text, how| wrap(&text, *how));
        let text = [before, vec![shown], after].concat().join("\n\n").replace('\n', newline);
        // Functionary's marker is no blockquote.
        if oracle_quotes(&text.replace(">>>", "xxx"), text.find("get_weather").unwrap()) {
            let extraction = play(Extractor::new(tools()), &text, &[size], Ending::Stop);
            prop_assert_eq!((calls(&extraction), &extraction.text), (vec![], &text));
        }
    }

    #[test]
    fn a_call_after_a_shown_one_is_made(
        call in prop::sample::select(tagged_examples()),
        how in prop::sample::select(vec![0, 1, 2, 3, 4, 5, 8, 9, 10, 11, 12]),
        blocks in prop::collection::vec(block(), 0..3),
        size in 1..30_usize,
    ) {
        let text = [vec!["First.".to_owned(), wrap(CALL, how)], blocks, vec![call.to_owned()]].concat().join("\n\n");
        let extraction = play(Extractor::new(tools()), &text, &[size], Ending::Stop);
        prop_assert_eq!(calls(&extraction), calls(&whole(&tools(), call)), "{}", text);
        prop_assert_eq!(extraction.rejections.iter().map(|one| one.reason).collect::<Vec<_>>(), [Reason::Quoted]);
    }
}

#[test]
fn quoting_as_models_write_it_holds_in_every_format() {
    let shapes = [
        "```markdown\n# Use\n\n```\nCALL\n```\n\nDone.\n```",
        "```md\n```\nCALL\n<tool_response>5</tool_response>\n```\n```",
        "```markdown\nLike this: ```xml\nx\n```\nCALL\n```",
        "See:```\nCALL\n```",
        "```\nfoo```\nCALL\n```\nbar\n```",
        "```py\n'''\n    ```\nCALL\n    ```\n'''\n```",
        "Type `CALL` there",
        "> CALL",
        "A model writes CALL to look it up.",
        "Use, e.g. CALL for that!",
        "模型会写 CALL 来查询。",
        "<pre>\nCALL\n</pre>",
        "Write <code class=\"x\">see\nCALL\n</code> there",
        "<think>It has `</think>` and\nCALL\nbut no.</think>Fine.",
        "Hm.\n<think>\nCALL\nNo.</think>Fine.",
    ];
    for (shape, call) in
        shapes.iter().flat_map(|shape| tagged_examples().into_iter().map(move |call| (shape, call)))
    {
        let text = shape.replace("CALL", call);
        for size in [1, usize::MAX] {
            let shown = play(Extractor::new(tools()), &text, &[size], Ending::Stop);
            assert!(shown.calls.is_empty() && shown.text == text, "{text}");
            assert!(!shown.rejections.is_empty(), "not logged: {text}");
            let made = play(Extractor::new(tools()), &format!("{text}\n\n{CALL}"), &[size], Ending::Stop);
            assert_eq!(calls(&made), calls(&whole(&tools(), CALL)), "{text}");
        }
    }
}

#[test]
fn a_quotation_is_released_as_it_comes() {
    let mut extractor = Extractor::new(tools());
    let text = format!("See:\n```\n{}", CALL.replace("Oslo", &"long ".repeat(100)));
    let shown: String = text.split_inclusive(' ').map(|word| extractor.push(word).to_owned()).collect();
    assert_eq!(shown, text);
}

#[test]
fn prose_is_never_more_than_a_word_behind() {
    let lines = [
        "He said \"stop: now\" and then went on and on.",
        "Use a <code> tag, or a Vec<Code> where a < b holds.",
        "A lone ` tick, and then many more words after it.",
        "| a table | with some words |\n|---|---|\n| and more | of them |",
        "> a quotation with some words in it",
        "```sh\nls\n```and then the reply goes on for a while.",
        "```sh\nls``` And then the reply goes on for a while.",
        "Like this: ~~~ and then some more words.",
        "- a list item with [a link](x) and more words",
    ];
    for line in lines {
        let (mut extractor, text, mut shown) = (Extractor::new(tools()), format!("Well.\n{line}"), 0);
        let mut sent = 0;
        for word in text.split_inclusive([' ', '\n']) {
            shown += extractor.push(word).len();
            assert!(shown >= sent, "{:?} is held in {text:?}", &text[shown..sent]);
            sent += word.len();
        }
    }
}

#[test]
fn a_copy_is_known_under_any_line_numbers() {
    let call = "<tool_call>\n<function=get_weather>\n<parameter=city>\nOslo\n\n3\n</parameter>\n</function>\n</tool_call>";
    let is_made = |result: &str| {
        let mut extractor = Extractor::new(tools());
        extractor.push(call);
        !extractor.finish_with_results(Ending::Stop, &[result]).calls.is_empty()
    };
    for gutter in ["N|", "     N\t", "  N→", "0000N| ", "LN: ", "docs/a.md:N:", "N#kq|", "+", "    ", "N. "]
    {
        let lines =
            call.lines().zip(8..).map(|(line, number)| gutter.replace('N', &number.to_string()) + line);
        let file = lines.collect::<Vec<_>>().join("\r\n");
        let encoded = json!({"content": file}).to_string().replace('<', "\\u003c");
        assert!(!is_made(&file) && !is_made(&encoded), "{gutter}");
        assert!(is_made(&file.replace("Oslo", "New Oslo")), "{gutter}");
    }
}

#[test]
fn a_quotation_starts_at_the_same_place_wherever_the_cuts_fall() {
    for text in [
        "{''\\get_weather{}",
        "|\r{\"name\": \"get_weather\"}</tool_call>",
        "|get_weather{}",
        "See <code>get_weather{}</code>.",
        "a | b\n-|-\nc |get_weather{}",
    ] {
        for size in 1..text.len() {
            let cut =
                super::play(Extractor::new(tools()), text, &[size], toolcall_proxy::extract::Ending::Stop);
            assert_eq!(cut, super::whole(&tools(), text), "{text:?} in pieces of {size}");
        }
    }
}
