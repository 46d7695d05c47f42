//! How each family of models frames its reasoning and its answer. A new family is a row here.
//!
//! Markers are written in the notation of [`marker`](super::marker).

use std::sync::LazyLock;

use super::cursor::{Cursor, Read};
use super::marker::{self, Index};

pub struct Family {
    pub spelling: Spelling,
    markers: &'static [(Role, &'static str)],
    /// What starts a call's own channel. Any other call in an answer's channel is only shown.
    calls: &'static [&'static str],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    /// Tags such as `<think>`, which clients know and may parse themselves.
    Tags,
    /// Control tokens, which no reader is meant to see.
    Tokens,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Reasoning,
    /// It shows that reasoning came before it, even where no opener did.
    ReasoningEnd,
    Answer,
    AnswerEnd,
    /// It ends a message of any kind, so it means nothing until the family is known.
    End,
}

use Role::{Answer, AnswerEnd, End, Reasoning, ReasoningEnd};

const fn tags(markers: &'static [(Role, &'static str)]) -> Family {
    Family { spelling: Spelling::Tags, markers, calls: &[] }
}

const fn tokens(markers: &'static [(Role, &'static str)], calls: &'static [&'static str]) -> Family {
    Family { spelling: Spelling::Tokens, markers, calls }
}

#[rustfmt::skip]
static FAMILIES: &[Family] = &[
    tags(&[
        (Reasoning, "<~think*>"),    (ReasoningEnd, "</~think*>"),
        (Reasoning, "<~thinking>"),  (ReasoningEnd, "</~thinking>"),
        (Reasoning, "<ifm|think%>"), (ReasoningEnd, "</ifm|think%>"),
    ]),
    tags(&[(Reasoning, "[THINK]"),           (ReasoningEnd, "[/THINK]")]),
    tags(&[(Reasoning, "◁think▷"),           (ReasoningEnd, "◁/think▷")]),
    tags(&[(Reasoning, "<scratch_pad>"),     (ReasoningEnd, "</scratch_pad>")]),
    // Apriel
    tags(&[(Reasoning, "[BEGIN REASONING]"), (ReasoningEnd, "[BEGIN FINAL RESPONSE]"), (End, "[END FINAL RESPONSE]")]),
    // Gemma 4
    tokens(&[(Reasoning, "<|channel>thought"), (ReasoningEnd, "<channel|>"), (End, "<turn|>")], &[]),
    // Ergo
    tokens(&[(Reasoning, "<ctrl1>"), (ReasoningEnd, "<ctrl2>"), (End, "<ctrl100>")], &[]),
    // Apertus
    tokens(&[(Reasoning, "<|inner_prefix|>"), (ReasoningEnd, "<|inner_suffix|>")], &[]),
    // PLaMo 3
    tokens(&[
        (Reasoning, "<|plamo:begin_think:plamo|>"), (ReasoningEnd, "<|plamo:end_think:plamo|>"),
        (End, "<|plamo:tag|>"),
    ], &[]),
    // Cohere
    tokens(&[
        (Reasoning, "<|START_THINKING|>"), (ReasoningEnd, "<|END_THINKING|>"),
        (Answer, "<|START_RESPONSE|>"),    (AnswerEnd, "<|END_RESPONSE|>"),
        (Answer, "<|START_TEXT|>"),        (AnswerEnd, "<|END_TEXT|>"),
        (End, "<|END_OF_TURN_TOKEN|>"),
    ], &["<|START_ACTION|>"]),
    // Kimi K3
    tokens(&[
        (Reasoning, "<|open|>think<|sep|>"), (ReasoningEnd, "<|close|>think<|sep|>"),
        (Answer, "<|open|>response<|sep|>"), (AnswerEnd, "<|close|>response<|sep|>"),
        (End, "<|close|>message<|sep|>"),    (End, "<|end_of_msg|>"),
    ], &["<|open|>tools"]),
    // Harmony, Beam and Solar Open
    tokens(&[
        (Reasoning, "<|channel|> analysis%<|message|>"), (Reasoning, "<|think|>"), (ReasoningEnd, "<|/think|>"),
        (Answer, "<|channel|> final%<|message|>"),
        (Answer, "<|channel|> final%<|constrain|>%<|message|>"),
        (Answer, "<|channel|> commentary <|message|>"), (Answer, "<|content|>"),
        (End, "<|end|>"), (End, "<|return|>"),
    ], &["<|start|>", "<|channel|>", "<|begin|>", "<|tool_calls|>"]),
    // Muse
    tokens(&[
        (Reasoning, "to=self<|message|>"), (Answer, "to=user<|message|>"), (Answer, "to=commentary<|message|>"),
        (End, "<|eom|>"), (End, "<|eot|>"),
    ], &["<|start|>"]),
    // Inkling
    tokens(&[
        (Reasoning, "<|content_thinking|>"), (Answer, "<|content_text|>"),
        (End, "<|end_message|>"), (End, "<|content_model_end_sampling|>"),
    ], &["<|message_model|>", "<|content_invoke_tool_json|>"]),
    // Any vendor's. These come last, since a prefix would match `<|content_thinking|>` too.
    tokens(&[(Reasoning, "<|~think|>"), (ReasoningEnd, "<|/~think|>"), (ReasoningEnd, "</|~think|>")], &[]),
    tokens(&[(Reasoning, "<|~thinking|>"), (ReasoningEnd, "<|/~thinking|>"), (ReasoningEnd, "</|~thinking|>")], &[]),
    tokens(&[(Reasoning, "<|~think_start|>"), (Reasoning, "<|~think_begin|>"), (ReasoningEnd, "<|~think_end|>")], &[]),
];

