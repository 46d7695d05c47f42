//! Reads a reply as strictly as the strictest real client does.

use serde_json::{Value, json};

use super::http::Message;
use super::wires::Wire::{self, *};
use super::wires::{list, merged, text};

/// What a client got.
#[derive(Debug, Default)]
pub struct Answer {
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<Value>,
    /// `stop`, `length` or `calls`.
    pub finish: &'static str,
    pub error: Option<String>,
    /// Input and output tokens.
    pub usage: [u64; 2],
    /// The blocks or items, on the wires that have them.
    pub items: Vec<Value>,
    pub raw: String,
    ids: Vec<String>,
}

impl Wire {
    pub fn read(self, reply: &Message) -> Answer {
        let mut answer = Answer { raw: reply.text(), ..Answer::default() };
        if reply.status() != 200 {
            let body = reply.json();
            assert!(self != Messages || body["type"] == "error", "{body}");
            let message = if self == Ollama { &body["error"] } else { &body["error"]["message"] };
            return Answer { error: Some(message.as_str().unwrap().into()), ..answer };
        }
        let raw = reply.text();
        let is_streamed = reply.header("content-type").starts_with(self.stream_type());
        let data = raw
            .lines()
            .filter_map(|line| if self == Ollama { Some(line) } else { line.strip_prefix("data: ") });
        let parse = |data| serde_json::from_str(data).unwrap_or_else(|_| panic!("not JSON: {data}"));
        let events: Vec<Value> = if is_streamed {
            data.filter(|data| *data != "[DONE]").map(parse).collect()
        } else {
            vec![reply.json()]
        };
        let names: Vec<_> = raw.lines().filter_map(|line| line.strip_prefix("event: ")).collect();
        if is_streamed && matches!(self, Messages | Responses) {
            assert_eq!(names, events.iter().map(|event| text(&event["type"])).collect::<Vec<_>>());
        }
        answer.error = events
            .iter()
            .find_map(|event| event["error"]["message"].as_str().or(event["error"].as_str()))
            .map(Into::into);
        match self {
            Chat => answer.read_chat(&events),
            Ollama => answer.read_ollama(&events),
            Messages if is_streamed => answer.read_message(&assemble_message(&events)),
            Messages => answer.read_message(&events[0]),
            Responses if is_streamed => answer.read_response(check_response_stream(&events)),
            Responses => answer.read_response(&events[0]),
        }
        assert!(
            self != Chat || !is_streamed || answer.error.is_some() || raw.ends_with("data: [DONE]\n\n"),
            "{raw}"
        );
        assert!(answer.error.is_some() || !answer.finish.is_empty(), "no ending: {raw}");
        answer
    }
}

impl Answer {
    fn call(&mut self, id: &Value, name: &Value, arguments: Value) {
        assert!(
            !text(id).is_empty() && !self.ids.iter().any(|known| known == id),
            "a missing or repeated id: {}",
            self.raw
        );
        self.ids.push(text(id).into());
        self.calls.push(json!({"name": name, "arguments": arguments}));
    }

    fn end(&mut self, reason: &Value) {
        let was_open = self.finish.is_empty();
        self.finish = match text(reason) {
            "" | "failed" => return,
            "length" | "max_tokens" | "incomplete" => "length",
            "tool_calls" | "tool_use" => "calls",
            _ => "stop",
        };
        assert!(was_open, "two endings: {}", self.raw);
    }

    fn count(&mut self, usage: &Value, keys: [&str; 2]) {
        if usage[keys[1]].is_u64() {
            self.usage = keys.map(|key| usage[key].as_u64().unwrap_or(0));
        }
    }

