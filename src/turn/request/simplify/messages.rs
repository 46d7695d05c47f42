//! A conversation that any chat template takes.

use std::collections::{HashMap, VecDeque};

use super::images;
use crate::conversation::{Ids, Message, Part, Role, ToolResult, pair_results};
use crate::hash::stable_hash;
use crate::json::Json;

const LATE_SYSTEM: &str = "[System message]";
const SYSTEM_ATTACHMENTS: &str = "[Attached to the system message]";
const STRAY_RESULT: &str = "[Result of an earlier tool call]";
const NO_RESULT: &str = "[This call was not run.]";
/// What stands in for a turn that nobody took.
const USER_FILLER: &str = "Go on.";
const ASSISTANT_FILLER: &str = "Understood.";

/// One system message, first; no two messages of one speaker in a row; and one result after each call.
pub fn simple_messages(history: Vec<Message>) -> Vec<Message> {
    let is_unknown_item = |message: &Message| {
        message.role == Role::Other && message.parts.iter().any(|part| matches!(part, Part::Opaque(_)))
    };
    // It could not be written as part of a message.
    if history.iter().any(is_unknown_item) {
        return history;
    }
    let mut messages = pair_results(history.into_iter().map(bare).collect()).into_iter().peekable();
    let (mut simple, mut ids) = (Vec::<Message>::new(), CallIds::default());
    let mut attachments = Vec::new();
    while let Some(mut message) = messages.next() {
        let is_leading = simple.last().is_none_or(|last| last.role == Role::System);
        if message.role != Role::System && !attachments.is_empty() {
            add(&mut simple, marked(SYSTEM_ATTACHMENTS, std::mem::take(&mut attachments)));
        }
        match message.role {
            Role::System if is_leading => {
                attachments.extend(message.parts.extract_if(.., |part| is_attachment(part)));
                add(&mut simple, message);
            }
            Role::System => add(&mut simple, marked(LATE_SYSTEM, message.parts)),
            Role::Tool => results_of(message).for_each(|result| add(&mut simple, stray(result))),
            Role::User | Role::Other => add(&mut simple, message),
            Role::Assistant => {
                let results = std::iter::from_fn(|| messages.next_if(|next| next.role == Role::Tool));
                let mut replies = pair(&mut message, results.flat_map(results_of).collect(), &mut ids);
                let images = images::move_from_results(&mut replies);
                replies.extend(images);
                merge_reasoning(&mut message);
                [message].into_iter().chain(replies).for_each(|message| add(&mut simple, message));
            }
        }
    }
    if !attachments.is_empty() {
        simple.push(marked(SYSTEM_ATTACHMENTS, attachments));
    }
    // A server takes a last message of the assistant's for the start of its reply, which many templates refuse.
    simple.pop_if(|last| last.role == Role::Assistant && last.parts.iter().all(is_blank));
    if simple.last().is_some_and(|last| last.role == Role::Assistant) {
        simple.push(Message::from_text(Role::User, USER_FILLER));
    }
    simple
}

fn is_blank(part: &Part) -> bool {
    part.text().is_some_and(|text| text.trim().is_empty())
}

/// Some templates have one place for whatever stands beside a call.
fn merge_reasoning(message: &mut Message) {
    let reasoning = message.reasoning();
    if message.calls().next().is_some() && !reasoning.is_empty() && !message.text().trim().is_empty() {
        message.parts.retain(|part| !matches!(part, Part::Reasoning(_)));
        message.parts.insert(0, Part::from_text(&reasoning));
    }
}

/// Templates, and two wires, take only text from the system.
fn is_attachment(part: &Part) -> bool {
    matches!(part, Part::Image(_) | Part::Opaque(_))
}

/// Has the user speak first, and the assistant answer a result before the user speaks again.
pub fn alternate(history: Vec<Message>) -> Vec<Message> {
    let mut messages = Vec::<Message>::new();
    for message in history {
        match (messages.last().map_or(Role::System, |last| last.role), message.role) {
            (Role::System, Role::Assistant) => messages.push(Message::from_text(Role::User, USER_FILLER)),
            (Role::Tool, Role::User) => messages.push(Message::from_text(Role::Assistant, ASSISTANT_FILLER)),
            _ => {}
        }
        messages.push(message);
    }
    messages
}