/// What may come before a channel's opener. The first message's is usually in the prompt.
const MESSAGE_STARTS: [&str; 3] = ["<|start|> assistant ", "<|begin|>assistant", "<|message_model|>"];

/// gpt-oss sometimes addresses itself before it opens the real channel.
pub const STRAY_HEADER: &str = "<|channel|> commentary to=assistant ";

/// Harmony's reasoning with its special tokens removed: `analysisWe need…assistantfinal…`.
pub static STRIPPED: Family = tags(&[]);
pub const STRIPPED_OPENER: &str = "analysis";
pub const STRIPPED_CLOSER: &str = "assistantfinal";
/// The headers that also end it, and may start a call.
pub const STRIPPED_HEADERS: &[&str] = &["assistantcommentary", "assistantanalysis to=", "assistant to="];

/// Reasoning that the prompt has opened, in whichever family.
pub static OPENED: Family = tags(&[]);

impl PartialEq for Family {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Family {
    /// Whether it is the family of `<think>`, whose tags have many names.
    pub fn is_think(&self) -> bool {
        self == &FAMILIES[0]
    }

    pub fn opens_call(&self, cursor: &Cursor) -> bool {
        cursor.sees_any(self.calls) == Ok(true)
    }
}

#[derive(Clone, Copy)]
pub struct Marker {
    pub family: &'static Family,
    pub role: Role,
    /// It has a prefix that no model is known to write, so it may be an element such as `<critical_thinking>`.
    pub has_new_vendor: bool,
}

pub fn spellings() -> impl Iterator<Item = &'static str> + Clone {
    FAMILIES.iter().flat_map(|family| family.markers).map(|(_, spelling)| *spelling)
}

static INDEX: LazyLock<Index> = LazyLock::new(|| Index::new(spellings()));

/// The places in `text` that have the first byte of a marker.
pub fn places(text: &str) -> impl Iterator<Item = usize> {
    text.bytes().enumerate().filter(|(_, byte)| INDEX.candidates(&[*byte]).next().is_some()).map(|(at, _)| at)
}

/// Eats the marker at the cursor, if there is one.
pub fn eat(cursor: &mut Cursor) -> Read<Option<Marker>> {
    static MARKERS: LazyLock<Vec<(Marker, &str)>> = LazyLock::new(|| {
        let of = |family: &'static Family| {
            family
                .markers
                .iter()
                .map(move |&(role, spelling)| (Marker { family, role, has_new_vendor: false }, spelling))
        };
        FAMILIES.iter().flat_map(of).collect()
    });
    let mut ahead = *cursor;
    ahead.eat_any(&MESSAGE_STARTS)?;
    ahead.eat(STRAY_HEADER)?;
    ahead.peek()?;
    for (marker, spelling) in INDEX.candidates(ahead.bytes()).map(|position| MARKERS[position]) {
        let start = ahead.bytes();
        if ahead.eat(spelling)? {
            *cursor = ahead;
            return Ok(Some(Marker { has_new_vendor: marker::has_new_vendor(start, spelling), ..marker }));
        }
    }
    Ok(None)
}

/// Eats the marker at the cursor if it ends a message.
pub fn eat_end(cursor: &mut Cursor) -> Read<bool> {
    let markers = FAMILIES.iter().flat_map(|family| family.markers);
    for (_, spelling) in markers.filter(|(role, _)| *role == End) {
        if cursor.eat(spelling)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The length of the start of `text` that holds no marker, however the text goes on.
pub fn before_marker(text: &str) -> usize {
    let may_start = |at: &usize| !matches!(eat(&mut Cursor::new(&text[*at..], None)), Ok(None));
    places(text).find(may_start).unwrap_or(text.len())
}
