//! Rewrites the conversation as chat's messages.

use std::collections::{HashMap, HashSet, VecDeque};

use super::request_in::unsupported;
use super::spelling::{each, pick};
use crate::conversation::Error;
use crate::json::{self, Json, Object, Raw, array, object};
use crate::wire::fields::says_nothing;

type Unknown<'a> = Vec<(&'a str, Json<'a>)>;

/// What one entry of `contents` holds.
#[derive(Default)]
struct Parts<'a> {
    blocks: Vec<Object<'a>>,
    reasoning: String,
    calls: Vec<Json<'a>>,
    results: Vec<Json<'a>>,
}

/// The last calls. They and their results may lack ids, and then a result answers the first open call of its name.
#[derive(Default)]
struct OpenCalls<'a> {
    by_name: HashMap<&'a str, VecDeque<String>>,
    ids: HashSet<String>,
    count: usize,
}

pub fn messages<'a>(
    system: Json<'a>,
    contents: Json<'a>,
    unknown: &mut Unknown<'a>,
) -> Result<Raw<'static>, Error> {
    let (mut messages, mut open) = (Vec::new(), OpenCalls::default());
    let [_, system] = pick(system, ["role", "parts"], unknown);
    let system = read_parts(system, unknown)?.blocks;
    if !system.is_empty() {
        messages.push(object! { "role": "system", "content": array(system) });
    }
    for content in each(contents) {
        let [role, parts] = pick(content, ["role", "parts"], unknown);
        let Parts { blocks, reasoning, calls, results } = read_parts(parts, unknown)?;
        for result in results {
            messages.push(tool_message(result, &mut open, unknown)?);
        }
        if role.is("model") || role.is("assistant") || !calls.is_empty() {
            if !calls.is_empty() {
                open.by_name.clear();
            }
            let calls: Vec<_> = calls.into_iter().map(|call| tool_call(call, &mut open, unknown)).collect();
            let message = object! { "role": "assistant", "content": array(blocks) }
                .maybe("reasoning_content", (!reasoning.is_empty()).then_some(&*reasoning))
                .maybe("tool_calls", (!calls.is_empty()).then(|| array(calls)));
            messages.push(message);
        } else if !blocks.is_empty() {
            messages.push(object! { "role": "user", "content": array(blocks) });
        }
    }
    Ok(array(messages))
}

fn read_parts<'a>(list: Json<'a>, unknown: &mut Unknown<'a>) -> Result<Parts<'a>, Error> {
    let mut parts = Parts::default();
    for part in each(list) {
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
        if text.is_string() && thought.is_true() {
            parts.reasoning.push_str(&text.text());
        } else if call.is_object() {
            parts.calls.push(call);
        } else if result.is_object() {
            parts.results.push(result);
        } else if inline.or(file).is_object() {
            parts.blocks.push(media(inline.or(file), unknown)?);
        } else if text.is_string() {
            // A client that keeps a stream's parts gives back its heartbeats too.
            parts.blocks.extend((!text.is("")).then(|| object! { "type": "text", "text": text }));
        } else if let Some((name, _)) = others.iter().find(|(_, value)| !says_nothing(*value)) {
            return Err(unsupported(name));
        }
        unknown.append(&mut others);
    }
    Ok(parts)
}

fn media<'a>(source: Json<'a>, unknown: &mut Unknown<'a>) -> Result<Object<'static>, Error> {
    let [mime_type, data, uri] = pick(source, ["mimeType", "data", "fileUri"], unknown);
    let mime_type = mime_type.text();
    let url = if data.is_string() {
        // Python's SDK writes the URL-safe alphabet.
        format!("data:{mime_type};base64,{}", data.text().replace('-', "+").replace('_', "/"))
    } else {
        uri.text().into_owned()
    };
    if !mime_type.starts_with("image/") || !(data.is_string() || url.starts_with("http")) {
        return Err(unsupported(if data.is_string() { &mime_type } else { "fileData" }));
    }
    Ok(object! { "type": "image_url", "image_url": object! { "url": &*url } })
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
        [object! { "type": "text", "text": &*text }].into_iter().chain(read_parts(parts, unknown)?.blocks);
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
