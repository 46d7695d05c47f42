//! Reasoning and answers in each family's channels.

use toolcall_proxy::extract::{Options, Split};

use super::*;

const CALL: &str = r#"<tool_call>{"name": "get_weather", "arguments": {"city": "Oslo"}}</tool_call>"#;

/// Replies with a hole for the reasoning and one for the answer.
const TAGS: [&str; 6] = [
    "◁think▷THOUGHT◁/think▷ANSWER",
    "<ifm|think_fast>THOUGHT</ifm|think_fast></ifm|think_fast>ANSWER",
    "<think>\nTHOUGHT</think>\n\nANSWER",
    " [THINK]THOUGHT[/THINK]ANSWER",
    "<seed:think>THOUGHT</seed:think>ANSWER",
    "[BEGIN REASONING]THOUGHT[BEGIN FINAL RESPONSE]ANSWER[END FINAL RESPONSE]",
];
const TOKENS: [&str; 2] = [
    "<|channel>thought\nTHOUGHT<channel|>ANSWER<turn|>",
    "<|plamo:begin_think:plamo|>THOUGHT<|plamo:end_think:plamo|>ANSWER",
];
const ADDRESSED: [&str; 7] = [
    "<|START_THINKING|>THOUGHT<|END_THINKING|><|START_TEXT|>ANSWER<|END_TEXT|>",
    "<|open|>think<|sep|>THOUGHT<|close|>think<|sep|><|open|>response<|sep|>ANSWER<|close|>response<|sep|><|close|>message<|sep|>",
    "<|channel|>analysis<|message|>THOUGHT<|end|><|start|>assistant<|channel|>final<|message|>ANSWER<|return|>",
    "<|start|>assistant<|channel|>analysis<|message|>THOUGHT<|channel|>final<|message|>ANSWER",
    " to=self<|message|>THOUGHT<|eom|>\n<|start|>assistant to=user<|message|>ANSWER<|eot|>",
    "<|content_thinking|>THOUGHT<|end_message|><|message_model|><|content_text|>ANSWER<|end_message|>",
    "<|think|>THOUGHT<|end|><|begin|>assistant<|content|>ANSWER",
];

fn extractor(split: Split) -> Extractor {
    let mut options = Options::default();
    options.split = split;
    Extractor::with_options([Tool::new("get_weather", "{}")], options)
}

/// The reasoning, the text and the number of calls, which are the same wherever the cuts fall.
#[track_caller]
fn read(split: Split, reply: &str) -> (String, String, usize) {
    let [uncut, cuts @ ..] =
        [usize::MAX, 1, 2, 7].map(|size| play(extractor(split), reply, &[size], Ending::Stop));
    cuts.iter().for_each(|cut| assert_eq!(*cut, uncut, "{reply}"));
    (uncut.reasoning, uncut.text, uncut.calls.len())
}

fn filled(shape: &str, thought: &str, answer: &str) -> String {
    shape.replace("THOUGHT", thought).replace("ANSWER", answer)
}

#[test]
fn every_family_is_split_as_far_as_it_is_asked_for() {
    for shape in [&TAGS[..], &TOKENS, &ADDRESSED].concat() {
        let reply = filled(shape, "Is a < b?", "Yes:\n\n| a |\n|---|\n| [b] |");
        let split = ("Is a < b?".into(), "Yes:\n\n| a |\n|---|\n| [b] |".into(), 0);
        let inline = (String::new(), reply.clone(), 0);
        assert_eq!(read(Split::All, &reply), split);
        assert_eq!(read(Split::Opened, &reply), split);
        assert_eq!(read(Split::Off, &reply), inline);
        assert_eq!(read(Split::Tokens, &reply), if TAGS.contains(&shape) { inline } else { split });
    }
}

