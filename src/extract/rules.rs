//! What the request and the settings allow, applied to a block that has been read.

use std::ops::Range;

use super::block::Block;
use super::formats::Form;
use super::outcome::{Call, Reason, Repair, Repairs};
use super::read::{Written, json, literal};
use super::tools::{Tool, Tools};
use super::value::{Members, Value};

/// Choices for an [`Extractor`](super::Extractor). Start from the default and change fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// What becomes of a tagged call to a tool that was not declared.
    pub unknown_names: UnknownNames,
    /// Whether calls without markers count.
    pub untagged: Untagged,
    /// The most text that is held back. Past it, the rest of the reply passes as text.
    pub held_bytes: usize,
    /// Which reasoning is taken out of the text.
    pub split: Split,
}

/// Which reasoning is taken out of the text, along with the markers that frame it and the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Split {
    /// None.
    Off,
    /// That which is framed in control tokens, as gpt-oss's is. `<think>` stays in the text.
    Tokens,
    /// All.
    All,
    /// All, and the reply starts inside reasoning, since the prompt has opened it.
    Opened,
}

impl Default for Options {
    fn default() -> Self {
        // Some two million tokens, more than any model writes in one reply.
        Self {
            unknown_names: UnknownNames::Forward,
            untagged: Untagged::Strict,
            held_bytes: 8 << 20,
            split: Split::Off,
        }
    }
}

/// What becomes of a tagged call to a tool that was not declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum UnknownNames {
    /// It is made, so that the caller's error lets the model correct itself.
    Forward,
    /// It stays text.
    Text,
}

/// Whether calls without markers count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Untagged {
    /// Bare calls count where they end the reply, and a fence where it is the whole reply.
    Strict,
    /// A fence also counts where it ends the reply.
    Loose,
    /// Neither counts.
    Off,
}

#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub tools: Tools,
    pub options: Options,
    /// The only tools that may be called, if the request names some.
    pub allowed: Option<Vec<String>>,
    /// The request asked for JSON, so JSON is the answer.
    pub wants_json: bool,
    /// Hold an unreadable call and all after it, since the model will be asked again.
    pub hold_failures: bool,
    /// The prompt asks for calls as text, so they may stand in an answer's channel.
    pub was_told_to_write: bool,
}

/// The calls of one block.
pub struct Verdict {
    pub calls: Vec<Call>,
    /// Members of a list that are ruled out, and stay text.
    pub refused: Vec<(Range<usize>, Reason)>,
}

impl Rules {
    /// Whether calls that no marker announces can count at all.
    pub(super) fn admits_untagged(&self) -> bool {
        !self.tools.is_empty() && !self.wants_json && self.options.untagged != Untagged::Off
    }

    pub(super) fn judge(&self, block: Block, starts_line: bool, repairs: Repairs) -> Result<Verdict, Reason> {
        if block.form >= Form::Untagged && !self.admits_untagged() {
            return Err(Reason::NotAllowed);
        }
        let mut verdict = Verdict { calls: Vec::new(), refused: Vec::new() };
        for written in block.calls {
            let tool = self.tools.find(&written.name);
            let refusal = match tool {
                _ if !is_name(&written.name) && tool.is_none() => return Err(Reason::NoName),
                None if block.form != Form::Tagged => return Err(Reason::Undeclared),
                None if self.tools.is_empty() => None,
                None if !starts_line => return Err(Reason::Undeclared),
                None if self.options.unknown_names == UnknownNames::Text => Some(Reason::Undeclared),
                Some(tool) if block.form > Form::OpenerMissing && !has_arguments(&written, tool) => {
                    return Err(Reason::BadArguments);
                }
                Some(tool) if may_split_string(&written, tool, repairs) => return Err(Reason::Ambiguous),
                _ => None,
            };
            let name = tool.map_or(&*written.name, Tool::name);
            let is_ruled_out =
                self.allowed.as_ref().is_some_and(|allowed| !allowed.iter().any(|one| one == name));
            match refusal.or(is_ruled_out.then_some(Reason::NotAllowed)) {
                Some(reason) if block.form != Form::Tagged || written.span.is_empty() => return Err(reason),
                Some(reason) => verdict.refused.push((written.span, reason)),
                None => verdict.calls.push(call(written, tool, block.format.name, repairs)),
            }
        }
        match verdict.refused.first() {
            Some((_, reason)) if verdict.calls.is_empty() => Err(*reason),
            _ => Ok(verdict),
        }
    }
}

/// Tells a name from a placeholder such as `<function-name>` or `...`.
fn is_name(name: &str) -> bool {
    name.len() <= 256
        && name.contains(char::is_alphanumeric)
        && !name.contains(|c: char| c.is_control() || "<>{}".contains(c))
}

/// Tells a call from a bare name, and from an echo of the tool's declaration.
fn has_arguments(written: &Written, tool: &Tool) -> bool {
    let is_schema = |members: &Members| {
        let has = |key: &str, test: fn(&Value) -> bool| {
            members.iter().any(|(name, value)| name == key && test(value))
        };
        has("type", |value| *value == Value::String("object".into()))
            && has("properties", |value| matches!(value, Value::Object(_)))
            && !tool.schema().declares("properties")
    };
    written.arguments.as_ref().is_some_and(|members| !is_schema(members))
}

/// In JSON that is not escaped as it should be, an unknown key after a string may be the rest of it.
pub(super) fn may_split_string(written: &Written, tool: &Tool, repairs: Repairs) -> bool {
    let is_sloppy = [Repair::BareKey, Repair::SingleQuotes, Repair::ControlCharacter, Repair::Comment]
        .into_iter()
        .any(|repair| repairs.contains(repair));
    let members = written.arguments.as_deref().unwrap_or_default();
    is_sloppy
        && members
            .windows(2)
            .any(|pair| matches!(pair[0].1, Value::String(_)) && tool.schema().omits(&pair[1].0))
}

fn call(written: Written, tool: Option<&Tool>, format: &'static str, mut repairs: Repairs) -> Call {
    let mut members = written.arguments.unwrap_or_default();
    if let Some(inner) = tool.and_then(|tool| unwrapped(&members, tool)) {
        repairs.insert(Repair::WrappedArguments);
        members = inner;
    }
    if tool.is_some_and(|tool| tool.name() != written.name) {
        repairs.insert(Repair::NameSpelling);
    }
    let mut value = Value::Object(members);
    tool.map_or_else(super::schema::Schema::none, Tool::schema).apply(&mut value, &mut repairs);
    let mut arguments = String::new();
    value.write(&mut arguments);
    Call {
        name: tool.map_or(&*written.name, Tool::name).to_owned(),
        arguments,
        id: written.id.map(str::to_owned),
        format,
        repairs: repairs.to_vec(),
    }
}

/// The real arguments, where the model packed them into a parameter that the tool does not have.
fn unwrapped<'a>(members: &Members<'a>, tool: &Tool) -> Option<Members<'a>> {
    let [(key, value)] = &members[..] else { return None };
    if !json::ARGUMENT_KEYS.contains(&&**key) || tool.schema().declares(key) {
        return None;
    }
    let inner = match value {
        Value::Raw(text, _) => literal::whole(text)?,
        Value::String(text) => literal::whole(text)?.into_owned(),
        other => other.clone(),
    };
    let Value::Object(inner) = inner else { return None };
    // The other words are likely names of parameters, so what they hold must be the tool's own.
    let is_the_tools =
        || tool.schema().omits(key) && inner.iter().all(|(key, _)| tool.schema().declares(key));
    (key == "arguments" || is_the_tools()).then_some(inner)
}
