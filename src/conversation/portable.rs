//! Frees a request from the wire that it was written in.

use std::borrow::Cow;
use std::collections::HashMap;
use std::mem::take;

use super::message::{Message, Opaque, Part, PastCall, Role, ToolResult, match_results};
use super::request::{Request, Unsupported};
use super::tool::{Tool, ToolChoice, ToolChoiceMode, ToolKind};
use crate::json::Json;

impl<'a> Request<'a> {
    /// Forgets every source, and puts the conversation into the shape that all wires share.
    /// Returns the names of what was left out, which the answer does not depend on.
    pub fn make_portable(&mut self) -> Result<Vec<String>, Unsupported> {
        if let Some(extra) = self.extras.iter().find(|extra| extra.is_essential) {
            return Err(Unsupported(extra.name.into()));
        }
        let mut left_out: Vec<_> = self.extras.drain(..).map(|extra| extra.name.to_owned()).collect();
        self.make_tools_portable(&mut left_out)?;
        for message in &mut self.messages {
            (message.source, message.is_intact) = (Json::NULL, false);
            forget_sources(&mut message.parts, &mut left_out)?;
        }
        self.source = None;
        self.use_plain_functions();
        self.messages = pair_results(take(&mut self.messages));
        Ok(left_out)
    }

    fn make_tools_portable(&mut self, left_out: &mut Vec<String>) -> Result<(), Unsupported> {
        let summary = &mut self.summary;
        summary.check_function_names()?;
        let vendors =
            summary.tools.extract_if(.., |tool| tool.kind == ToolKind::Vendor).map(|tool| tool.name);
        let builtins = self.builtin_tools.drain(..).map(|tool| tool.name.into());
        let lost: Vec<_> = vendors.chain(builtins).map(Cow::into_owned).collect();
        let choice = &summary.tool_choice;
        if !choice.allows_any(&summary.tools) {
            let chosen = choice.only.iter().flatten().next().map(|name| format!("tool_choice: {name}"));
            match (choice.mode, chosen.as_ref().or(lost.first())) {
                (ToolChoiceMode::Required, Some(name)) => return Err(Unsupported(name.clone())),
                _ => left_out.extend(chosen.map(|_| "tool_choice".to_owned())),
            }
        }
        left_out.extend(lost);
        summary.tools.iter_mut().for_each(|tool| tool.source = Json::NULL);
        Ok(())
    }

    /// Has namespaced and custom tools, and their past calls, written as functions.
    pub fn use_plain_functions(&mut self) {
        if self.summary.tools.iter().any(|tool| tool.is_special()) || self.summary.has_special_calls {
            self.summary.tools.iter_mut().for_each(|tool| tool.source = Json::NULL);
            self.edits.tool_choice |= self.summary.tool_choice.only.is_some();
        }
        self.drop_tool_lists();
        for message in &mut self.messages {
            // A special call's result is an item of a special type too.
            let is_special = message.calls().any(PastCall::is_special)
                || message.role == Role::Tool && self.summary.has_special_calls;
            message.is_intact &= !is_special;
        }
    }

    /// Takes out every tool, and returns the declared ones.
    pub fn remove_tools(&mut self) -> Vec<Tool<'a>> {
        self.builtin_tools.retain(|tool| tool.source.is_null());
        self.drop_tool_lists();
        // Whoever takes the tools also sees to a choice among them.
        if self.summary.tool_choice.allows_any(&self.summary.tools) {
            self.summary.tool_choice = ToolChoice::default();
        }
        take(&mut self.summary.tools)
    }

    /// Removes the items that only declare more tools. Those tools are in the summary.
    fn drop_tool_lists(&mut self) {
        self.messages.retain(|message| message.role != Role::Other || !message.parts.is_empty());
    }
}

