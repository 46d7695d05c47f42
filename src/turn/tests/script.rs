//! What a backend does in each round of a turn, in no wire's form.

use proptest::prelude::*;
use proptest::sample::select;

use super::client::TOOL;

#[derive(Clone, Debug, PartialEq)]
pub enum Round {
    /// An error status in place of a reply.
    Refusal(Fault),
    Reply(Vec<Part>, End),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Prose,
    Reasoning,
    /// A valid call in a fence, after a sentence. A fence that is the whole reply would be a call.
    Quoted,
    TextCall(Quality),
    NativeCall(Quality, Size, Delivery),
    /// A finish reason that does not end the reply. Only a chat stream can say this, or the next.
    EarlyFinish,
    /// Every delta from here on has a finish reason.
    FinishOnEveryDelta,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quality {
    Valid,
    /// It lacks a required argument.
    Invalid,
    Unreadable,
    /// It stops inside its last string, so closing it would make it valid.
    Cut,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Size {
    Short,
    /// Over the 2 KiB after which a call is no longer held.
    Long,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delivery {
    Whole,
    InPieces,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Stop,
    Length,
    Error(Fault),
    /// The body ends with no finish reason and no terminator.
    Closed,
    /// The same, and the connection fails.
    Reset,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Parser,
    Unknown400,
    Unknown500,
    Unavailable,
    /// The prompt fits, but not with the limit that was asked for the reply.
    ReplyLimit,
    /// The model takes no images.
    Images,
}

/// A part, and a word that stands in it and nowhere else in the script.
#[derive(Clone, Debug)]
pub struct Marked {
    pub part: Part,
    pub mark: String,
}

impl Round {
    pub fn parts(&self) -> &[Part] {
        match self {
            Self::Refusal(_) => &[],
            Self::Reply(parts, _) => parts,
        }
    }

    pub fn marked(&self, number: usize) -> Vec<Marked> {
        let mark = |(position, &part)| Marked { part, mark: format!("r{number}p{position}z") };
        self.parts().iter().enumerate().map(mark).collect()
    }
}

impl Part {
    /// Set if it is a call, or an attempt at one.
    pub fn quality(self) -> Option<Quality> {
        match self {
            Self::TextCall(quality) | Self::NativeCall(quality, ..) => Some(quality),
            _ => None,
        }
    }
}

impl Marked {
    /// What it adds to the reply's text.
    pub fn text(&self) -> String {
        let (mark, arguments) = (&self.mark, self.arguments());
        let open_call = format!("<tool_call>\n{{\"name\":\"{TOOL}\",\"arguments\":{arguments}");
        match self.part {
            Part::Prose => format!("Café {mark} is open.\n"),
            Part::Quoted => format!("Here is an example.\n```xml\n{open_call}}}\n</tool_call>\n```\n"),
            Part::TextCall(Quality::Cut) => open_call,
            Part::TextCall(_) => format!("{open_call}}}\n</tool_call>\n"),
            _ => String::new(),
        }
    }

    pub fn arguments(&self) -> String {
        let length = if matches!(self.part, Part::NativeCall(_, Size::Long, _)) { 3000 } else { 3 };
        let rest = format!(r#""mark":"{}","body":"{}"#, self.mark, "x".repeat(length));
        match self.part.quality().unwrap_or(Quality::Valid) {
            Quality::Valid => format!(r#"{{"count":1,{rest}"}}"#),
            Quality::Invalid => format!(r#"{{{rest}"}}"#),
            Quality::Unreadable => format!(r#"{{"count":1,{rest}" ? 2}}"#),
            Quality::Cut => format!(r#"{{"count":1,{rest}"#),
        }
    }
}

pub fn rounds() -> impl Strategy<Value = Vec<Round>> {
    let reply = (prop::collection::vec(part(), 1..5), end()).prop_map(|(mut parts, end)| {
        // Any later text would be part of the cut call's string.
        if let Some(cut) = parts.iter().position(|part| *part == Part::TextCall(Quality::Cut)) {
            parts.truncate(cut + 1);
        }
        Round::Reply(parts, end)
    });
    // Nothing for an agent: the model is silent or only thinks, or the connection drops first.
    let ending = prop_oneof![2 => end(), 1 => select(&[End::Closed, End::Reset][..])];
    let empty = (prop::collection::vec(Just(Part::Reasoning), 0..2), ending)
        .prop_map(|(parts, end)| Round::Reply(parts, end));
    prop::collection::vec(prop_oneof![6 => reply, 2 => empty, 2 => fault().prop_map(Round::Refusal)], 1..=4)
}

fn part() -> impl Strategy<Value = Part> {
    let quality = || select(&[Quality::Valid, Quality::Invalid, Quality::Unreadable, Quality::Cut][..]);
    let size = select(&[Size::Short, Size::Short, Size::Long][..]);
    let delivery = select(&[Delivery::Whole, Delivery::InPieces][..]);
    prop_oneof![
        4 => Just(Part::Prose),
        1 => Just(Part::Reasoning),
        1 => Just(Part::Quoted),
        4 => quality().prop_map(Part::TextCall),
        5 => (quality(), size, delivery)
            .prop_map(|(quality, size, delivery)| Part::NativeCall(quality, size, delivery)),
        1 => select(&[Part::EarlyFinish, Part::FinishOnEveryDelta][..]),
    ]
}

fn end() -> impl Strategy<Value = End> {
    prop_oneof![
        7 => Just(End::Stop),
        1 => Just(End::Length),
        2 => fault().prop_map(End::Error),
        1 => select(&[End::Closed, End::Reset][..]),
    ]
}

fn fault() -> impl Strategy<Value = Fault> {
    use Fault::*;
    select(&[Parser, Parser, Unknown400, Unknown500, Unavailable, ReplyLimit, Images][..])
}
