//! Each wire's request, and a backend's reply to it.

use serde_json::{Value, json};

use super::Exchange;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wire {
    Chat,
    Ollama,
    Messages,
    Responses,
}
use Wire::*;

/// Every wire, streamed and whole.
pub fn every_way() -> impl Iterator<Item = (Wire, bool)> {
    [Chat, Ollama, Messages, Responses].into_iter().flat_map(|wire| [(wire, true), (wire, false)])
}

/// What a scripted model says.
#[derive(Clone, Default)]
pub struct Said {
    pub text: String,
    pub reasoning: String,
    pub native: Option<(&'static str, Value)>,
    pub is_cut: bool,
}

impl From<&str> for Said {
    fn from(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

impl Wire {
    pub fn path(self) -> &'static str {
        ["/v1/chat/completions", "/api/chat", "/v1/messages", "/v1/responses"][self as usize]
    }

    pub fn at(path: &str) -> Option<Self> {
        every_way().map(|(wire, _)| wire).find(|wire| path.ends_with(wire.path()))
    }

    pub fn stream_type(self) -> &'static str {
        if self == Ollama { "application/x-ndjson" } else { "text/event-stream" }
    }

    pub fn request(self, prompt: &str, tools: &[Value], stream: bool) -> Value {
        let tool = |tool: &Value| match self {
            Chat | Ollama => json!({"type": "function", "function": tool}),
            Messages => {
                json!({"name": tool["name"], "description": text(&tool["description"]), "input_schema": tool["parameters"]})
            }
            Responses => merged(json!({"type": "function"}), tool.clone()),
        };
        let mut request = json!({"model": "m", "stream": stream});
        request[self.history_key()] = json!([{"role": "user", "content": prompt}]);
        if !tools.is_empty() {
            request["tools"] = tools.iter().map(tool).collect();
        }
        if self == Chat && stream {
            request["stream_options"] = json!({"include_usage": true});
        }
        request
    }

    /// The fields that ask for reasoning.
    pub fn thinking(self) -> Value {
        match self {
            Chat => json!({"reasoning_effort": "low"}),
            Ollama => json!({"think": true}),
            Messages => json!({"thinking": {"type": "adaptive"}}),
            Responses => json!({"reasoning": {"effort": "low"}}),
        }
    }

    pub fn history_key(self) -> &'static str {
        if self == Responses { "input" } else { "messages" }
    }