#[test]
fn no_format_makes_a_call_in_reasoning_or_in_a_channel_for_the_user() {
    for (_, call) in examples::documented() {
        // A family's own way to call ends its answer's channel.
        let is_header = [
            "<|start|>",
            "<|channel|>",
            "<|START_ACTION|>",
            "<|open|>",
            "<|message_model|>",
            "<|tool_calls|>",
        ];
        if is_header.iter().any(|start| call.starts_with(start)) {
            continue;
        }
        for shape in [&TAGS[..], &TOKENS, &ADDRESSED].concat() {
            let draft = format!("Perhaps\n{call}\nbut no.");
            assert_eq!(
                read(Split::All, &filled(shape, &draft, "Done.")),
                (draft, "Done.".into(), 0),
                "{shape}"
            );
        }
        for shape in ADDRESSED {
            let example = format!("Like so:\n{call}");
            assert_eq!(
                read(Split::All, &filled(shape, "Hm.", &example)),
                ("Hm.".into(), example, 0),
                "{shape}"
            );
        }
    }
}

#[test]
fn reasoning_is_released_as_it_comes_even_inside_a_draft() {
    let (mut extractor, mut thought) = (extractor(Split::All), String::new());
    let words = r#"First <tool_call>{"name": "get_weather", "arguments": {"city": "a long name "#;
    for word in ["<think>"].into_iter().chain(words.split_inclusive(' ')) {
        assert_eq!(extractor.push(word), "");
        thought.push_str(extractor.reasoning());
    }
    assert_eq!(thought, words);
}

#[test]
fn a_closer_without_an_opener_splits_only_where_nothing_has_been_shown() {
    assert_eq!(read(Split::All, "Hm.</think>Hi."), ("".into(), "Hm.</think>Hi.".into(), 0));
    assert_eq!(read(Split::Opened, "\nHm.</think>\nHi."), ("Hm.".into(), "Hi.".into(), 0));
    assert_eq!(read(Split::All, &format!("\n</think>\n{CALL}")), ("".into(), "".into(), 1));

    let mut split_by_backend = extractor(Split::Opened);
    split_by_backend.push_reasoning("Hm.");
    assert_eq!(split_by_backend.push("Hi."), "Hi.");
}

#[test]
fn messages_are_kept_apart_and_keep_their_indentation() {
    let reply = "<|content_text|>One.<|end_message|><|message_model|><|content_text|>\n  two<|end_message|>";
    assert_eq!(read(Split::Tokens, reply).1, "One.\n  two");
}

#[test]
fn markers_that_are_talked_about_stay() {
    for reply in [
        "It opens with <|channel|>analysis<|message|> and goes on.",
        "The header is: <|start|>assistant<|channel|>final<|message|>",
        "Then <|end|><|start|>assistant<|channel|>final<|message|> follows.",
        "Its closer (<|END_RESPONSE|>) is one token.",
        "Like so:\n```\n<|content_thinking|>Hm.<|end_message|>\n```\n",
        "- <|START_THINKING|>: opens reasoning\n- and so on",
        "analysisResult = run()",
        "> <think>\n> Hm.\n> </think>",
        "Pass to=self or to=user here.\nto=user is the default.",
    ] {
        assert_eq!(read(Split::All, reply), ("".into(), reply.into(), 0));
    }
    let answer = "End it with `<|end|>`:\n```\nx<|end|>\n```\nDone.";
    assert_eq!(read(Split::Tokens, &filled(ADDRESSED[2], "Hm.", answer)).1, answer);
}

#[test]
fn a_stray_backtick_does_not_hide_the_end_of_reasoning() {
    for shape in [&TAGS[..], &TOKENS, &ADDRESSED].concat() {
        let (thought, answer) = ("Escape the ` mark.", "Use `x` now.");
        assert_eq!(read(Split::All, &filled(shape, thought, answer)), (thought.into(), answer.into(), 0));
    }
}

#[test]
fn a_familys_own_call_ends_its_answer_unless_the_answers_closer_follows() {
    let call = r#"<|START_ACTION|>[{"tool_name": "get_weather", "parameters": {}}]<|END_ACTION|>"#;
    assert_eq!(read(Split::Tokens, &format!("<|START_TEXT|>On it.{call}")), ("".into(), "On it.".into(), 1));
    let example = format!("Like so:\n{call}\nSee?");
    assert_eq!(read(Split::Tokens, &filled(ADDRESSED[0], "", &example)), ("".into(), example, 0));
}
