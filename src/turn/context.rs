//! What stays the same through a turn's rounds: the request, the settings and the backend.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::forms::ClientForms;
use super::policy::{Mode, Retries, Settings, WithoutTools};
use crate::backend::{Cached, Profile};
use crate::conversation::{Ids, Part, RequestSummary, Tool, ToolChoice, ToolChoiceMode};
use crate::extract::{self, Demand, Options, Rules, Split, Tools};
use crate::json::{self, Json, Object, array, object};
use crate::wire::{ReplyInfo, Wire};

/// What a turn takes from its caller in place of a clock and a random generator.
#[derive(Clone, Copy)]
pub struct Seed {
    pub random: u64,
    /// Seconds since 1970.
    pub time: u64,
}

pub struct Context {
    /// The client's wire.
    pub wire: &'static dyn Wire,
    pub body: Arc<String>,
    pub policy: Settings,
    pub cached: Cached,
    /// Of an unknown server, until the backend has been probed.
    pub profile: Profile,
    pub asked: Asked,
    pub rules: Arc<Rules>,
    pub forms: ClientForms,
}

/// What the request's summary says.
pub struct Asked {
    pub model: String,
    pub is_streamed: bool,
    pub tool_choice: ToolChoice,
    /// The choice allows a tool that the client runs itself.
    pub allows_own_tool: bool,
    pub wants_one_call: bool,
    pub extra_choices: u64,
    pub max_tokens: Option<u64>,
    pub context_tokens: Option<u64>,
    pub is_legacy: bool,
    pub wants_usage: bool,
    pub wants_reasoning: bool,
    pub stored_history: Option<&'static str>,
    pub has_billing_line: bool,
    /// It has tools, or past calls, other than plain functions.
    pub has_special_tools: bool,
    /// It is about tools, so that it matters whether the backend takes them.
    pub involves_tools: bool,
}

impl Context {
    /// `web_tools` are the proxy's own, which the model is offered beside the client's.
    pub fn new(
        wire: &'static dyn Wire,
        (body, fields): (&Arc<String>, &Object),
        summary: &RequestSummary,
        web_tools: &[Tool],
        (policy, cached): (Settings, Cached),
    ) -> Self {
        let choice = &summary.tool_choice;
        let tools =
            Tools::new(summary.tools.iter().chain(web_tools).map(|tool| declared(tool, body)).collect());
        let split = split(policy.tools.reasoning, summary.wants_reasoning, !tools.is_empty());
        let rules = Rules {
            tools,
            options: Options { split, ..policy.tools.options },
            allowed: if choice.mode == ToolChoiceMode::None { Some(Vec::new()) } else { choice.only.clone() },
            wants_json: summary.format.is_some(),
            demand: if policy.tools.without_tools == WithoutTools::Auto {
                Demand::Unknown
            } else {
                Demand::Stated
            },
            ..Rules::default()
        };
        let has_past_tools = || {
            let is_about_tools =
                |part: &Part| matches!(part, Part::Call(_) | Part::Result(_) | Part::Search(_));
            wire.read_request(fields).messages.iter().flat_map(|message| &message.parts).any(is_about_tools)
        };
        let asked = Asked {
            model: summary.model.to_string(),
            is_streamed: summary.is_streamed,
            tool_choice: choice.clone(),
            allows_own_tool: !choice.lists_too_many() && choice.allows_any(&summary.tools),
            wants_one_call: summary.wants_one_call,
            extra_choices: summary.extra_choices,
            max_tokens: summary.max_tokens,
            context_tokens: summary.context_tokens,
            is_legacy: summary.is_legacy,
            wants_usage: summary.wants_usage,
            wants_reasoning: summary.wants_reasoning == Some(true),
            stored_history: summary.stored_history,
            has_billing_line: summary.has_billing_line,
            has_special_tools: summary.has_special_calls || summary.tools.iter().any(Tool::is_special),
            involves_tools: !rules.tools.is_empty() || policy.tools.mode != Mode::Native && has_past_tools(),
        };
        let (body, rules, forms) = (body.clone(), Arc::new(rules), ClientForms::new(&summary.tools));
        let mut context =
            Self { wire, body, policy, cached, profile: Profile::default(), asked, rules, forms };
        context.set_profile(Profile::default());
        context
    }