    /// Appends a call of `search` and its result.
    pub fn add_result(self, request: &mut Value, result: &str) {
        let (object, string) = (json!({"query": "moon"}), r#"{"query":"moon"}"#);
        let more = match self {
            Chat => json!([
                {"role": "assistant", "content": null,
                 "tool_calls": [{"id": "c1", "type": "function", "function": {"name": "search", "arguments": string}}]},
                {"role": "tool", "tool_call_id": "c1", "content": result}]),
            Ollama => json!([
                {"role": "assistant", "tool_calls": [{"function": {"name": "search", "arguments": object}}]},
                {"role": "tool", "content": result}]),
            Messages => json!([
                {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "search", "input": object}]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": result}]}]),
            Responses => json!([
                {"type": "function_call", "call_id": "c1", "name": "search", "arguments": string},
                {"type": "function_call_output", "call_id": "c1", "output": result}]),
        };
        request[self.history_key()].as_array_mut().unwrap().extend_from_slice(list(&more));
    }

    /// `tool_choice` for `none`, `required` or a tool's name. Ollama's wire has none.
    pub fn choice(self, choice: &str) -> Option<Value> {
        Some(match (self, choice) {
            (Ollama, _) => return None,
            (Messages, "required") => json!({"type": "any"}),
            (Messages, "none" | "auto") => json!({"type": choice}),
            (Messages, name) => json!({"type": "tool", "name": name}),
            (_, "none" | "auto" | "required") => choice.into(),
            (Chat, name) => json!({"type": "function", "function": {"name": name}}),
            (Responses, name) => json!({"type": "function", "name": name}),
        })
    }

    /// A whole reply of 11 input and 7 output tokens.
    pub fn whole(self, said: &Said) -> Value {
        let Said { text, reasoning, native, is_cut } = said;
        let pick = |[stop, length, calls]: [&'static str; 3]| {
            if *is_cut { length } else { native.as_ref().map_or(stop, |_| calls) }
        };
        let mut message = json!({"role": "assistant", "content": text});
        if !reasoning.is_empty() {
            message[if self == Chat { "reasoning" } else { "thinking" }] = reasoning.as_str().into();
        }
        if let Some((name, arguments)) = native {
            let arguments = if self == Chat { arguments.to_string().into() } else { arguments.clone() };
            message["tool_calls"] = json!([{"index": 0, "id": "native", "type": "function", "function": {"name": name, "arguments": arguments}}]);
        }
        let (reasoning, text) =
            ((!reasoning.is_empty()).then_some(reasoning), (!text.is_empty()).then_some(text));
        let present = |items: [Option<Value>; 3]| items.into_iter().flatten().collect::<Vec<_>>();
        match self {
            Chat => json!({"id": "c", "object": "chat.completion", "created": 1, "model": "m",
                "choices": [{"index": 0, "message": message, "finish_reason": pick(["stop", "length", "tool_calls"])}],
                "usage": {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}}),
            Ollama => {
                json!({"model": "m", "created_at": "2026-01-01T00:00:00Z", "message": message, "done": true,
                "done_reason": pick(["stop", "length", "stop"]), "prompt_eval_count": 11, "eval_count": 7})
            }
            Messages => json!({"id": "m", "type": "message", "role": "assistant", "model": "m",
                "content": present([
                    reasoning.map(|thinking| json!({"type": "thinking", "thinking": thinking, "signature": "signed"})),
                    text.map(|text| json!({"type": "text", "text": text})),
                    native.as_ref().map(|(name, input)| json!({"type": "tool_use", "id": "native", "name": name, "input": input}))]),
                "stop_reason": pick(["end_turn", "max_tokens", "tool_use"]), "usage": {"input_tokens": 11, "output_tokens": 7}}),
            Responses => json!({"id": "r", "object": "response", "created_at": 1, "model": "m",
                "status": pick(["completed", "incomplete", "completed"]),
                "output": present([
                    reasoning.map(|text| json!({"id": "rs", "type": "reasoning", "summary": [{"type": "summary_text", "text": text}]})),
                    text.map(|text| json!({"id": "msg", "type": "message", "role": "assistant", "status": "completed",
                        "content": [{"type": "output_text", "text": text, "annotations": []}]})),
                    native.as_ref().map(|(name, arguments)| json!({"id": "fc", "type": "function_call", "call_id": "native",
                        "name": name, "arguments": arguments.to_string()}))]),
                "usage": {"input_tokens": 11, "output_tokens": 7, "total_tokens": 18}}),
        }
    }

    /// The same reply as frames, in tokens of three characters.
    pub fn frames(self, said: &Said) -> Vec<String> {
        let tokens = |text: &str| {
            text.chars().collect::<Vec<_>>().chunks(3).map(String::from_iter).collect::<Vec<_>>()
        };
        let (whole, mut events) = (self.whole(said), Vec::new());
        let with = |more| merged(whole.clone(), more);
        let deltas = |message: &Value, reasoning: &str| -> Vec<Value> {
            let texts = [reasoning, "content"]
                .map(|key| tokens(text(&message[key])).into_iter().map(move |token| json!({key: token})));
            texts
                .into_iter()
                .flatten()
                .chain(message.get("tool_calls").map(|calls| json!({"tool_calls": calls})))
                .collect()
        };
        match self {
            Chat => {
                let chunk = |choices| json!({"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices});
                let choice =
                    |delta, finish| chunk(json!([{"index": 0, "delta": delta, "finish_reason": finish}]));
                events.push(choice(json!({"role": "assistant", "content": ""}), &Value::Null));
                events.extend(
                    deltas(&whole["choices"][0]["message"], "reasoning")
                        .into_iter()
                        .map(|delta| choice(delta, &Value::Null)),
                );
                events.push(choice(json!({}), &whole["choices"][0]["finish_reason"]));
                events.push(merged(chunk(json!([])), json!({"usage": whole["usage"]})));
                return events
                    .iter()
                    .map(|event| format!("data: {event}\n\n"))
                    .chain(["data: [DONE]\n\n".into()])
                    .collect();
            }
            Ollama => {
                let message = |delta| merged(json!({"role": "assistant", "content": ""}), delta);
                let line = |delta| json!({"model": "m", "created_at": whole["created_at"], "message": message(delta), "done": false});
                events.extend(deltas(&whole["message"], "thinking").into_iter().map(line));
                events.push(with(json!({"message": message(json!({}))})));
                return events.iter().map(|line| format!("{line}\n")).collect();
            }
            Messages => {
                events.push(json!({"type": "message_start", "message": with(json!({"content": [], "stop_reason": null}))}));
                for (index, block) in list(&whole["content"]).iter().enumerate() {
                    let (start, kind, key, all) = match text(&block["type"]) {
                        "tool_use" => (
                            merged(block.clone(), json!({"input": {}})),
                            "input_json",
                            "partial_json",
                            block["input"].to_string(),
                        ),
                        kind => (json!({"type": kind, kind: ""}), kind, kind, text(&block[kind]).to_owned()),
                    };
                    events
                        .push(json!({"type": "content_block_start", "index": index, "content_block": start}));
                    let pieces = tokens(&all)
                        .into_iter()
                        .map(|token| json!({"type": format!("{kind}_delta"), key: token}));
                    let pieces = pieces.chain(
                        block
                            .get("signature")
                            .map(|signature| json!({"type": "signature_delta", "signature": signature})),
                    );
                    events.extend(
                        pieces.map(
                            |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
                        ),
                    );
                    events.push(json!({"type": "content_block_stop", "index": index}));
                }
                events.push(json!({"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": {"output_tokens": 7}}));
                events.push(json!({"type": "message_stop"}));
            }
            Responses => {
                let mut add = |kind: &str, data| {
                    events.push(merged(
                        data,
                        json!({"sequence_number": events.len(), "type": format!("response.{kind}")}),
                    ))
                };
                add("created", json!({"response": with(json!({"status": "in_progress", "output": []}))}));
                for (index, item) in list(&whole["output"]).iter().enumerate() {
                    let at = |data| {
                        merged(
                            json!({"item_id": item["id"], "output_index": index, "content_index": 0}),
                            data,
                        )
                    };
                    let empty = if item["type"] == "message" {
                        json!({"status": "in_progress", "content": []})
                    } else if item["type"] == "reasoning" {
                        json!({"summary": []})
                    } else {
                        json!({})
                    };
                    add(
                        "output_item.added",
                        json!({"output_index": index, "item": merged(item.clone(), empty)}),
                    );
                    for token in list(&item["summary"]).iter().flat_map(|part| tokens(text(&part["text"]))) {
                        add("reasoning_summary_text.delta", at(json!({"summary_index": 0, "delta": token})));
                    }
                    for part in list(&item["content"]) {
                        add(
                            "content_part.added",
                            at(json!({"part": merged(part.clone(), json!({"text": ""}))})),
                        );
                        tokens(text(&part["text"]))
                            .iter()
                            .for_each(|token| add("output_text.delta", at(json!({"delta": token}))));
                        add("output_text.done", at(json!({"text": part["text"]})));
                        add("content_part.done", at(json!({"part": part})));
                    }
                    add("output_item.done", json!({"output_index": index, "item": item}));
                }
                add(text(&whole["status"]), json!({"response": whole}));
            }
        }
        events.iter().map(|event| format!("event: {}\ndata: {event}\n\n", text(&event["type"]))).collect()
    }
}

impl Exchange<'_> {
    /// Answers in the wire and the manner that the request asks for.
    pub fn say(&mut self, said: impl Into<Said>) {
        let Some(wire) = Wire::at(self.path()) else { return self.json(404, "{}") };
        if self.request.json()["stream"] != true {
            return self.json(200, wire.whole(&said.into()));
        }
        self.begin(wire.stream_type());
        // A prime size, so that chunks end inside frames and inside characters.
        wire.frames(&said.into()).concat().as_bytes().chunks(397).for_each(|chunk| _ = self.write(chunk));
        self.end();
    }
}
