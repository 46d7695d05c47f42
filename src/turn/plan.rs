//! How one request to the backend is to be made. A plan is replaced, never edited.

use std::sync::Arc;

use super::context::Context;
use super::settings::{Api, Mode};
use super::tool_selection::ToolSelection;
use crate::backend::{self, Fallback, Fallbacks, Quirks};
use crate::conversation::{ContextSize, Dialect, Message, Request, Role, Tool, ToolChoiceMode};
use crate::wire::{self, BackendWire, COMMON_WIRE};

/// A request of this many bytes fits any context window that a server would load.
const SMALL_REQUEST: usize = 1024;

#[derive(Clone)]
pub struct RoundPlan {
    pub wire: &'static dyn BackendWire,
    pub tools: ToolsSent,
    pub goal: Goal,
    pub fallbacks: Fallbacks,
    pub context_size: Option<ContextSize>,
    pub reply_limit: ReplyLimit,
    pub is_streamed: bool,
    /// The response format is left out, so that the model can call a tool.
    pub defers_format: bool,
    /// Set if the tools are shortened.
    pub selection: Option<Arc<ToolSelection>>,
    pub server_tools: ServerToolPlan,
    /// Failed attempts and what the model is told about them, until it makes a call.
    pub corrections: Vec<Message<'static>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolsSent {
    Natively,
    InPrompt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplyLimit {
    AsAsked,
    Lowered(u64),
    LeftOut,
}

/// What the model is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// Whatever the client asked for.
    Normal,
    /// The same again, now that it sees a tool whole. Its text counts only if it makes no call.
    SecondLook,
    /// A better call than its last.
    Correction,
    /// A call and nothing else, under its schema unless the backend has refused that.
    Call { under_schema: bool },
}

/// The part that the proxy's own tools have in a round.
#[derive(Clone, Default)]
pub struct ServerToolPlan {
    /// Those that the model is shown.
    pub offered: Vec<Tool<'static>>,
    /// Every name that is the proxy's to answer, and whether a call to it can still be run.
    pub names: Vec<(&'static str, bool)>,
    /// The calls and results of earlier rounds.
    pub messages: Vec<Message<'static>>,
}

impl ServerToolPlan {
    pub fn serves(&self, name: &str) -> bool {
        self.names.iter().any(|(own, _)| *own == name)
    }

    pub fn can_run(&self, name: &str) -> bool {
        self.names.iter().any(|(own, can_run)| *own == name && *can_run)
    }
}

impl RoundPlan {
    pub fn first(context: &Context, server_tools: ServerToolPlan) -> Self {
        let wire = first_wire(context);
        let takes_fallbacks = !context.is_passthrough() && !wire.is_raw();
        Self {
            wire,
            tools: ToolsSent::at_first(context, wire),
            goal: Goal::Normal,
            fallbacks: if takes_fallbacks { context.cached.fallbacks } else { Fallbacks::default() },
            context_size: None,
            selection: None,
            reply_limit: ReplyLimit::AsAsked,
            is_streamed: context.options.is_streamed,
            defers_format: format_forbids_calls(context),
            server_tools,
            corrections: Vec::new(),
        }
    }

    /// The same request with what the model wrote, and what the proxy says to that.
    pub fn corrected(&self, goal: Goal, text: &str, advice: &str) -> Self {
        // Some templates refuse an empty message, and others two user messages in a row.
        let text = if text.trim().is_empty() { "..." } else { text };
        let exchange = [Message::from_text(Role::Assistant, text), Message::from_text(Role::User, advice)];
        Self { goal, corrections: [&self.corrections[..], &exchange].concat(), ..self.clone() }
    }

    /// The round in which the model reads the results of the proxy's own tools.
    pub fn after_tools(
        &self,
        context: &Context,
        server_tools: ServerToolPlan,
        found_tools: Vec<String>,
    ) -> Self {
        let defers_format = format_forbids_calls(context);
        let selection = self.selection.as_ref().map(|selection| Arc::new(selection.with_whole(found_tools)));
        Self {
            goal: Goal::Normal,
            corrections: Vec::new(),
            defers_format,
            selection,
            server_tools,
            ..self.clone()
        }
    }

    /// Whether anything in this request depends on which server the backend is.
    pub fn depends_on_server(&self, context: &Context) -> bool {
        let options = &context.options;
        if context.is_passthrough() {
            false
        } else if self.wire.is_raw() {
            // Only the limit on the reply does.
            options.max_tokens.is_none() && self.wire.has_small_default_limit()
        } else {
            options.involves_tools
                || self.is_translated(context)
                || options.stored_history.is_some()
                || context.settings.overrides.is_some()
                || options.has_billing_line
                || options.wants_reasoning == Some(true)
                || context.cached.window.is_some()
                || context.body.len() > SMALL_REQUEST
                || context.may_have_image()
                || context.has_reasoning_content()
        }
    }

    /// Whether a fallback rewrites the conversation or the tools.
    pub fn is_simplified(&self) -> bool {
        self.fallbacks.rewrites_messages() || self.fallbacks.has(Fallback::SimpleTools)
    }