    pub fn set_profile(&mut self, profile: Profile) {
        self.profile = profile;
        // An attempt that may be replaced is not shown.
        let may_retry = self.retries() > 0 && self.asked.extra_choices == 0 && self.may_call();
        Arc::make_mut(&mut self.rules).hold_failures = may_retry;
    }

    /// How often the model may be asked again for a call that could not be read.
    pub fn retries(&self) -> usize {
        let profile = &self.profile;
        let is_free = self.policy.is_local && profile.server.quirks.is_self_hosted && !profile.is_remote;
        match self.policy.tools.retries {
            Retries::Count(count) => count,
            Retries::Auto => usize::from(is_free && self.has_tools()),
        }
    }

    /// The model that the backend is asked for.
    pub fn model(&self) -> &str {
        self.policy.tools.model.as_deref().unwrap_or(&self.asked.model)
    }

    /// Whether the proxy may change a request to suit the backend.
    pub fn may_adapt(&self) -> bool {
        self.policy.tools.mode != Mode::Native
    }

    /// Whether a past turn has reasoning under the key that most clients use.
    pub fn has_reasoning_content(&self) -> bool {
        self.mentions(r#""reasoning_content""#)
    }

    /// A quick look at the request, which spares reading its conversation.
    pub fn mentions(&self, json: &str) -> bool {
        memchr::memmem::find(self.body.as_bytes(), json.as_bytes()).is_some()
    }

    pub fn has_tools(&self) -> bool {
        !self.rules.tools.is_empty()
    }

    pub fn may_call(&self) -> bool {
        self.asked.tool_choice.mode != ToolChoiceMode::None
    }

    /// Whether the reply's text is to pass unread, for a client that parses the tags itself.
    pub fn passes_text(&self) -> bool {
        !self.has_tools() && self.policy.tools.without_tools == WithoutTools::Pass
    }

    /// What decides how a reply is read, as a request that `parse` takes. It is `None` if it is very large.
    pub fn for_parse(&self) -> Option<Box<RawValue>> {
        const MAX_BYTES: usize = 512 << 10;
        let tools = self
            .rules
            .tools
            .iter()
            .map(|tool| object! { "name": tool.name(), "parameters": Json::new(tool.schema_text()) });
        let request =
            object! { "model": &*self.asked.model, "tools": array(tools), "messages": json::EMPTY_ARRAY }
                .maybe("reasoning_effort", self.asked.wants_reasoning.then_some("medium"))
                .maybe("tool_choice", (!self.may_call()).then_some("none"))
                .maybe("response_format", self.rules.wants_json.then(|| object! { "type": "json_object" }));
        RawValue::from_string(Some(request.to_string()).filter(|text| text.len() <= MAX_BYTES)?).ok()
    }

    pub fn reply_info(&self, ids: Ids, created: u64, is_rewritten: bool) -> ReplyInfo {
        let Asked { model, is_legacy, wants_usage, max_tokens, .. } = &self.asked;
        let (request, model) = (self.body.clone(), model.clone());
        ReplyInfo {
            request,
            model,
            is_legacy: *is_legacy,
            wants_usage: *wants_usage,
            max_tokens: *max_tokens,
            is_rewritten,
            ids,
            created,
        }
    }
}

/// What is split off the text. A `setting` of `None` leaves that to the request.
fn split(setting: Option<Split>, wants_reasoning: Option<bool>, has_tools: bool) -> Split {
    match (setting, wants_reasoning) {
        // With reasoning switched off, the template does not open it.
        (Some(Split::Opened), Some(false)) => Split::All,
        (Some(split), _) => split,
        (None, Some(true)) => Split::All,
        (None, _) if has_tools => Split::Tokens,
        (None, _) => Split::Off,
    }
}

fn declared(tool: &Tool, body: &Arc<String>) -> extract::Tool {
    let mut aliases = Vec::new();
    if let Some(namespace) = &tool.namespace {
        aliases.push(tool.name.to_string());
        if namespace.len() <= 256 {
            aliases.extend([".", "__", ""].map(|gap| [namespace, gap, &tool.name].concat()));
        }
    }
    extract::Tool::within(body, &tool.function_name(), aliases, tool.fields.raw(), tool.schema_finder())
}