/// The system text opens the first user turn.
pub fn remove_system_role(history: Vec<Message>) -> Vec<Message> {
    let mut messages = Vec::new();
    for message in history {
        let is_system = message.role == Role::System;
        add(&mut messages, if is_system { Message::new(Role::User, message.parts) } else { message });
    }
    messages
}

/// A message with nothing but its role and parts. A speaker's name moves into the text.
fn bare(message: Message) -> Message {
    let Message { role, mut parts, source, .. } = message;
    forget_blocks(&mut parts);
    if role == Role::System {
        parts.retain(|part| !matches!(part, Part::Opaque(opaque) if !opaque.is_essential));
    }
    let [given_role, name, refusal] = source.pick(["role", "name", "refusal"]);
    parts.extend(refusal.is_string().then(|| Part::from_text(&refusal.text())));
    if given_role.is_string() && role != Role::Tool && !name.word().is_empty() {
        parts.insert(0, Part::from_text(&format!("{}:", name.text())));
    }
    Message::new(role, parts)
}

/// Text that has no block of its own is written as a string.
fn forget_blocks(parts: &mut [Part]) {
    for part in parts {
        match part {
            Part::Text(text) => text.source = Json::NULL,
            Part::Result(result) => forget_blocks(&mut result.content),
            _ => {}
        }
    }
}

/// Adds a message, to the last one if they have the same speaker.
fn add<'a>(messages: &mut Vec<Message<'a>>, mut message: Message<'a>) {
    let is_speech = matches!(message.role, Role::System | Role::User);
    match messages.last_mut().filter(|last| is_speech && last.role == message.role) {
        Some(last) => {
            if let Some(Part::Text(text)) = last.parts.last_mut() {
                text.push("\n");
            }
            last.parts.append(&mut message.parts);
            last.is_intact = false;
        }
        None => messages.push(message),
    }
}

/// Repairs a turn's calls, and returns what follows it: a result for each, and then those that answer none.
fn pair<'a>(turn: &mut Message<'a>, results: Vec<ToolResult<'a>>, ids: &mut CallIds) -> Vec<Message<'a>> {
    let mut places = HashMap::<_, VecDeque<_>>::new();
    for (place, result) in results.iter().enumerate() {
        places.entry(result.id.clone()).or_default().push_back(place);
    }
    let (mut results, mut replies): (Vec<_>, Vec<_>) = (results.into_iter().map(Some).collect(), Vec::new());
    for part in &mut turn.parts {
        let Part::Call(call) = part else { continue };
        let given =
            places.get_mut(&call.id).and_then(VecDeque::pop_front).and_then(|place| results[place].take());
        let result = given
            .unwrap_or(ToolResult { content: vec![Part::from_text(NO_RESULT)], ..ToolResult::default() });
        call.id = ids.derive(&call.id).into();
        call.arguments = call.arguments_object().0.into_owned().into();
        let (id, name) = (call.id.clone(), call.function_name().into_owned().into());
        replies.push(Message::new(Role::Tool, vec![Part::Result(ToolResult { id, name, ..result })]));
    }
    replies.extend(results.into_iter().flatten().map(stray));
    replies
}

fn results_of(message: Message) -> impl Iterator<Item = ToolResult> {
    message
        .parts
        .into_iter()
        .filter_map(|part| if let Part::Result(result) = part { Some(result) } else { None })
}

fn stray(result: ToolResult) -> Message {
    marked(STRAY_RESULT, result.content)
}

fn marked<'a>(mark: &str, mut parts: Vec<Part<'a>>) -> Message<'a> {
    parts.insert(0, Part::from_text(mark));
    Message::new(Role::User, parts)
}

/// How often each id has been used, since some clients number each turn's calls from 0.
#[derive(Default)]
struct CallIds(HashMap<String, usize>);

impl CallIds {
    /// Nine letters and digits, which depend only on the history so far.
    fn derive(&mut self, id: &str) -> String {
        let uses = self.0.entry(id.to_owned()).or_default();
        *uses += 1;
        if *uses == 1 && id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return id.to_owned();
        }
        Ids::from_seed(stable_hash(&[id.as_bytes(), uses.to_string().as_bytes()])).short()
    }
}
