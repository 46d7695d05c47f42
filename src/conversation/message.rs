//! A conversation.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};

use super::search::Search;
use super::tool::{ToolKind, function_name};
use crate::json::{self, Json, Raw, object};

#[derive(Clone, Debug)]
pub struct Message<'a> {
    pub role: Role,
    pub parts: Vec<Part<'a>>,
    /// The message as the client wrote it, or null.
    pub source: Json<'a>,
    /// The role and parts still say what the client wrote.
    pub is_intact: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    System,
    User,
    Assistant,
    /// A message that holds only results.
    Tool,
    /// An item that stands between messages, such as reasoning or a list of more tools.
    Other,
}

#[derive(Clone, Debug)]
pub enum Part<'a> {
    Text(Text<'a>),
    Image(Image<'a>),
    Reasoning(Text<'a>),
    Call(PastCall<'a>),
    Result(ToolResult<'a>),
    /// A search that the proxy ran in an earlier turn.
    Search(Box<Search>),
    Opaque(Opaque<'a>),
}

#[derive(Clone, Debug)]
pub struct Text<'a> {
    /// As JSON, so that it goes from wire to wire without being decoded.
    json: Cow<'a, str>,
    /// The block that it stands in, or null.
    pub source: Json<'a>,
    pub kind: TextKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextKind {
    Words,
    /// It was attached, and is not the speaker's own words.
    Document,
    /// The name of a deferred tool that a search has found.
    ToolReference,
}

#[derive(Clone, Debug)]
pub struct Image<'a> {
    /// Set if `data` is base64 and not a URL.
    pub media_type: Option<String>,
    pub data: Cow<'a, str>,
    /// How closely the model is to look, unless that is left to the backend: `low` or `high`.
    pub detail: Option<&'static str>,
    pub source: Json<'a>,
}

/// Something that only the client's own wire can carry.
#[derive(Clone, Debug)]
pub struct Opaque<'a> {
    pub name: Cow<'a, str>,
    /// The answer depends on it.
    pub is_essential: bool,
    pub source: Json<'a>,
}

#[derive(Clone, Debug, Default)]
pub struct PastCall<'a> {
    pub id: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub namespace: Option<Cow<'a, str>>,
    pub kind: ToolKind,
    /// As written, which need not be JSON. A custom tool's text stands under the key `input`.
    pub arguments: Cow<'a, str>,
}

#[derive(Clone, Debug, Default)]
pub struct ToolResult<'a> {
    pub id: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub content: Vec<Part<'a>>,
    pub is_error: bool,
}

impl Role {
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

    pub fn from_text(role: Role, text: &str) -> Self {
        Self::new(role, vec![Part::from_text(text)])
    }

    /// The message that gives a call its result.
    pub fn result_of(call: &PastCall<'a>, text: &str, is_error: bool) -> Self {
        let content = vec![Part::from_text(text)];
        let result = ToolResult { id: call.id.clone(), name: call.name.clone(), content, is_error };
        Self::new(Role::Tool, vec![Part::Result(result)])
    }

    pub fn read(role: Role, parts: Vec<Part<'a>>, source: Json<'a>) -> Self {
        Self { role, parts, source, is_intact: true }
    }

    pub fn text(&self) -> Cow<'_, str> {
        text_of(&self.parts)
    }

    pub fn reasoning(&self) -> String {
        let texts = self
            .parts
            .iter()
            .filter_map(|part| if let Part::Reasoning(text) = part { Some(text) } else { None });
        texts.map(Text::decoded).filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
    }

    pub fn calls(&self) -> impl Iterator<Item = &PastCall<'a>> {
        self.parts.iter().filter_map(|part| if let Part::Call(call) = part { Some(call) } else { None })
    }

    pub fn results(&self) -> impl Iterator<Item = &ToolResult<'a>> {
        self.parts.iter().filter_map(|part| if let Part::Result(result) = part { Some(result) } else { None })
    }
}

impl Part<'_> {
    pub fn from_text(text: &str) -> Self {
        Self::Text(Text::new(text))
    }

    pub fn text(&self) -> Option<Cow<'_, str>> {
        if let Self::Text(text) = self { Some(text.decoded()) } else { None }
    }
}

impl<'a> Text<'a> {
    pub fn new(text: &str) -> Self {
        Self { json: Raw::from(text).0, source: Json::NULL, kind: TextKind::Words }
    }

