//! Past calls and results as `<tool_call>` and `<tool_response>` text.

use std::borrow::Cow;
use std::mem::take;

use super::escape::Escaped;
use super::wording::Wording;
use crate::conversation::{Message, Part, PastCall, Role, ToolResult, match_results};
use crate::json::{self, Json, Raw, respace};

pub fn as_text<'a>(history: Vec<Message<'a>>, wording: &Wording, escaped: &mut Escaped) -> Vec<Message<'a>> {
    let mut writer = Writer {
        wording,
        escaped,
        written: Vec::with_capacity(history.len() + 1),
        calls: Vec::new(),
        results: Vec::new(),
        question: String::new(),
    };
    history.into_iter().for_each(|message| writer.add(message));
    writer.write_results(Vec::new(), Json::NULL);
    writer.written
}

struct Writer<'a, 'w> {
    wording: &'w Wording,
    escaped: &'w mut Escaped,
    written: Vec<Message<'a>>,
    /// The latest calls, and the results that have come for them so far.
    calls: Vec<PastCall<'a>>,
    results: Vec<ToolResult<'a>>,
    question: String,
}

impl<'a> Writer<'a, '_> {
    fn add(&mut self, mut message: Message<'a>) {
        if message.results().next().is_some() {
            let mut rest = Vec::new();
            for part in message.parts {
                match part {
                    Part::Result(result) => self.results.push(result),
                    other => rest.push(other),
                }
            }
            let mut beside = Message::new(Role::User, rest);
            self.escaped.keep_carets(&mut beside);
            if message.role != Role::Tool {
                self.write_results(beside.parts, message.source);
            }
            return;
        }
        let follows_results = !self.results.is_empty();
        self.write_results(Vec::new(), Json::NULL);
        if message.role == Role::User && self.wording.after_results.is_some() {
            self.question = message.text().into_owned();
        }
        if message.role != Role::Assistant {
            self.escaped.keep_carets(&mut message);
        }
        // Some templates refuse two turns of one role in a row, so none is made where there was none.
        // On one wire each call is an item of its own, after the message that it belongs to.
        let has_calls = message.calls().next().is_some();
        let last = (0..self.written.len()).rev().take(4).find(|last| self.written[*last].role != Role::Other);
        let joined =
            last.filter(|last| self.written[*last].role == message.role && (has_calls || follows_results));
        if message.role == Role::Assistant && joined.is_none() {
            self.calls.clear();
        }
        for part in &mut message.parts {
            if let Part::Call(call) = part {
                self.calls.push(call.clone());
            } else if message.role == Role::Assistant
                && let Some(words) = self.escaped_words(part)
            {
                (*part, message.is_intact) = (Part::from_text(&words), false);
            }
        }
        let has_text = message.parts.iter().any(|part| matches!(part, Part::Text(_)));
        // Some backends refuse null content, and an empty list of calls.
        message.is_intact &= !has_calls && (message.role != Role::Assistant || has_text);
        if joined.is_none() && !has_calls {
            return self.written.push(message);
        }
        let parts = take(&mut message.parts);
        if joined.is_none() {
            self.written.push(message);
        }
        let position = joined.unwrap_or(self.written.len() - 1);
        let turn = &mut self.written[position];
        turn.is_intact &= joined.is_none();
        for part in parts {
            match part {
                Part::Call(call) => append_call(&mut turn.parts, &call_text(&call, self.escaped)),
                other => turn.parts.push(other),
            }
        }
    }

    /// The model's past words as it wrote them, if that is not as the client got them.
    fn escaped_words(&mut self, part: &Part) -> Option<String> {
        let Part::Text(text) = part else { return None };
        if !self.escaped.may_bear_on(text.json().raw()) {
            return None;
        }
        match self.escaped.escape_reply(&text.decoded()) {
            Cow::Owned(words) => Some(words),
            Cow::Borrowed(_) => None,
        }
    }

    /// Writes the waiting results as one user turn, in the order of their calls, and then `rest`.
    fn write_results(&mut self, mut rest: Vec<Part<'a>>, source: Json<'a>) {
        if self.results.is_empty() {
            return;
        }
        let (calls, results) = (take(&mut self.calls), take(&mut self.results));
        let mut matched: Vec<_> = match_results(&calls, &results).into_iter().zip(results).collect();
        matched.sort_by_key(|(call, _)| call.unwrap_or(usize::MAX));

        let mut parts = Vec::new();
        for (call, result) in matched {
            // Order alone does not tell a model which of several calls a result is for.
            let name = match call {
                Some(call) if calls.len() > 1 => calls[call].function_name(),
                Some(_) => "".into(),
                None => result.name.clone(),
            };
            parts.push(Part::from_text(&result_text(&name, &result, self.escaped)));
            parts.extend(
                result.content.into_iter().filter(|part| matches!(part, Part::Image(_) | Part::Opaque(_))),
            );
        }
        parts.extend(
            self.wording.after_results(&self.question, self.escaped).map(|line| Part::from_text(&line)),
        );
        parts.append(&mut rest);
        self.written.push(Message { source, ..Message::new(Role::User, parts) });
    }
}

/// Joins a call to the text before it, which keeps the blanks that the model wrote between them.
fn append_call(parts: &mut Vec<Part>, call: &str) {
    match parts.last_mut() {
        Some(Part::Text(text)) => {
            text.push(if text.is_empty() || text.ends_in_blank() { "" } else { "\n" });
            text.push(call);
        }
        _ => parts.push(Part::from_text(call)),
    }
}

fn call_text(call: &PastCall, escaped: &mut Escaped) -> String {
    let arguments = match call.arguments.trim() {
        "" => "{}".to_owned(),
        valid if json::is_valid(valid) => escaped.escape_call(&respace(valid, " ")).into_owned(),
        broken => escaped.escape(broken).into_owned(),
    };
    let name = Raw::from(&*escaped.escape(&call.function_name())).0;
    format!("<tool_call>\n{{\"name\": {name}, \"arguments\": {arguments}}}\n</tool_call>")
}

fn result_text(name: &str, result: &ToolResult, escaped: &mut Escaped) -> String {
    let label = match (name, result.is_error) {
        ("", false) => String::new(),
        ("", true) => "The call failed:\n".to_owned(),
        (name, false) => format!("{name} returned:\n"),
        (name, true) => format!("{name} failed:\n"),
    };
    format!("<tool_response>\n{}{}\n</tool_response>", escaped.escape(&label), escaped.escape(&result.text()))
}