fn forget_sources(parts: &mut Vec<Part>, left_out: &mut Vec<String>) -> Result<(), Unsupported> {
    for part in parts.iter_mut() {
        match part {
            Part::Text(text) | Part::Reasoning(text) => text.source = Json::NULL,
            Part::Image(image) => image.source = Json::NULL,
            Part::Result(result) => {
                // A result stays in the history, so refusing it would end every later turn too.
                for part in &mut result.content {
                    if let Part::Opaque(Opaque { name, is_essential: true, .. }) = part {
                        left_out.push(name.to_string());
                        *part = Part::from_text("[A file was left out here: the model cannot be given it.]");
                    }
                }
                forget_sources(&mut result.content, left_out)?;
            }
            Part::Opaque(opaque) if opaque.is_essential => return Err(Unsupported(opaque.name.to_string())),
            Part::Opaque(opaque) => left_out.push(opaque.name.to_string()),
            Part::Call(_) | Part::Search(_) => {}
        }
    }
    parts.retain(|part| !matches!(part, Part::Opaque(_)));
    Ok(())
}

/// A message, and the results that are to follow it.
struct Group<'a> {
    message: Message<'a>,
    results: Vec<ToolResult<'a>>,
}

#[derive(Default)]
struct Groups<'a> {
    groups: Vec<Group<'a>>,
    /// The latest group that has a call with each id.
    callers: HashMap<Cow<'a, str>, usize>,
    /// The latest assistant group, if it has calls.
    open: Option<usize>,
}

/// Makes one message of each assistant turn, and one of each result, straight after its call's turn.
pub fn pair_results(messages: Vec<Message>) -> Vec<Message> {
    let mut groups = Groups::default();
    for mut message in messages {
        let had_results = message.results().next().is_some();
        for part in take(&mut message.parts) {
            match part {
                Part::Result(result) => groups.add_result(result),
                // Its text was encrypted, and alone it would make an empty turn.
                Part::Reasoning(text) if text.is_empty() => {}
                other => message.parts.push(other),
            }
        }
        match message.role {
            role if message.parts.is_empty() && (had_results || role == Role::Other) => {}
            Role::Assistant | Role::Other => groups.add_reply(message.parts),
            _ => groups.push(message),
        }
    }
    let mut written = Vec::new();
    groups.groups.into_iter().for_each(|group| group.write(&mut written));
    written
}

impl<'a> Groups<'a> {
    fn push(&mut self, message: Message<'a>) {
        self.groups.push(Group { message, results: Vec::new() });
    }

    fn add_reply(&mut self, mut parts: Vec<Part<'a>>) {
        let goes_on = |last: &Group| last.message.role == Role::Assistant && last.results.is_empty();
        if !self.groups.last().is_some_and(goes_on) {
            self.push(Message::new(Role::Assistant, Vec::new()));
            self.open = None;
        }
        let position = self.groups.len() - 1;
        for part in &parts {
            if let Part::Call(call) = part {
                self.callers.insert(call.id.clone(), position);
                self.open = Some(position);
            }
        }
        self.groups[position].message.parts.append(&mut parts);
    }

    fn add_result(&mut self, result: ToolResult<'a>) {
        let caller = self.callers.get(&result.id).filter(|_| !result.id.is_empty()).copied();
        match caller.or(self.open) {
            Some(position) => self.groups[position].results.push(result),
            None => self.push(Message::new(Role::Tool, vec![Part::Result(result)])),
        }
    }
}

impl<'a> Group<'a> {
    /// Writes the message and then its results, and gives each pair an id and a name.
    fn write(mut self, written: &mut Vec<Message<'a>>) {
        let mut calls: Vec<_> = self.message.calls().cloned().collect();
        let mut matched: Vec<_> =
            match_results(&calls, &self.results).into_iter().zip(self.results).collect();
        // Most templates show no ids, so a model has only the order to go by.
        matched.sort_by_key(|(call, _)| call.unwrap_or(usize::MAX));

        let own_calls = self.message.parts.iter_mut().filter_map(|part| match part {
            Part::Call(call) => Some(call),
            _ => None,
        });
        for (index, call) in own_calls.enumerate().filter(|(_, call)| call.id.is_empty()) {
            // The same history must give the same ids.
            call.id = format!("c{:05}{index:03}", written.len() + 1).into();
            calls[index].id = call.id.clone();
        }
        written.push(self.message);
        for (call, mut result) in matched {
            if let Some(call) = call.map(|position| &calls[position]) {
                (result.id, result.name) = (call.id.clone(), call.function_name().into_owned().into());
            }
            written.push(Message::new(Role::Tool, vec![Part::Result(result)]));
        }
    }
}
