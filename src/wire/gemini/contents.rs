//! Rewrites the conversation as chat's messages.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet, VecDeque};

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;

use super::spelling::{each, pick};
use crate::conversation::{Error, Role};
use crate::json::{self, Json, Object, Raw, array, object};
use crate::text::truncate;
use crate::wire::fields::says_nothing;

type Unknown<'a> = Vec<(&'a str, Json<'a>)>;

/// What one entry of `contents` holds.
#[derive(Default)]
struct Parts<'a> {
    blocks: Vec<Block<'a>>,
    reasoning: String,
    calls: Vec<Json<'a>>,
    results: Vec<Json<'a>>,
}

enum Block<'a> {
    Text(Cow<'a, str>),
    /// Its URL.
    Image(String),
    /// The type of one that no backend takes.
    File(String),
}

/// The last calls. They and their results may lack ids, and then a result answers the first open call of its name.
#[derive(Default)]
struct OpenCalls<'a> {
    by_name: HashMap<&'a str, VecDeque<String>>,
    ids: HashSet<String>,
    count: usize,
}

pub fn unsupported(name: &str) -> Error {
    Error::client(400, format!("the backend is not Gemini, so it cannot take `{}`", truncate(name, 64)))
        .logged_as("the backend is not Gemini, and cannot take a part of this request")
}

pub fn messages<'a>(
    system: Json<'a>,
    contents: Json<'a>,
    unknown: &mut Unknown<'a>,
) -> Result<Raw<'static>, Error> {
    let (mut messages, mut open) = (Vec::new(), OpenCalls::default());
    let system = read_parts(read_content(system, unknown).1, unknown)?.blocks;
    if !system.is_empty() {
        messages.push(object! { "role": "system", "content": array(system.iter().map(Block::json)) });
    }
    let contents: Vec<_> = each(contents).map(|content| read_content(content, unknown)).collect();
    // An SDK keeps each piece of a streamed reply as an entry of its own.
    for run in contents.chunk_by(|one, next| one.0 == Role::Assistant && next.0 == Role::Assistant) {
        let listed = run.iter().flat_map(|(_, parts)| parts).copied().collect();
        let Parts { blocks, reasoning, calls, results } = read_parts(listed, unknown)?;
        for result in results {
            messages.push(tool_message(result, &mut open, unknown)?);
        }
        if run[0].0 == Role::Assistant || !calls.is_empty() {
            if !calls.is_empty() {
                open.by_name.clear();
            }
            let calls: Vec<_> = calls.into_iter().map(|call| tool_call(call, &mut open, unknown)).collect();
            let message =
                object! { "role": "assistant", "content": array(joined(blocks).iter().map(Block::json)) }
                    .maybe("reasoning_content", (!reasoning.is_empty()).then_some(&*reasoning))
                    .maybe("tool_calls", (!calls.is_empty()).then(|| array(calls)));
            messages.push(message);
        } else if !blocks.is_empty() {
            messages.push(object! { "role": "user", "content": array(blocks.iter().map(Block::json)) });
        }
    }
    Ok(array(messages))
}

/// Who speaks, and the parts. A bare text or a bare part is the user's.
fn read_content<'a>(content: Json<'a>, unknown: &mut Unknown<'a>) -> (Role, Vec<Json<'a>>) {
    if content.pick(["role", "parts"]) == [Json::NULL; 2] {
        return (Role::User, each(content).collect());
    }
    let [role, parts] = pick(content, ["role", "parts"], unknown);
    (
        if role.is("model") || role.is("assistant") { Role::Assistant } else { Role::User },
        each(parts).collect(),
    )
}

fn read_parts<'a>(list: Vec<Json<'a>>, unknown: &mut Unknown<'a>) -> Result<Parts<'a>, Error> {
    let parts = read_any_parts(list, unknown)?;
    // A tool's file stays in the history, so refusing it would end every later turn too.
    let file =
        parts.blocks.iter().find_map(|block| if let Block::File(kind) = block { Some(kind) } else { None });
    match file {
        Some(kind) if parts.results.is_empty() => Err(unsupported(kind)),
        _ => Ok(parts),
    }
}

