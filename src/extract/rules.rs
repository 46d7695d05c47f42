//! What the request and the settings allow, applied to a block that has been read.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::extract::arguments::{self, may_split_string};
use crate::extract::outcome::Call;
use crate::extract::read::Written;
use crate::extract::read::block::Block;
use crate::extract::syntax::formats::Form;
use crate::extract::syntax::reason::{Reason, Repair, Repairs};
use crate::extract::syntax::value::{Members, Value};
use crate::extract::tools::{Tool, Tools};

/// Choices for an [`Extractor`](super::Extractor). Start from the default and change fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum UnknownNames {
    /// It is made, so that the caller's error lets the model correct itself.
    Forward,
    /// It stays text.
    Text,
}

/// Whether calls without markers count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    /// Hold an unreadable call and all after it, since the model may be asked again.
    pub hold_failures: bool,
    /// The prompt asks for calls as text, so they may stand in an answer's channel.
    pub was_told_to_write: bool,
    /// The request speaks of `<answer>`, so that element is its own and no framing.
    pub asks_for_answer_element: bool,
    /// It bears only on a request that declares no tools.
    pub demand: Demand,
}

/// What is known of whether the caller wants calls, where it has declared no tools.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Demand {
    /// It does: every tagged call is made.
    #[default]
    Certain,
    /// It is said to: the tagged calls that end the reply are made.
    Stated,
    /// They must also be the whole reply, or be to tools that the conversation names.
    Unknown,
}

/// A call that the rules allow. Its values get their types only once the reply has ended.
#[derive(Clone)]
pub struct Parsed {
    pub name: String,
    pub arguments: Value<'static>,
    id: Option<String>,
    format: &'static str,
    repairs: Repairs,
}

/// The calls of one block.
pub struct Verdict {
    pub calls: Vec<Parsed>,
    /// Members of a list that are ruled out, and stay text.
    pub refused: Vec<(Range<usize>, Reason)>,
}

impl Rules {
    /// Whether calls that no marker announces can count at all.
    pub(super) fn admits_untagged(&self) -> bool {
        !self.tools.is_empty() && !self.wants_json && self.options.untagged != Untagged::Off
    }

    /// Whether a call counts only if no text follows it, since its text may be all that the client can use.
    pub(super) fn calls_must_end_reply(&self) -> bool {
        self.tools.is_empty() && self.demand != Demand::Certain
    }

    pub(super) fn judge(&self, block: Block, starts_line: bool, repairs: Repairs) -> Result<Verdict, Reason> {
        if block.form >= Form::Untagged && !self.admits_untagged() {
            return Err(Reason::NotAllowed);
        }
        let mut verdict = Verdict { calls: Vec::new(), refused: Vec::new() };
        for written in block.calls {
            let tool = self.tools.find_marked(&written.name);
            let members = written.arguments.as_ref();
            let refusal = match tool {
                _ if !is_name(&written.name) && tool.is_none() => return Err(Reason::NoName),
                None if block.form != Form::Tagged || block.has_new_vendor => return Err(Reason::Undeclared),
                None if self.tools.is_empty() => None,
                None if !starts_line => return Err(Reason::Undeclared),
                None if self.options.unknown_names == UnknownNames::Text => Some(Reason::Undeclared),
                Some(tool) if block.form > Form::OpenerMissing && !has_arguments(&written, tool) => {
                    return Err(Reason::BadArguments);
                }
                Some(tool) if members.is_some_and(|members| may_split_string(members, tool, repairs)) => {
                    return Err(Reason::Ambiguous);
                }
                Some(tool) if has_argument_beside_name(&written, tool) => return Err(Reason::StrayKey),
                _ => None,
            };
            let name = tool.map_or(&*written.name, Tool::name);
            let is_ruled_out =
                self.allowed.as_ref().is_some_and(|allowed| !allowed.iter().any(|one| one == name));
            match refusal.or(is_ruled_out.then_some(Reason::NotAllowed)) {
                Some(reason) if block.form != Form::Tagged || written.span.is_empty() => return Err(reason),
                Some(reason) => verdict.refused.push((written.span, reason)),
                None => verdict.calls.push(Parsed::new(written, tool, block.name, repairs)),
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

/// Whether a key such as `id` may be one of the tool's arguments, which would be lost if it were taken for the call's.
fn has_argument_beside_name(written: &Written, tool: &Tool) -> bool {
    let members = written.arguments.as_deref().unwrap_or_default();
    written.beside.iter().any(|(key, value)| {
        let schema = tool.schema();
        let is_the_calls_own = match &**key {
            "type" => matches!(value.text(), Some("function" | "tool_use" | "tool_call")),
            "parameters" | "args" | "params" => members.iter().all(|(name, _)| schema.declares(name)),
            _ => false,
        };
        !is_the_calls_own
            && schema.declares(key)
            && schema.property(key).could_take(value)
            && members.iter().all(|(name, _)| name != key)
    })
}

impl Parsed {
    fn new(written: Written, tool: Option<&Tool>, format: &'static str, mut repairs: Repairs) -> Self {
        if tool.is_some_and(|tool| tool.name() != written.name) {
            repairs.insert(Repair::NameSpelling);
        }
        Self {
            name: tool.map_or(&*written.name, Tool::name).to_owned(),
            arguments: Value::Object(written.arguments.unwrap_or_default()).into_owned(),
            id: written.id.map(str::to_owned),
            format,
            repairs,
        }
    }

    pub fn into_call(self, tools: &Tools) -> Call {
        let tool = tools.find(&self.name);
        let checked = arguments::check(self.arguments, tool, &tools.validator(tool), self.repairs);
        Call {
            name: self.name,
            arguments: checked.json,
            id: self.id,
            format: self.format,
            repairs: checked.repairs.to_vec(),
            validity: checked.validity,
        }
    }
}