    /// A string's text, or any other value's JSON as text.
    pub fn read(value: Json<'a>, source: Json<'a>) -> Self {
        let json = if value.is_string() { value.raw().into() } else { Raw::from(&*value.text_or_raw()).0 };
        Self { json, source, kind: TextKind::Words }
    }

    pub fn json(&self) -> Json<'_> {
        Json::new(&self.json)
    }

    pub fn decoded(&self) -> Cow<'_, str> {
        self.json().text()
    }

    pub fn is_empty(&self) -> bool {
        self.json().word().is_empty()
    }

    pub fn ends_in_blank(&self) -> bool {
        let escaped = self.json().word().as_bytes();
        match escaped {
            [.., b' '] => true,
            [.., b'n' | b't' | b'r'] => json::is_escaped(escaped, escaped.len() - 1),
            _ => false,
        }
    }

    /// Adds to its end, in time that does not depend on its length.
    pub fn push(&mut self, more: &str) {
        self.append(&Text::new(more));
    }

    pub fn append(&mut self, more: &Text) {
        let json = self.json.to_mut();
        json.pop();
        json.push_str(&more.json[1..]);
        self.source = Json::NULL;
    }
}

impl<'a> Image<'a> {
    pub fn from_url(url: Cow<'a, str>, source: Json<'a>) -> Self {
        let parts = url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
        match parts {
            Some((media_type, data)) => Self {
                media_type: Some(media_type.into()),
                data: data.to_owned().into(),
                detail: None,
                source,
            },
            None => Self { media_type: None, data: url, detail: None, source },
        }
    }

    pub fn url(&self) -> Cow<'_, str> {
        match &self.media_type {
            Some(media_type) => format!("data:{media_type};base64,{}", self.data).into(),
            None => Cow::Borrowed(&self.data),
        }
    }
}

impl PastCall<'_> {
    pub fn function_name(&self) -> Cow<'_, str> {
        function_name(self.namespace.as_deref(), &self.name)
    }

    pub fn is_special(&self) -> bool {
        self.namespace.is_some() || self.kind != ToolKind::Function
    }

    /// The arguments for a wire that wants an object. Broken ones are wrapped, not lost.
    pub fn arguments_object(&self) -> Raw<'_> {
        match Json::new(&self.arguments) {
            value if value.raw().is_empty() => json::EMPTY_OBJECT.into(),
            value if value.is_object() && json::is_valid(&self.arguments) => value.into(),
            _ => object! { "arguments": &*self.arguments }.into(),
        }
    }
}

impl ToolResult<'_> {
    pub fn text(&self) -> Cow<'_, str> {
        text_of(&self.content)
    }
}

/// The text parts, each starting a line.
pub fn text_of<'p>(parts: &'p [Part]) -> Cow<'p, str> {
    let mut texts = parts.iter().filter_map(Part::text).filter(|text| !text.is_empty());
    let mut all = texts.next().unwrap_or_default();
    for text in texts {
        all.to_mut().extend(["\n", &text]);
    }
    all
}

/// The call that each result answers: by id, or where either has none, by name and else by order.
pub fn match_results(calls: &[PastCall], results: &[ToolResult]) -> Vec<Option<usize>> {
    type Key = for<'k> fn([&'k str; 2]) -> Option<&'k str>;
    let keys: [Key; 3] = [
        |[id, _]| Some(id).filter(|id| !id.is_empty()),
        |[_, name]| Some(name).filter(|name| !name.is_empty()),
        |_| Some(""),
    ];
    let (mut matches, mut is_taken) = (vec![None; results.len()], vec![false; calls.len()]);
    for (pass, key) in keys.into_iter().enumerate() {
        // Each call is listed for the results with no id, and again if it can take a result that has one.
        let mut free: HashMap<_, VecDeque<_>> = HashMap::new();
        for (position, call) in calls.iter().enumerate() {
            let Some(key) = key([&call.id, &call.name]) else { continue };
            free.entry((key, false)).or_default().push_back(position);
            if pass == 0 || call.id.is_empty() {
                free.entry((key, true)).or_default().push_back(position);
            }
        }
        for (found, result) in matches.iter_mut().zip(results).filter(|(found, _)| found.is_none()) {
            let key = key([&result.id, &result.name]).map(|key| (key, !result.id.is_empty()));
            let Some(listed) = key.and_then(|key| free.get_mut(&key)) else { continue };
            *found = std::iter::from_fn(|| listed.pop_front()).find(|position| !is_taken[*position]);
            found.iter().for_each(|position| is_taken[*position] = true);
        }
    }
    matches
}
