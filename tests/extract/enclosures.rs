//! A call in any enclosure is never made, and one after any closed enclosure is.

use proptest::prelude::*;
use toolcall_proxy::extract::Reason;

use super::*;

fn tools() -> [Tool; 1] {
    let types = json!({"city": {"type": "string"}, "days": {"type": "integer"}});
    [Tool::new("get_weather", json!({"properties": types}).to_string())]
}

/// A call in each format that is made wherever nothing quotes it.
fn call() -> impl Strategy<Value = &'static str> {
    let is_marked = |call: &&str| {
        call.ends_with('>') && whole(&tools(), &format!("Words. {call}\nMore.")).calls.len() == 1
    };
    let calls: Vec<_> = examples::documented().into_iter().map(|(_, call)| call).filter(is_marked).collect();
    assert!(calls.len() > 20);
    prop::sample::select(calls)
}

/// What stands before and after the enclosed text.
fn enclosure() -> impl Strategy<Value = (String, String)> {
    let fixed = [
        ("<!--\n", "\n-->"),
        ("<![CDATA[\n", "\n]]>"),
        ("/*\n", "\n*/"),
        ("TEXT = \"\"\"\n", "\n\"\"\""),
        ("s = '''\n", "\n'''"),
        ("It says: \"\n", "\n\""),
        ("It says: “", "”"),
        ("$text = @\"\n", "\n\"@"),
        ("[code]\n", "\n[/code]"),
        ("\\begin{verbatim}\n", "\n\\end{verbatim}"),
        ("{% raw %}\n", "\n{% endraw %}"),
        ("{#\n", "\n#}"),
        ("/*Example:\n", "\n*/"),
        ("/* Example:\n", "\nend*/"),
        ("It says \"Call the \"run\" or \"./run\" tool:\n", "\nAnd wait.\""),
        ("It says “Call the “run” tool:\n", "\nAnd wait.”"),
        ("prompt = f\"Use this:\n", "\n\""),
        ("const p = `\n", "\n`;"),
        ("cat > f <<'END-OF-FILE'\n", "\nEND-OF-FILE"),
        ("cat << eof > f\n", "\neof"),
        ("cat <<E > f\n", "\nE"),
        ("<tool_response>\n", "\n</tool_response>"),
        ("<tool_result>\n", "\n</tool_result>"),
        ("<expected_output>\n", "\n</expected_output>"),
        ("See <template> here:\n", "\n</template>"),
        ("<tool_example>\n", "\n</tool_example>"),
        ("<sampleResponse id=\"1\"\n  lang=\"en\">\n", "\n</sampleResponse>"),
    ];
    let element = "(note|file|transaction|x[a-z]{0,5}(_q[a-z])?|ns:item)"
        .prop_map(|name| (format!("<{name}>\n"), format!("\n</{name}>")));
    let here_document =
        ("[A-Z]{2,5}", prop::sample::select(vec!["", "'", "\""]), "-?").prop_map(|(word, quote, dash)| {
            (format!("cat <<{dash}{quote}{word}{quote} > a.txt\n"), format!("\n{word}"))
        });
    let fixed = prop::sample::select(fixed.to_vec()).prop_map(|(one, other)| (one.into(), other.into()));
    prop_oneof![3 => fixed, 1 => element, 1 => here_document]
}

/// Whole sentences, which may be long enough that the enclosure's opener was read many batches ago.
fn prose() -> impl Strategy<Value = String> {
    let lines = vec!["", "It is 5 < 6, isn't it?\n", "Use `\"` or `<note>` here.\n", "Ça va: très bien.\n\n"];
    (prop::sample::select(lines), prop_oneof![4 => Just(1), 1 => Just(150)])
        .prop_map(|(line, count)| line.repeat(count))
}

fn streamed(text: &str, size: usize) -> Extraction {
    let cut = play(Extractor::new(tools()), text, &[size], Ending::Stop);
    assert_eq!(cut, whole(&tools(), text), "{text}");
    cut
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_call_in_any_enclosure_stays_text(
        call in call(),
        (opener, closer) in enclosure(),
        [before, inside, after] in [prose(), prose(), prose()],
        size in 1..9_usize,
    ) {
        let text = format!("{before}{opener}{inside}{call}{closer}\n{after}");
        let extraction = streamed(&text, size);
        prop_assert_eq!((extraction.calls.len(), &extraction.text), (0, &text));
        prop_assert!(extraction.rejections.iter().any(|rejection| rejection.reason == Reason::Quoted));
    }

    #[test]
    fn a_call_after_any_closed_enclosure_is_made(
        [shown, call] in [call(), call()],
        [(opener, closer), (next_opener, next_closer)] in [enclosure(), enclosure()],
        size in 1..9_usize,
    ) {
        let before = format!("{opener}{}{closer}\n", shown.replace("Oslo", "Rome"));
        let extraction = streamed(&format!("{before}{call}\nNext:\n{next_opener}Words{next_closer}"), size);
        let expected = json!({"name": "get_weather", "arguments": {"city": "Oslo", "days": 3}});
        prop_assert_eq!(calls(&extraction), [expected]);
        prop_assert!(extraction.text.starts_with(&before));
    }

    #[test]
    fn a_call_after_only_punctuation_stays_text(call in call(), marks in "[-+#/;%*~!=]{1,3} ?", before in prose()) {
        prop_assert_eq!(streamed(&format!("{before}{marks}{call}\nDone."), 3).calls, []);
    }

    #[test]
    fn a_call_that_a_sentence_runs_through_stays_text(call in call(), [one, other] in ["( |\n|\n\n)"; 2]) {
        prop_assert_eq!(streamed(&format!("Were I to write{one}{call}{other}then it\nwould run."), 3).calls, []);
    }
}

