//! A conversation in no wire's spelling. Whatever is not edited is written back as it came.

use std::borrow::Cow;

use super::search::Search;
use crate::json::{Json, Object, Raw, array, object};

#[derive(Clone)]
pub struct Message<'a> {
    pub role: Role,
    pub parts: Vec<Part<'a>>,
    /// The message as the client wrote it, or null.
    pub source: Json<'a>,
    /// The role and parts still say what the source says.
    pub is_intact: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    System,
    User,
    Assistant,
    /// A message that holds only results.
    Tool,
    /// An item that is no one's words, such as a list of more tools.
    Other,
}

#[derive(Clone)]
pub enum Part<'a> {
    /// A JSON string that is decoded only if needed, and the block that it stands in, or null.
    Given {
        string: Json<'a>,
        block: Json<'a>,
    },
    Text(String),
    Call(PastCall<'a>),
    Result(PastResult<'a>),
    /// A search that the proxy ran in an earlier turn.
    Search(Box<Search>),
    /// Reasoning, which a prompt can do without.
    Thought(Json<'a>),
    /// An image, or anything else that only the backend can read.
    Other(Json<'a>),
}

#[derive(Clone, Default)]
pub struct PastCall<'a> {
    pub id: Cow<'a, str>,
    pub name: Cow<'a, str>,
    /// As written, which need not be JSON.
    pub arguments: Cow<'a, str>,
    /// It is a custom or namespaced call, which local backends refuse.
    pub is_exotic: bool,
}

#[derive(Clone, Default)]
pub struct PastResult<'a> {
    pub id: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub content: Vec<Part<'a>>,
    pub is_error: bool,
}

impl Role {
    pub(super) fn read(role: Json) -> Self {
        let is_any = |names: &[&str]| names.iter().any(|name| role.word().eq_ignore_ascii_case(name));
        if is_any(&["assistant"]) {
            Self::Assistant
        } else if is_any(&["tool", "function"]) {
            Self::Tool
        } else if is_any(&["system", "developer"]) {
            Self::System
        } else {
            Self::User
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
            Self::User | Self::Other => "user",
        }
    }
}

impl<'a> Message<'a> {
    pub fn new(role: Role, parts: Vec<Part<'a>>) -> Self {
        Self { role, parts, source: Json::NULL, is_intact: false }
    }

    pub fn said(role: Role, text: impl Into<String>) -> Self {
        Self::new(role, vec![Part::Text(text.into())])
    }

    pub(super) fn given(role: Role, parts: Vec<Part<'a>>, source: Json<'a>) -> Self {
        Self { role, parts, source, is_intact: true }
    }

    pub fn text(&self) -> Cow<'_, str> {
        text_of(&self.parts)
    }

    pub fn calls(&self) -> impl Iterator<Item = &PastCall<'a>> {
        self.parts.iter().filter_map(|part| if let Part::Call(call) = part { Some(call) } else { None })
    }

    pub fn results(&self) -> impl Iterator<Item = &PastResult<'a>> {
        self.parts.iter().filter_map(|part| if let Part::Result(result) = part { Some(result) } else { None })
    }

    /// The source's other fields, under the message's present role.
    pub(super) fn base(&self) -> Object<'a> {
        let was_result = Role::read(self.source.get("role")) == Role::Tool;
        let base =
            Object::of(self.source).without(&["tool_calls", "function_call", "tool_call_id", "tool_name"]);
        base.without(if was_result { &["name"] } else { &[] }).with("role", self.role.name())
    }
}

impl PastCall<'_> {
    /// The arguments under which a custom tool's free text is shown.
    pub(super) fn free_text(input: Json) -> Cow<'static, str> {
        object! { "input": input }.to_string().into()
    }
}

impl PastResult<'_> {
    pub fn text(&self) -> Cow<'_, str> {
        text_of(&self.content)
    }
}

impl<'a> Part<'a> {
    /// Reads content that is a string or a list of blocks. `other` reads a block that is not text.
    pub(super) fn read_all(content: Json<'a>, mut other: impl FnMut(&str, Json<'a>) -> Self) -> Vec<Self> {
        if !content.is_array() {
            return content
                .present()
                .map(|string| Self::Given { string, block: Json::NULL })
                .into_iter()
                .collect();
        }
        let part = |block: Json<'a>| match block.pick(["type", "text"]) {
            [kind, string] if string.is_string() && (kind.is_null() || kind.word().ends_with("text")) => {
                Self::Given { string, block }
            }
            // A list of plain values is data, such as a tool may return.
            [kind, _] if kind.is_null() => Self::Given { string: block, block: Json::NULL },
            [kind, _] => other(kind.word(), block),
        };
        content.items().map(part).collect()
    }

    pub(super) fn read_plain(content: Json<'a>) -> Vec<Self> {
        Self::read_all(content, |_, block| Self::Other(block))
    }

    pub fn text(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Given { string, .. } => Some(string.text_or_raw()),
            Self::Text(text) => Some(text.into()),
            _ => None,
        }
    }

    /// As a block of content, for the parts that every wire spells alike. `kind` is its word for text.
    pub(super) fn block(&self, kind: &str) -> Option<Raw<'a>> {
        match self {
            Self::Given { block, .. } if !block.is_null() => Some((*block).into()),
            Self::Thought(block) | Self::Other(block) => Some((*block).into()),
            _ => self
                .text()
                .filter(|text| !text.is_empty())
                .map(|text| object! { "type": kind, "text": &*text }.into()),
        }
    }

    /// Whether a string can say all that this part says.
    fn is_bare(&self) -> bool {
        match self {
            Self::Given { block, .. } => block.members().all(|(key, _)| key == "type" || key == "text"),
            Self::Thought(_) | Self::Other(_) => false,
            _ => true,
        }
    }
}

/// The text parts, each starting a line.
pub fn text_of<'p>(parts: &'p [Part]) -> Cow<'p, str> {
    let mut texts = parts.iter().filter_map(Part::text).filter(|text| !text.is_empty());
    let first = texts.next().unwrap_or_default();
    texts.fold(first, |mut all, text| {
        all.to_mut().extend(["\n", &text]);
        all
    })
}

/// The parts other than calls and results: a string if that will do, and otherwise a list.
pub(super) fn content(parts: &[Part], text_kind: &str) -> Raw<'static> {
    if parts.iter().all(Part::is_bare) {
        Raw::from(&*text_of(parts))
    } else {
        array(parts.iter().filter_map(|part| part.block(text_kind)))
    }
}
