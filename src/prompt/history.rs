//! Past calls and results as `<tool_call>` and `<tool_response>` text.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::mem::take;

use super::{Shown, Wording, json_line, respell};
use crate::json::{self, Json, Raw};
use crate::wire::{Message, Part, PastCall, PastResult, Role};

pub fn as_text<'a>(history: Vec<Message<'a>>, wording: &Wording, shown: Shown) -> Vec<Message<'a>> {
    let mut writer = Writer {
        wording,
        shown,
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
    shown: Shown,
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
            } else if message.role == Role::Assistant
                && let Some(words) = self.respelt_words(part)
            {
                (*part, message.is_intact) = (Part::Text(words), false);
            }
        }
        // Some backends refuse null content, and an empty list of calls.
        message.is_intact &= !has_calls && (message.role != Role::Assistant || !message.parts.is_empty());
        let parts = take(&mut message.parts);
        if joined.is_none() {
            self.written.push(message);
        }
        let position = joined.unwrap_or(self.written.len() - 1);
        let turn = &mut self.written[position];
        turn.is_intact &= joined.is_none();
        for part in parts {
            match part {
                Part::Call(call) => append_call(&mut turn.parts, &call_text(&call, &self.shown)),
                other => turn.parts.push(other),
            }
        }
    }

    /// The model's past words as it wrote them, if that is not as the client got them.
    fn respelt_words(&self, part: &Part) -> Option<String> {
        match self.shown.respell_words(&part.text()?) {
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
        let mut matched: Vec<_> = match_up(&calls, &results).into_iter().zip(results).collect();
        matched.sort_by_key(|(call, _)| call.unwrap_or(usize::MAX));

        let mut parts = Vec::new();
        for (call, result) in matched {
            // Order alone does not tell a model which of several calls a result is for.
            let name =
                call.map_or(&*result.name, |call| if calls.len() > 1 { &calls[call].name } else { "" });
            parts.push(Part::Text(result_text(name, &result, &mut self.shown)));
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

/// Joins a call to the text before it, which keeps the blanks that the model wrote between them.
fn append_call(parts: &mut Vec<Part>, call: &str) {
    if !matches!(parts.last(), Some(Part::Text(_))) {
        let before = parts.last().and_then(Part::text).map(Cow::into_owned);
        parts.truncate(parts.len() - usize::from(before.is_some()));
        parts.push(Part::Text(before.unwrap_or_default()));
    }
    if let Some(Part::Text(text)) = parts.last_mut() {
        if text.ends_with(|last: char| !last.is_whitespace()) {
            text.push('\n');
        }
        text.push_str(call);
    }
}

fn call_text(call: &PastCall, shown: &Shown) -> String {
    let arguments = match call.arguments.trim() {
        "" => "{}".to_owned(),
        valid if json::is_valid(valid) => shown.respell_call(&json_line(valid)).into_owned(),
        broken => respell(broken).into_owned(),
    };
    let name = Raw::from(&*respell(&call.name)).0;
    format!("<tool_call>\n{{\"name\": {name}, \"arguments\": {arguments}}}\n</tool_call>")
}

fn result_text(name: &str, result: &PastResult, shown: &mut Shown) -> String {
    let label = match (name, result.is_error) {
        ("", false) => String::new(),
        ("", true) => "The call failed:\n".to_owned(),
        (name, false) => format!("{name} returned:\n"),
        (name, true) => format!("{name} failed:\n"),
    };
    format!("<tool_response>\n{}{}\n</tool_response>", respell(&label), shown.respell(&result.text()))
}
