//! Frees a request from the wire that it was written in.

use std::borrow::Cow;
use std::mem::take;

use super::message::{Message, Part, PastCall, Role, ToolResult, match_results};
use super::request::{Request, Unsupported};
use super::tool::{Need, Tool, ToolKind};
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
        self.messages = in_turns(take(&mut self.messages));
        Ok(left_out)
    }

    fn make_tools_portable(&mut self, left_out: &mut Vec<String>) -> Result<(), Unsupported> {
        let outline = &mut self.outline;
        let vendors =
            outline.tools.extract_if(.., |tool| tool.kind == ToolKind::Vendor).map(|tool| tool.name);
        let builtins = self.builtin_tools.drain(..).map(|tool| tool.name.into());
        let lost: Vec<_> = vendors.chain(builtins).map(Cow::into_owned).collect();
        let choice = &outline.tool_choice;
        let can_comply = outline.tools.iter().any(|tool| choice.allows(&tool.function_name()));
        if let Some(name) = lost.first().filter(|_| choice.need == Need::Required && !can_comply) {
            return Err(Unsupported(name.clone()));
        }
        left_out.extend(lost);
        outline.tools.iter_mut().for_each(|tool| tool.source = Json::NULL);
        Ok(())
    }

    /// Has namespaced and custom tools, and their past calls, written as functions.
    pub fn use_plain_functions(&mut self) {
        if self.outline.tools.iter().any(|tool| tool.is_special()) || self.outline.has_special_calls {
            self.outline.tools.iter_mut().for_each(|tool| tool.source = Json::NULL);
            self.is_choice_edited |= self.outline.tool_choice.only.is_some();
        }
        self.drop_tool_lists();
        for message in &mut self.messages {
            // A special call's result is an item of a special type too.
            let is_special = message.calls().any(PastCall::is_special)
                || message.role == Role::Tool && self.outline.has_special_calls;
            message.is_intact &= !is_special;
        }
    }

    /// Takes out every tool, and returns the declared ones.
    pub fn remove_tools(&mut self) -> Vec<Tool<'a>> {
        self.builtin_tools.retain(|tool| tool.source.is_null());
        self.drop_tool_lists();
        take(&mut self.outline.tools)
    }

    /// Removes the items that only declare more tools. Those tools are in the outline.
    fn drop_tool_lists(&mut self) {
        self.messages.retain(|message| message.role != Role::Other || !message.parts.is_empty());
    }
}

fn forget_sources(parts: &mut Vec<Part>, left_out: &mut Vec<String>) -> Result<(), Unsupported> {
    for part in parts.iter_mut() {
        match part {
            Part::Text(text) | Part::Reasoning(text) => text.source = Json::NULL,
            Part::Image(image) => image.source = Json::NULL,
            Part::Result(result) => forget_sources(&mut result.content, left_out)?,
            Part::Opaque(opaque) if opaque.is_essential => return Err(Unsupported(opaque.name.to_string())),
            Part::Opaque(opaque) => left_out.push(opaque.name.to_string()),
            Part::Call(_) | Part::Search(_) => {}
        }
    }
    parts.retain(|part| !matches!(part, Part::Opaque(_)));
    Ok(())
}

/// Makes one message of each assistant turn, and one of each result, straight after its call.
fn in_turns(messages: Vec<Message>) -> Vec<Message> {
    let (mut turns, mut results) = (Vec::<Message>::new(), Vec::new());
    // What the client put between a call and its results, which must not stand there.
    let mut deferred = Vec::new();
    for mut message in messages {
        let had_results = message.results().next().is_some();
        for part in take(&mut message.parts) {
            match part {
                Part::Result(result) => results.push(result),
                other => message.parts.push(other),
            }
        }
        if message.parts.is_empty() && (had_results || message.role == Role::Other) {
            continue;
        }
        if !matches!(message.role, Role::Assistant | Role::Other) {
            deferred.push(message);
            continue;
        }
        add_results(&mut turns, take(&mut results));
        turns.append(&mut deferred);
        match turns.last_mut().filter(|last| last.role == Role::Assistant) {
            Some(last) => last.parts.append(&mut message.parts),
            None => turns.push(Message::new(Role::Assistant, message.parts)),
        }
    }
    add_results(&mut turns, results);
    turns.append(&mut deferred);
    turns
}

/// Adds the results of the last turn's calls, and gives each pair an id and a name.
fn add_results<'a>(turns: &mut Vec<Message<'a>>, results: Vec<ToolResult<'a>>) {
    let position = turns.len();
    let mut calls = Vec::new();
    for part in turns.last_mut().into_iter().flat_map(|turn| &mut turn.parts) {
        if let Part::Call(call) = part {
            // The same history must give the same ids.
            if call.id.is_empty() {
                call.id = format!("c{position:05}{:03}", calls.len()).into();
            }
            calls.push(call.clone());
        }
    }
    for (call, mut result) in match_results(&calls, &results).into_iter().zip(results) {
        if let Some(call) = call.map(|position| &calls[position]) {
            (result.id, result.name) = (call.id.clone(), call.function_name().into_owned().into());
        }
        turns.push(Message::new(Role::Tool, vec![Part::Result(result)]));
    }
}
