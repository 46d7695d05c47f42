//! One request to the backend, as a value.

use super::context::Context;
use super::policy::{Api, Mode};
use super::window::Window;
use crate::backend::{self, Fallback, Fallbacks, Quirks};
use crate::conversation::{Dialect, Message, ToolChoiceMode};
use crate::wire::{BackendWire, Chat, Completions, Generate, Ollama};

#[derive(Clone)]
pub struct Round {
    pub wire: &'static dyn BackendWire,
    pub tools: ToolsSent,
    pub goal: Goal,
    pub fallbacks: Fallbacks,
    pub window: Option<Window>,
    /// The web calls and results of earlier rounds.
    pub searched: Vec<Message<'static>>,
    /// Failed attempts and what the model is told about them, until it makes a call.
    pub corrections: Vec<Message<'static>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolsSent {
    Natively,
    InPrompt,
}

/// What the model is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// Whatever the client asked for.
    Answer,
    /// A better call than its last.
    Correction,
    /// A call and nothing else, under its schema unless the backend has refused that.
    Call { under_schema: bool },
}

impl Round {
    pub fn first(context: &Context) -> Self {
        let (quirks, api) = (&context.profile.server.quirks, context.policy.api);
        let lacks_route = context.cached.is_route_served == Some(false)
            || quirks.unsupported_route == Some(context.wire.path());
        let wire: &dyn BackendWire = match api {
            Api::Auto if lacks_route => &Chat,
            Api::Auto | Api::Same => context.wire,
            Api::ChatOnly => &Chat,
            Api::Ollama => &Ollama,
            Api::Completions => &Completions,
            Api::Generate => &Generate,
        };
        let lacks_tools = context.profile.lacks_tools
            || context.cached.fallbacks.has(Fallback::Prompt)
            || context.asked.is_legacy && quirks.takes_only_functions;
        let in_prompt = match context.policy.tools.mode {
            _ if wire.is_raw() => true,
            Mode::Auto => context.asked.involves_tools && lacks_tools,
            Mode::Prompt => context.asked.involves_tools,
            Mode::Native => false,
        };
        let tools = if in_prompt { ToolsSent::InPrompt } else { ToolsSent::Natively };
        let fallbacks = if context.may_adapt() && !wire.is_raw() {
            context.cached.fallbacks
        } else {
            Fallbacks::default()
        };
        Self {
            wire,
            tools,
            goal: Goal::Answer,
            fallbacks,
            window: None,
            searched: Vec::new(),
            corrections: Vec::new(),
        }
    }

    /// The same, on the only route that has a say in the window.
    pub fn with_window(&self, window: Window) -> Self {
        Self { wire: &Ollama, window: Some(window), ..self.clone() }
    }

    /// Whether a fallback rewrites the conversation or the tools.
    pub fn is_plain(&self) -> bool {
        self.fallbacks.rewrites_messages() || self.fallbacks.has(Fallback::SimpleTools)
    }

    pub fn is_translated(&self, context: &Context) -> bool {
        self.wire.name() != context.wire.name()
    }

    pub fn quirks(&self, context: &Context) -> &'static Quirks {
        backend::quirks_on(&context.profile, self.wire.path())
    }

    pub fn dialect(&self, context: &Context) -> Dialect {
        let dialect = self.quirks(context).dialect;
        Dialect { thinking: context.profile.thinking.unwrap_or(dialect.thinking), ..dialect }
    }

    pub fn is_forced(&self) -> bool {
        matches!(self.goal, Goal::Call { .. })
    }

    pub fn writes_prompt(&self) -> bool {
        self.tools == ToolsSent::InPrompt || self.is_forced()
    }

    /// How the tools are sent, for the log.
    pub fn mode_name(&self) -> &'static str {
        match self.writes_prompt() {
            true if self.wire.is_raw() => "raw",
            true => "prompt",
            false => "native",
        }
    }

    /// Whether special tools go to the backend as functions.
    pub fn sends_plain_functions(&self, context: &Context) -> bool {
        let must = self.is_translated(context)
            || self.is_plain()
            || context.may_adapt() && self.quirks(context).takes_only_functions;
        context.asked.has_special_tools && must
    }

    /// What `tool_choice` still needs. A search that the proxy ran meets it only if the client has no tool that could.
    pub fn need(&self, context: &Context) -> ToolChoiceMode {
        match context.asked.tool_choice.mode {
            ToolChoiceMode::Required if !self.searched.is_empty() && !context.asked.allows_own_tool => {
                ToolChoiceMode::Auto
            }
            need => need,
        }
    }

    /// Whether the turn must see to it that a call is made.
    pub fn requires_call(&self, context: &Context) -> bool {
        let can_comply =
            |only: &Vec<String>| only.iter().any(|name| context.rules.tools.find(name).is_some());
        self.need(context) == ToolChoiceMode::Required
            && (context.may_adapt() || self.wire.is_raw())
            && context.asked.extra_choices == 0
            && context.has_tools()
            && context.asked.tool_choice.only.as_ref().is_none_or(can_comply)
    }
}