fn read_any_parts<'a>(list: Vec<Json<'a>>, unknown: &mut Unknown<'a>) -> Result<Parts<'a>, Error> {
    let mut parts = Parts::default();
    for part in list {
        let names = [
            "text",
            "thought",
            "inlineData",
            "fileData",
            "functionCall",
            "functionResponse",
            "thoughtSignature",
        ];
        let mut others = Unknown::new();
        let [text, thought, inline, file, call, result, _] = pick(part, names, &mut others);
        let text = if part.is_object() { text } else { part };
        if thought.is_true() {
            parts.reasoning.push_str(&text.text());
        }
        if call.is_object() {
            parts.calls.push(call);
        } else if result.is_object() {
            parts.results.push(result);
        } else if inline.or(file).is_object() {
            parts.blocks.push(media(inline.or(file), unknown));
        } else if !text.is_null() {
            // A client that keeps a stream's parts gives back its heartbeats too.
            parts
                .blocks
                .extend((!text.is("") && !thought.is_true()).then(|| Block::Text(text.text_or_raw())));
        } else if let Some((name, _)) = others.iter().find(|(_, value)| !says_nothing(*value)) {
            return Err(unsupported(name));
        }
        unknown.append(&mut others);
    }
    Ok(parts)
}

fn media<'a>(source: Json<'a>, unknown: &mut Unknown<'a>) -> Block<'a> {
    let [mime_type, data, uri] = pick(source, ["mimeType", "data", "fileUri"], unknown);
    // Python's SDK writes the URL-safe alphabet.
    let (mime_type, base64) = (mime_type.text(), data.text().replace('-', "+").replace('_', "/"));
    let text = || String::from_utf8(BASE64_STANDARD_NO_PAD.decode(base64.trim_end_matches('=')).ok()?).ok();
    match mime_type.split('/').next() {
        Some("image") if data.is_string() => Block::Image(format!("data:{mime_type};base64,{base64}")),
        Some("image") if uri.word().starts_with("http") => Block::Image(uri.text().into()),
        Some("text")
            if data.is_string()
                && let Some(text) = text() =>
        {
            Block::Text(text.into())
        }
        _ => {
            unknown.push((if data.is_string() { "inlineData" } else { "fileData" }, source));
            Block::File(truncate(&mime_type, 64).into())
        }
    }
}

/// The pieces of a model's text, with nothing between them.
fn joined(blocks: Vec<Block>) -> Vec<Block> {
    let mut joined = Vec::new();
    for block in blocks {
        match (joined.last_mut(), block) {
            (Some(Block::Text(text)), Block::Text(more)) => text.to_mut().push_str(&more),
            (_, block) => joined.push(block),
        }
    }
    joined
}

impl Block<'_> {
    fn json(&self) -> Object<'static> {
        match self {
            Self::Text(text) => object! { "type": "text", "text": &**text },
            Self::Image(url) => object! { "type": "image_url", "image_url": object! { "url": &**url } },
            Self::File(kind) => Self::Text(
                format!("[A file of type {kind:?} was left out: the model cannot read it.]").into(),
            )
            .json(),
        }
    }
}

fn tool_call<'a>(call: Json<'a>, open: &mut OpenCalls<'a>, unknown: &mut Unknown<'a>) -> Object<'a> {
    let [id, name, arguments] = pick(call, ["id", "name", "args"], unknown);
    let function = object! { "name": name, "arguments": arguments.or(json::EMPTY_OBJECT).raw() };
    object! { "id": &*open.add(id, name), "type": "function", "function": function }
}

fn tool_message<'a>(
    result: Json<'a>,
    open: &mut OpenCalls<'a>,
    unknown: &mut Unknown<'a>,
) -> Result<Object<'a>, Error> {
    let [id, name, response, parts] = pick(result, ["id", "name", "response", "parts"], unknown);
    // A result must be an object here, so clients wrap a text in one.
    let text = match &response.members().collect::<Vec<_>>()[..] {
        [("output" | "result", text)] if text.is_string() => text.text(),
        _ => response.text_or_raw(),
    };
    let blocks =
        [Block::Text(text)].into_iter().chain(read_any_parts(each(parts).collect(), unknown)?.blocks);
    let blocks = blocks.map(|block| block.json());
    Ok(
        object! { "role": "tool", "tool_call_id": &*open.answer(id, name), "name": name, "content": array(blocks) },
    )
}

impl<'a> OpenCalls<'a> {
    /// Returns the call's id. One that is made up depends only on its place, so the backend's cache holds.
    fn add(&mut self, id: Json, name: Json<'a>) -> String {
        self.count += 1;
        let id = if id.word().is_empty() { format!("call{:05}", self.count) } else { id.text().into_owned() };
        self.by_name.entry(name.word()).or_default().push_back(id.clone());
        self.ids.insert(id.clone());
        id
    }

    /// Returns the id of the call that this result answers.
    fn answer(&mut self, id: Json, name: Json) -> String {
        let id = id.text();
        if !self.ids.remove(&*id) {
            let waiting = self.by_name.get_mut(name.word()).into_iter();
            let mut waiting = waiting.flat_map(|ids| std::iter::from_fn(|| ids.pop_front()));
            if let Some(id) = waiting.find(|id| self.ids.remove(id)) {
                return id;
            }
        }
        id.into_owned()
    }
}