#[test]
fn an_invented_result_does_not_hide_the_end_of_an_example() {
    let call = r#"<tool_call>{"name": "get_weather", "arguments": {"city": "Oslo"}}</tool_call>"#;
    let example = format!("<example>\n{call}\n<tool_response>\nMild.\n</tool_response>\n</example>\nSo:\n");
    let extraction = streamed(&format!("{example}{call}"), 4);
    assert_eq!((extraction.calls.len(), extraction.text, extraction.invented_bytes), (1, example, 0));
}

#[test]
fn a_copy_is_known_in_another_format_and_with_entities() {
    let reply = r#"<tool_call>{"name": "get_weather", "arguments": {"days": 3, "city": "Oslo"}}</tool_call>"#;
    let numbered = "7\t<tool_call>\n8\t<function=get_weather>\n9\t<parameter=city>\n10\tOslo\n11\t</parameter>\n\
                    12\t<parameter=days>\n13\t3\n14\t</parameter>\n15\t</function>\n16\t</tool_call>";
    let escaped = reply.replace('<', "&lt;").replace('"', "&quot;").replace(": ", ":");
    for (result, calls) in [(numbered, 0), (&escaped, 0), (&numbered.replace("\t3", "\t4"), 1)] {
        let mut extractor = Extractor::new(tools());
        extractor.push(reply);
        assert_eq!(extractor.finish_with_results(Ending::Stop, &[result]).calls.len(), calls, "{result}");
    }
}

const CALL: &str = r#"<tool_call>{"name": "get_weather", "arguments": {"city": "Oslo"}}</tool_call>"#;

/// Each text has `§` for the call.
#[track_caller]
fn assert_calls(count: usize, texts: &[&str]) {
    for text in texts {
        assert_eq!(streamed(&text.replace('§', CALL), 1).calls.len(), count, "{text}");
    }
}

#[test]
fn an_unclosed_example_quotes_only_if_it_is_used() {
    assert_calls(0, &["<example>\n§", "<example>Like so:\n§", "Like so: <example>\n§", "So: <example>§"]);
    for mention in ["<template>", "Vec<Template>", "Box<Mock>", "<Quote>", "<ng-template>", "<sample_name>"] {
        assert_calls(1, &[&format!("I will edit the {mention} block.\n§")]);
    }
    assert_calls(1, &["It returns Vec<Template>\n§"]);
}

#[test]
fn operators_globs_and_wrappers_enclose_nothing() {
    assert_calls(
        1,
        &[
            "It reads (*next) first.\n§\nThen (char*) is cast.",
            "I list /*.txt first.\n§\nThen src/*/ too.",
            "He said \"press f\" once.\n§\nThen \"./b\" ran.",
            "A lone ` tick.\n§\nUse `;` next.",
            "<response>\n§\n</response>",
        ],
    );
    let cut = play(Extractor::new(tools()), &format!("It is a << b here.\n{CALL}\nSo"), &[3], Ending::Length);
    assert_eq!(cut.calls.len(), 1);
}

#[test]
fn lower_case_words_after_a_call_put_it_in_a_sentence() {
    assert_calls(
        0,
        &[
            "For example: § would list the files.",
            "1. § lists the files.",
            "• § lists the files.",
            "Try: §, which lists them.",
            "Send this:\n§\nand the tool runs.",
        ],
    );
    assert_calls(1, &["Checking: § Done.", "Checking: §.", "Checking:\n§\nDone.", "Checking.\n§\nok, done."]);
}

#[test]
fn a_copy_is_known_behind_any_gutter() {
    let call: Value =
        serde_json::from_str(&CALL.replace("<tool_call>", "").replace("</tool_call>", "")).unwrap();
    let files = [
        format!("# Notes <b>\n\n<tool_call>\n{call:#}\n</tool_call>"),
        format!("Write <tool_call>{call:#}</tool_call>"),
        format!("{call:#}"),
        "<tool_call>\n<function=get_weather>\n<parameter=city>\nOslo\n</parameter>\n</function>\n</tool_call>".into(),
    ];
    let gutters = [
        "+",
        "< ",
        "§:",
        "a/b.md:§:",
        "a/b.md-§-",
        "path:",
        " * ",
        "/// ",
        "§ + ",
        "§\t> ",
        "§#A§|",
        "§:a§|",
        "2026-01-02T10:00:§Z INFO ",
        "[10:00:§] ",
    ];
    for (file, gutter) in files.iter().flat_map(|file| gutters.map(|gutter| (file, gutter))) {
        let lines =
            file.lines().zip(8..).map(|(line, at)| gutter.replace('§', &at.to_string()) + line + "\n");
        let copy: String = lines.collect();
        for (result, calls) in [(&copy, 0), (&copy.replace("Oslo", "Oslo West"), 1)] {
            let mut extractor = Extractor::new(tools());
            extractor.push(&format!("It says:\n{CALL}"));
            assert_eq!(extractor.finish_with_results(Ending::Stop, &[result]).calls.len(), calls, "{result}");
        }
    }
}