    pub fn is_translated(&self, context: &Context) -> bool {
        self.wire.id() != context.wire.id()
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

    /// The same request in prompt mode, if it is not in that already and the settings allow the change.
    pub fn in_prompt_mode(&self, context: &Context) -> Option<Self> {
        let is_possible = context.settings.tools.mode == Mode::Auto && !self.writes_prompt();
        is_possible.then(|| Self { tools: ToolsSent::InPrompt, ..self.clone() })
    }

    /// The same, if prompt mode turns the backend's own parser off.
    pub fn without_backend_parser(&self, context: &Context) -> Option<Self> {
        if context.profile.always_parses() { None } else { self.in_prompt_mode(context) }
    }

    /// The context window that the request is read in, as far as that is known.
    pub fn window(&self, context: &Context) -> Option<u64> {
        context.window(self.context_size)
    }

    /// The size of the prompt, with its tools as they are sent.
    pub fn estimated_tokens(&self, context: &Context) -> u64 {
        context.with_request(|request| self.estimate(&request))
    }

    pub fn estimate(&self, request: &Request) -> u64 {
        let saving = self.selection.as_ref().map_or(0, |selection| selection.saving(&request.summary.tools));
        request.estimated_tokens().saturating_sub(saving) as u64
    }

    /// Whether the backend would drop the start of a long prompt in silence.
    pub fn may_be_truncated(&self, context: &Context) -> bool {
        self.quirks(context).truncates_prompts()
            && !self.context_size.is_some_and(|size| size.forbids_truncation)
    }

    pub fn max_tokens(&self, context: &Context) -> Option<u64> {
        match self.reply_limit {
            ReplyLimit::AsAsked => context.options.max_tokens,
            ReplyLimit::Lowered(tokens) => Some(tokens),
            ReplyLimit::LeftOut => None,
        }
    }

    /// How the tools are sent, for the log.
    pub fn mode_name(&self) -> &'static str {
        match self.writes_prompt() {
            true if self.wire.is_raw() => "raw",
            true => "prompt",
            false => "native",
        }
    }

    /// Whether the backend is to leave calls as text. Its grammar would turn a call to a tool that is only listed
    /// into a call to another.
    pub fn lifts_grammar(&self, context: &Context) -> bool {
        self.selection.as_ref().is_some_and(|selection| selection.search_name().is_some())
            && context.profile.server.quirks.forces_declared_names
            && !self.writes_prompt()
            && self.tool_choice_mode(context) == ToolChoiceMode::Auto
    }

    /// Whether namespaced and custom tools go to the backend as functions.
    pub fn sends_only_functions(&self, context: &Context) -> bool {
        let must = self.is_translated(context)
            || self.is_simplified()
            || self.selection.is_some()
            || !context.is_passthrough() && self.quirks(context).takes_only_functions;
        context.options.has_special_tools && must
    }

    /// What `tool_choice` still asks. A tool that the proxy ran meets it only if the client has none that could.
    pub fn tool_choice_mode(&self, context: &Context) -> ToolChoiceMode {
        let is_met = !self.server_tools.messages.is_empty() && !context.options.allows_own_tool;
        match context.options.tool_choice.mode {
            ToolChoiceMode::Required if is_met => ToolChoiceMode::Auto,
            mode => mode,
        }
    }

    /// Whether the turn must see to it that a call is made.
    pub fn requires_call(&self, context: &Context) -> bool {
        let can_comply =
            |only: &Vec<String>| only.iter().any(|name| context.rules.tools.find(name).is_some());
        self.tool_choice_mode(context) == ToolChoiceMode::Required
            && (!context.is_passthrough() || self.wire.is_raw())
            && context.options.extra_choices == 0
            && context.has_tools()
            && context.options.tool_choice.only.as_ref().is_none_or(can_comply)
    }
}

impl ToolsSent {
    pub fn at_first(context: &Context, wire: &dyn BackendWire) -> Self {
        let lacks_tools = context.profile.lacks_tools
            || context.cached.fallbacks.has(Fallback::Prompt)
            || context.options.is_legacy && context.profile.server.quirks.takes_only_functions;
        let in_prompt = match context.settings.tools.mode {
            _ if wire.is_raw() => true,
            Mode::Auto => context.options.involves_tools && lacks_tools,
            Mode::Prompt => context.options.involves_tools,
            Mode::Native => false,
        };
        if in_prompt { Self::InPrompt } else { Self::Natively }
    }
}

/// A local server holds the whole reply to the format's grammar, which leaves the model no way to call.
fn format_forbids_calls(context: &Context) -> bool {
    context.options.wants_json
        && context.has_tools()
        && context.may_call()
        && context.options.extra_choices == 0
        && context.profile.server.quirks.is_self_hosted
        && context.retries() > 0
}

fn first_wire(context: &Context) -> &'static dyn BackendWire {
    let own = context.wire.backend_side();
    let is_served = |wire: &&dyn BackendWire| {
        context.cached.is_route_served != Some(false)
            && context.profile.server.quirks.unsupported_route != Some(wire.path())
    };
    let chosen = match context.settings.api {
        Api::Auto => own.filter(is_served),
        Api::Same => own,
        Api::Fixed(id) => wire::backend_wire(id),
    };
    chosen.unwrap_or(COMMON_WIRE)
}
