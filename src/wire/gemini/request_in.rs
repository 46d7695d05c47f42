//! Rewrites a request in chat's form.

use super::contents::{self, unsupported};
use super::route::{Method, Route};
use super::spelling::{each, is_key, json_schema, pick};
use crate::conversation::Error;
use crate::json::{Json, Object, Raw, array, object};
use crate::wire::fields::says_nothing;

/// The fields that have no place in a chat request.
type Unknown<'a> = Vec<(&'a str, Json<'a>)>;

/// More names than the log lists.
const MAX_UNKNOWN: usize = 64;

pub fn as_chat(route: &Route, wants_events: bool, body: Json) -> Result<String, Error> {
    let mut unknown = Unknown::new();
    // `countTokens` may wrap the request whose size it asks for.
    let body = body
        .members()
        .find(|(key, _)| is_key(key, "generateContentRequest"))
        .map_or(body, |(_, inner)| inner);
    let names = [
        "contents",
        "systemInstruction",
        "tools",
        "toolConfig",
        "generationConfig",
        "cachedContent",
        "model",
    ];
    let [conversation, system, tools, tool_config, generation, cached, _] = pick(body, names, &mut unknown);
    if !says_nothing(cached) {
        return Err(unsupported("cachedContent"));
    }
    let request = object! { "model": &*route.model, "stream": route.method == Method::Stream }
        .maybe("stream_options", (!wants_events).then(|| object! { "as_list": true }))
        .with("messages", contents::messages(system, conversation, &mut unknown)?);
    let request = with_tools(request, tools, &mut unknown);
    let request = with_choice(request, tool_config, &mut unknown);
    let mut request = with_generation(request, generation, &mut unknown)?;

    // Chat's reader names these in the log. The prefix keeps it from taking one for a field of its own.
    let mut names = Vec::new();
    for (name, _) in unknown.into_iter().filter(|(_, value)| !says_nothing(*value)) {
        let name = format!("gemini.{name}");
        if names.len() < MAX_UNKNOWN && !names.contains(&name) {
            names.push(name);
        }
    }
    names.iter().for_each(|name| request.set(name, true));
    Ok(request.into_text())
}

/// Whether the stream for a rewritten request is a JSON list.
pub fn wants_list(request: Json) -> bool {
    request.get("stream_options").get("as_list").is_true()
}

fn with_tools<'a>(mut request: Object<'a>, tools: Json<'a>, unknown: &mut Unknown<'a>) -> Object<'a> {
    let mut functions = Vec::new();
    for tool in each(tools) {
        let mut built_in = Unknown::new();
        let [declarations, search] = pick(tool, ["functionDeclarations", "googleSearch"], &mut built_in);
        if !search.is_null() {
            request.set("web_search_options", Object::default());
        }
        // An empty object is what switches one on.
        unknown.extend(
            built_in
                .into_iter()
                .filter(|(_, value)| !value.is_null())
                .map(|(name, _)| (name, Json::new("true"))),
        );
        for declaration in each(declarations) {
            let [name, description, schema, google_schema] =
                pick(declaration, ["name", "description", "parametersJsonSchema", "parameters"], unknown);
            let function = object! { "name": name }
                .maybe("description", description.present())
                .maybe("parameters", schema.or(google_schema).present().map(json_schema));
            functions.push(object! { "type": "function", "function": function });
        }
    }
    request.maybe("tools", (!functions.is_empty()).then(|| array(functions)))
}

fn with_choice<'a>(request: Object<'a>, config: Json<'a>, unknown: &mut Unknown<'a>) -> Object<'a> {
    let [calling] = pick(config, ["functionCallingConfig"], unknown);
    let [mode, allowed] = pick(calling, ["mode", "allowedFunctionNames"], unknown);
    let mode = match &*mode.word().to_ascii_uppercase() {
        "NONE" => return request.with("tool_choice", "none"),
        "ANY" => "required",
        _ => "auto",
    };
    let named = |name| object! { "type": "function", "function": object! { "name": name } };
    let choice: Raw = match (mode, &allowed.items().collect::<Vec<_>>()[..]) {
        ("auto", []) => return request,
        (_, []) => mode.into(),
        ("required", [only]) => named(*only).into(),
        (_, names) => {
            let listed = object! { "mode": mode, "tools": array(names.iter().copied().map(named)) };
            object! { "type": "allowed_tools", "allowed_tools": listed }.into()
        }
    };
    request.with("tool_choice", choice)
}

fn with_generation<'a>(
    mut request: Object<'a>,
    config: Json<'a>,
    unknown: &mut Unknown<'a>,
) -> Result<Object<'a>, Error> {
    const RENAMED: [(&str, &str); 10] = [
        ("temperature", "temperature"),
        ("topP", "top_p"),
        ("topK", "top_k"),
        ("seed", "seed"),
        ("presencePenalty", "presence_penalty"),
        ("frequencyPenalty", "frequency_penalty"),
        ("maxOutputTokens", "max_tokens"),
        ("stopSequences", "stop"),
        ("candidateCount", "n"),
        ("responseLogprobs", "logprobs"),
    ];
    let mut rest = Unknown::new();
    let names = ["responseMimeType", "responseJsonSchema", "responseSchema", "thinkingConfig"];
    let [mime_type, schema, google_schema, thinking] = pick(config, names, &mut rest);
    for (key, value) in rest.into_iter().filter(|(_, value)| !value.is_null()) {
        match RENAMED.iter().find(|(name, _)| is_key(key, name)) {
            // Python's SDK writes this count as a fraction, which backends refuse.
            Some((_, "top_k")) => request.set("top_k", Json::new(value.raw().trim_end_matches(".0"))),
            Some((_, name)) => request.set(name, value),
            None => unknown.push((key, value)),
        }
    }
    let format = match (mime_type.word(), schema.or(google_schema).present()) {
        ("" | "application/json", Some(schema)) => {
            Some(object! { "type": "json_schema", "json_schema": object! { "schema": json_schema(schema) } })
        }
        ("application/json", None) => Some(object! { "type": "json_object" }),
        ("" | "text/plain", _) => None,
        (other, _) => return Err(unsupported(other)),
    };
    Ok(request.maybe("response_format", format).maybe("reasoning_effort", effort(thinking, unknown)))
}

fn effort<'a>(config: Json<'a>, unknown: &mut Unknown<'a>) -> Option<Raw<'a>> {
    let [includes, budget, level] =
        pick(config, ["includeThoughts", "thinkingBudget", "thinkingLevel"], unknown);
    if budget.raw() == "0" {
        Some("none".into())
    } else if level.is_string() {
        Some(Raw(level.raw().to_ascii_lowercase().into()))
    } else {
        (includes.is_true() || !budget.is_null()).then(|| true.into())
    }
}
