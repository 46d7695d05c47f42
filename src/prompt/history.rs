//! Past calls and results as `<tool_call>` and `<tool_response>` text.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::mem::take;

use super::{Wording, defuse, json_line};
use crate::json::{self, Json, Raw};
use crate::wire::{Message, Part, PastCall, PastResult, Role};

pub fn as_text<'a>(history: Vec<Message<'a>>, wording: &Wording) -> Vec<Message<'a>> {
    let mut writer = Writer {
        wording,
        written: Vec::new(),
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
    written: Vec<Message<'a>>,
    /// The latest calls, and the results that have come for them so far.
    calls: Vec<PastCall<'a>>,
    results: Vec<PastResult<'a>>,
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
            if message.role != Role::Tool {
                self.write_results(rest, message.source);
            }
            return;
        }
        let follows_results = !self.results.is_empty();
        self.write_results(Vec::new(), Json::NULL);
        if message.role == Role::User && self.wording.after_results.is_some() {
            self.question = message.text().into_owned();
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
                *part = Part::Text(call_text(call));
            }
        }
        // Some backends refuse null content, and an empty list of calls.
        message.is_intact &= !has_calls && (message.role != Role::Assistant || !message.parts.is_empty());
        match joined.map(|last| &mut self.written[last]) {
            Some(last) => {
                last.parts.append(&mut message.parts);
                last.is_intact = false;
            }
            None => self.written.push(message),
        }
    }

    /// Writes the waiting results as one user turn, in the order of their calls, and then `rest`.
    fn write_results(&mut self, mut rest: Vec<Part<'a>>, source: Json<'a>) {
        if self.results.is_empty() {
            return;
        }
        let (calls, results) = (take(&mut self.calls), take(&mut self.results));
        let mut matched: Vec<_> = match_up(&calls, &results).into_iter().zip(results).collect();
        matched.sort_by_key(|(call, _)| call.unwrap_or(usize::MAX));

        let mut parts = Vec::new();
        for (call, result) in matched {
            // Order alone does not tell a model which of several calls a result is for.
            let name =
                call.map_or(&*result.name, |call| if calls.len() > 1 { &calls[call].name } else { "" });
            parts.push(Part::Text(result_text(name, &result)));
            parts.extend(result.content.into_iter().filter(|part| matches!(part, Part::Other(_))));
        }
        parts.extend(self.wording.after_results(&self.question).map(Part::Text));
        parts.append(&mut rest);
        self.written.push(Message { source, ..Message::new(Role::User, parts) });
    }
}

/// The call that each result answers: by id, else by name, else by order.
fn match_up(calls: &[PastCall], results: &[PastResult]) -> Vec<Option<usize>> {
    type Key = for<'k> fn([&'k str; 2]) -> Option<&'k str>;
    let keys: [Key; 3] = [
        |[id, _]| Some(id).filter(|id| !id.is_empty()),
        |[_, name]| Some(name).filter(|name| !name.is_empty()),
        |_| Some(""),
    ];
    let (mut matches, mut is_taken) = (vec![None; results.len()], vec![false; calls.len()]);
    for key in keys {
        let mut free: HashMap<_, VecDeque<_>> = HashMap::new();
        for (position, call) in calls.iter().enumerate().filter(|(position, _)| !is_taken[*position]) {
            free.entry(key([&call.id, &call.name])).or_default().push_back(position);
        }
        free.remove(&None);
        for (found, result) in matches.iter_mut().zip(results).filter(|(found, _)| found.is_none()) {
            *found = free.get_mut(&key([&result.id, &result.name])).and_then(VecDeque::pop_front);
            found.iter().for_each(|position| is_taken[*position] = true);
        }
    }
    matches
}

fn call_text(call: &PastCall) -> String {
    let arguments: Cow<str> = match call.arguments.trim() {
        "" => "{}".into(),
        valid if json::is_valid(valid) => json_line(valid).into(),
        broken => defuse(broken),
    };
    let name = json_line(&Raw::from(&*call.name).0);
    format!("<tool_call>\n{{\"name\": {name}, \"arguments\": {arguments}}}\n</tool_call>")
}

fn result_text(name: &str, result: &PastResult) -> String {
    let label = match (name, result.is_error) {
        ("", false) => String::new(),
        ("", true) => "The call failed:\n".to_owned(),
        (name, false) => format!("{name} returned:\n"),
        (name, true) => format!("{name} failed:\n"),
    };
    format!("<tool_response>\n{}{}\n</tool_response>", defuse(&label), defuse(&result.text()))
}