    fn read_chat(&mut self, events: &[Value]) {
        let mut calls: Vec<(Value, String)> = Vec::new();
        for event in events.iter().filter(|event| event["error"].is_null()) {
            assert!(
                event["id"] == events[0]["id"] && event["object"].is_string() && event["created"].is_u64(),
                "{event}"
            );
            self.count(&event["usage"], ["prompt_tokens", "completion_tokens"]);
            for choice in list(&event["choices"]) {
                let message = choice.get("delta").unwrap_or(&choice["message"]);
                assert!(
                    self.finish.is_empty() && message.is_object() && choice["index"] == 0,
                    "{}",
                    self.raw
                );
                self.text += text(&message["content"]);
                self.reasoning += text(message.get("reasoning").unwrap_or(&message["reasoning_content"]));
                for call in list(&message["tool_calls"]) {
                    let index = if choice["delta"].is_object() {
                        call["index"].as_u64().unwrap() as usize
                    } else {
                        calls.len()
                    };
                    calls.extend((index == calls.len()).then(|| (call.clone(), String::new())));
                    calls[index].1 += text(&call["function"]["arguments"]);
                }
                self.end(&choice["finish_reason"]);
            }
        }
        assert!(self.raw.contains(r#""role":"assistant""#) || self.error.is_some(), "{}", self.raw);
        for (call, arguments) in calls {
            assert_eq!(call["type"], "function");
            self.call(
                &call["id"],
                &call["function"]["name"],
                serde_json::from_str(&arguments).unwrap_or(arguments.into()),
            );
        }
    }

    fn read_ollama(&mut self, lines: &[Value]) {
        for line in lines.iter().filter(|line| line["error"].is_null()) {
            assert!(
                self.finish.is_empty() && line["message"]["role"] == "assistant" && line["model"].is_string(),
                "{line}"
            );
            self.text += line["message"]["content"].as_str().unwrap();
            self.reasoning += text(&line["message"]["thinking"]);
            for call in list(&line["message"]["tool_calls"]) {
                self.call(&call["id"], &call["function"]["name"], call["function"]["arguments"].clone());
            }
            assert_eq!(line["done"], line["done_reason"].is_string());
            self.end(&line["done_reason"]);
            self.count(line, ["prompt_eval_count", "eval_count"]);
        }
        self.name_calls_ending();
    }

    /// On two wires, no reason marks calls.
    fn name_calls_ending(&mut self) {
        if self.finish == "stop" && !self.calls.is_empty() {
            self.finish = "calls";
        }
    }

    fn read_message(&mut self, message: &Value) {
        self.items = list(&message["content"]).to_vec();
        for block in list(&message["content"]) {
            assert_ne!(block["text"], "", "{}", self.raw);
            self.text += text(&block["text"]);
            self.reasoning += text(&block["thinking"]);
            if block["type"] == "tool_use" {
                self.call(&block["id"], &block["name"], block["input"].clone());
            }
        }
        self.end(&message["stop_reason"]);
        self.count(&message["usage"], ["input_tokens", "output_tokens"]);
    }

    fn read_response(&mut self, response: &Value) {
        self.items = list(&response["output"]).to_vec();
        for item in list(&response["output"]) {
            match text(&item["type"]) {
                "message" => self.text.extend(list(&item["content"]).iter().map(|part| text(&part["text"]))),
                "reasoning" => {
                    self.reasoning.extend(list(&item["summary"]).iter().map(|part| text(&part["text"])))
                }
                "function_call" => self.call(
                    &item["call_id"],
                    &item["name"],
                    serde_json::from_str(text(&item["arguments"])).unwrap(),
                ),
                "custom_tool_call" => self.call(&item["call_id"], &item["name"], item["input"].clone()),
                _ => {}
            }
        }
        self.end(&response["status"]);
        self.count(&response["usage"], ["input_tokens", "output_tokens"]);
        assert!(
            response["usage"].is_null() || response["usage"]["total_tokens"] == self.usage[0] + self.usage[1]
        );
        self.name_calls_ending();
    }
}

fn assemble_message(events: &[Value]) -> Value {
    let (mut message, mut blocks, mut open) = (events[0]["message"].clone(), Vec::new(), None::<Value>);
    for event in &events[1..] {
        let kind = text(&event["type"]);
        if kind.starts_with("content_block") {
            assert!(
                event["index"] == blocks.len() && open.is_none() == kind.ends_with("start"),
                "{event} in {events:#?}"
            );
        }
        match (kind, &mut open) {
            ("content_block_start", _) => open = Some(event["content_block"].clone()),
            ("content_block_delta", Some(block)) => {
                for (key, piece) in
                    event["delta"].as_object().unwrap().iter().filter(|(key, _)| *key != "type")
                {
                    block[key] = [text(&block[key]), text(piece)].concat().into();
                }
            }
            ("content_block_stop", Some(block)) => {
                if let Some(input) = block.as_object_mut().unwrap().shift_remove("partial_json") {
                    block["input"] = serde_json::from_str(text(&input)).unwrap();
                }
                blocks.extend(open.take());
            }
            // A heartbeat.
            ("message_delta", _)
                if event["delta"]["stop_reason"].is_null()
                    && event["usage"] == json!({"output_tokens": 0}) => {}
            ("message_delta", None) => {
                assert!(message["stop_reason"].is_null() && events.last().unwrap()["type"] == "message_stop");
                message["usage"] = merged(message["usage"].clone(), event["usage"].clone());
                message["stop_reason"] = event["delta"]["stop_reason"].clone();
            }
            (other, _) => assert!(["ping", "error", "message_stop", "unknown"].contains(&other), "{event}"),
        }
    }
    merged(message, json!({"content": blocks.into_iter().chain(open).collect::<Vec<_>>()}))
}

/// Checks that every copy of the output agrees, and returns the final one.
fn check_response_stream(events: &[Value]) -> &Value {
    let of = |kind: &str| {
        events.iter().filter(|event| event["type"] == format!("response.{kind}")).collect::<Vec<_>>()
    };
    let last = &events.last().unwrap()["response"];
    assert!(
        events.iter().enumerate().all(|(number, event)| event["sequence_number"] == number),
        "{events:#?}"
    );
    assert!(
        of("created") == [&events[0]]
            && events[0]["response"]["output"].is_array()
            && events[0]["response"]["id"] == last["id"]
    );
    let (added, mut done) = (of("output_item.added"), of("output_item.done"));
    done.sort_by_key(|event| event["output_index"].as_u64());
    assert!(
        added
            .iter()
            .enumerate()
            .all(|(index, event)| event["output_index"] == index && event["item"]["id"].is_string())
    );
    assert_eq!(done.iter().map(|event| event["item"].clone()).collect::<Vec<_>>(), list(&last["output"]));
    assert_eq!(
        added.iter().map(|event| &event["item"]["id"]).collect::<std::collections::HashSet<_>>().len(),
        done.len()
    );
    for event in events.iter().filter(|event| event["item_id"].is_string()) {
        assert_eq!(last["output"][event["output_index"].as_u64().unwrap() as usize]["id"], event["item_id"]);
    }
    let messages = list(&last["output"]).iter().filter(|item| item["type"] == "message");
    let all: String =
        messages.flat_map(|item| list(&item["content"])).map(|part| text(&part["text"])).collect();
    for (kind, pointer) in
        [("output_text.delta", "/delta"), ("output_text.done", "/text"), ("content_part.done", "/part/text")]
    {
        assert_eq!(
            of(kind).iter().map(|event| text(event.pointer(pointer).unwrap())).collect::<String>(),
            all,
            "{kind}"
        );
    }
    assert_eq!(of("content_part.added").len(), of("content_part.done").len());
    last
}
