//! What to ask the backend in each round.

use std::sync::Arc;

use super::calls::Spellings;
use super::web::{self, Web};
use super::{Backend, Kind, Mode, Policy, Purpose};
use crate::extract::{Rules, Sources, Tool, Tools, Untagged};
use crate::json::{Json, Object};
use crate::prompt::{self, Brief, chatml};
use crate::wire::{Choice, Declaration, Edit, Message, Need, Offer, Part, Protocol, Role, Setup, View, Wire};

/// Bounds a turn whatever the settings and the model do.
const MOST_ROUNDS: usize = 32;

/// How Ollama, llama.cpp and vLLM say that they cannot take tools.
const REFUSALS: [&str; 5] = [
    "does not support tools",
    "tools param requires --jinja",
    "tool_choice param requires --jinja",
    "requires --enable-auto-tool-choice",
    "requires --tool-call-parser",
];

pub fn is_refusal(status: u16, body: &[u8]) -> bool {
    matches!(status, 400 | 500)
        && REFUSALS.iter().any(|words| memchr::memmem::find(body, words.as_bytes()).is_some())
}

pub struct Plan {
    pub wire: &'static dyn Wire,
    pub policy: Policy,
    pub backend: Backend,
    pub setup: Setup,
    pub choice: Choice,
    pub spellings: Spellings,
    pub is_streamed: bool,
    pub wants_one_call: bool,
    pub purpose: Purpose,
    pub web: Option<Web>,
    /// The web calls and results of earlier rounds.
    pub searched: Vec<Message<'static>>,
    /// A failed attempt and what the model is told about it, until it makes a call.
    pub corrections: Vec<Message<'static>>,
    rules: Arc<Rules>,
    has_many_choices: bool,
    /// The request is about tools, so that it matters whether the backend takes them.
    involves_tools: bool,
    in_prompt: bool,
    rounds: usize,
}

impl Plan {
    pub fn new(
        wire: &'static dyn Wire,
        body: &Arc<String>,
        request: &Object,
        view: &View,
        policy: Policy,
    ) -> Self {
        let web = policy.web.and_then(|policy| Web::new(policy, view));
        let declared = || view.tools.iter().chain(web.iter().flat_map(|web| &web.tools));
        let rules = Rules {
            tools: Tools::new(declared().map(tool).collect()),
            options: policy.tools.options,
            allowed: if view.choice.need == Need::None { Some(Vec::new()) } else { view.choice.only.clone() },
            wants_json: view.format.is_some(),
            hold_failures: policy.tools.retries > 0
                && !view.has_many_choices
                && view.choice.need != Need::None,
        };
        let has_past_tools =
            || wire.history(request).iter().flat_map(|message| &message.parts).any(is_about_tools);
        let involves_tools = !rules.tools.is_empty() || policy.tools.mode != Mode::Native && has_past_tools();
        // Only Ollama, or what imitates it, serves its own route.
        let kind = if wire.path().starts_with("/api/") { Kind::Ollama } else { Kind::Unknown };
        Self {
            wire,
            backend: Backend { kind, context_tokens: view.context_tokens, ..Backend::default() },
            setup: Setup {
                request: body.clone(),
                model: view.model.to_string(),
                max_tokens: view.max_tokens,
                is_legacy: view.is_legacy,
                wants_usage: view.wants_usage,
                ..Setup::default()
            },
            choice: view.choice.clone(),
            spellings: Spellings::new(&view.tools),
            is_streamed: view.is_streamed,
            wants_one_call: view.wants_one_call,
            purpose: Purpose::First,
            searched: Vec::new(),
            corrections: Vec::new(),
            rules: Arc::new(rules),
            has_many_choices: view.has_many_choices,
            involves_tools,
            in_prompt: policy.raw.is_some() || policy.tools.mode == Mode::Prompt && involves_tools,
            rounds: 1,
            web,
            policy,
        }
    }

    pub fn wants_probe(&self) -> bool {
        self.policy.raw.is_none() && self.policy.tools.mode != Mode::Native && self.involves_tools
    }

    pub fn learn(&mut self, mut backend: Backend) {
        if backend.kind == Kind::Unknown {
            backend.kind = self.backend.kind;
        }
        backend.context_tokens = self.backend.context_tokens.or(backend.context_tokens);
        self.backend = backend;
        self.in_prompt |=
            self.backend.lacks_tools || self.backend.kind != Kind::Unknown && self.has_exotic_tools();
    }

    /// Whether the request has a kind of tool or call that local backends skip or refuse.
    fn has_exotic_tools(&self) -> bool {
        let in_history = || {
            let request = Object::of(Json::new(&self.setup.request));
            self.wire.history(&request).iter().flat_map(Message::calls).any(|call| call.is_exotic)
        };
        self.setup.is_legacy || !self.spellings.is_empty() || in_history()
    }

    pub fn protocol(&self) -> &dyn Protocol {
        self.policy.raw.as_ref().map_or(self.wire as &dyn Protocol, |raw| raw)
    }

    pub fn mode_name(&self) -> &'static str {
        match self.policy.raw {
            Some(_) => "raw",
            None if self.writes_prompt() => "prompt",
            None => "native",
        }
    }

    fn writes_prompt(&self) -> bool {
        self.in_prompt || self.purpose == Purpose::Forced
    }

    /// The rules for this round's text, unless it is to pass unread.
    pub fn rules(&self) -> Option<Arc<Rules>> {
        if self.purpose == Purpose::Forced {
            let mut rules = Rules::clone(&self.rules);
            (rules.wants_json, rules.options.untagged) = (false, Untagged::Loose);
            return Some(rules.into());
        }
        (!self.rules.tools.is_empty() || !self.policy.tools.passes_without_tools).then(|| self.rules.clone())
    }

    /// Whether the turn must see to it that a call is made.
    pub fn forces_call(&self) -> bool {
        let can_comply = |only: &Vec<String>| only.iter().any(|name| self.rules.tools.find(name).is_some());
        self.choice.need == Need::Required
            && (self.policy.tools.mode != Mode::Native || self.policy.raw.is_some())
            && !self.has_many_choices
            && !self.rules.tools.is_empty()
            && self.choice.only.as_ref().is_none_or(can_comply)
    }

    /// Whether the backend's own calls must be looked at before the client sees them.
    pub fn withholds_calls(&self) -> bool {
        let is_ignored = self.backend.kind == Kind::Ollama && self.policy.tools.mode != Mode::Native;
        self.web.is_some()
            || self.forces_call()
            || is_ignored && (self.wants_one_call || self.choice.only.is_some())
    }

    /// Whether Ollama's own parser may have eaten a call that it could not read.
    pub fn may_swallow(&self) -> bool {
        self.backend.kind == Kind::Ollama && self.may_call() && !self.rules.tools.is_empty()
    }

    pub fn may_call(&self) -> bool {
        self.choice.need != Need::None
    }

    /// Plans another round, if one is allowed.
    pub fn again(&mut self, purpose: Purpose) -> bool {
        let is_allowed = self.rounds < MOST_ROUNDS && (!self.has_many_choices || purpose == Purpose::Refused);
        if is_allowed {
            (self.purpose, self.rounds) = (purpose, self.rounds + 1);
        }
        is_allowed
    }

    /// Plans the same round again in prompt mode, if it was not in that mode already.
    pub fn replay(&mut self, purpose: Purpose) -> bool {
        let replays = self.policy.tools.mode == Mode::Auto && !self.writes_prompt() && self.again(purpose);
        self.in_prompt |= replays;
        replays
    }

    /// A required call has been made, and it was the proxy that ran it.
    pub fn satisfy_choice(&mut self) {
        if self.choice.need == Need::Required {
            self.choice.need = Need::Auto;
        }
    }

    pub fn request(&mut self) -> Result<Arc<String>, String> {
        let hides_tools =
            self.choice.need == Need::None && self.backend.kind != Kind::Unknown && self.involves_tools;
        let may_show_searches = self.policy.web.is_some() && self.setup.request.contains("web_");
        let is_edited = self.writes_prompt() || hides_tools || self.web.is_some() || self.rounds > 1;
        if !is_edited && !may_show_searches {
            return Ok(self.setup.request.clone());
        }
        let body = self.setup.request.clone();
        let request = Object::of(Json::new(&body));
        let (mut history, view) = (self.wire.history(&request), self.wire.view(&request));
        let has_searches =
            history.iter().flat_map(|message| &message.parts).any(|part| matches!(part, Part::Search(_)));
        let serves_search = self.policy.web.is_some() && view.search.is_some();
        if !is_edited && !has_searches && !serves_search {
            return Ok(self.setup.request.clone());
        }
        self.setup.is_rewritten = true;
        if has_searches && (self.policy.web.is_some() || self.writes_prompt()) {
            history = web::unfold(history);
        }
        history.extend(self.searched.iter().chain(&self.corrections).cloned());

        let added = self.web.as_ref().map_or(&[][..], Web::offered);
        if self.writes_prompt() {
            return self.request_in_prompt(&request, &view, history, added).map(Arc::new);
        }
        web::defuse_results(&mut history);
        let offer = (!hides_tools).then_some(Offer { added, keeps_choice: self.searched.is_empty() });
        Ok(self
            .wire
            .rewrite(&request, &Edit { history: &history, offer, schema: None, serves_search })
            .into())
    }

    fn request_in_prompt(
        &self,
        request: &Object,
        view: &View,
        history: Vec<Message>,
        added: &[Declaration],
    ) -> Result<String, String> {
        let tools = view.tools.iter().chain(added).filter(|tool| self.choice.allows(&tool.full_name()));
        let tools: Vec<_> = tools.cloned().collect();
        let brief = Brief {
            tools: &tools,
            must_call: self.choice.need == Need::Required,
            wants_one_call: self.wants_one_call,
            default_system: self.backend.system.as_deref(),
        };
        let history = prompt::rewrite(history, &brief, &self.policy.tools.wording);
        let schema = (self.purpose == Purpose::Forced).then(|| prompt::call_schema(&tools));
        let schema = schema.as_deref().map(Json::new);
        let Some(raw) = self.policy.raw else {
            let edit =
                Edit { history: &history, offer: None, schema, serves_search: self.policy.web.is_some() };
            return Ok(self.wire.rewrite(request, &edit));
        };
        let refuse = |what: &str| {
            format!("the backend only completes text (upstream.api), so it cannot take `{what}`")
        };
        let sampling = self.wire.sampling(request).map_err(refuse)?;
        let text = chatml::render(&history).map_err(|kind| refuse(&kind))?;
        Ok(raw.request(view, schema, sampling, &text, chatml::END))
    }

    /// The conversation's texts that a call may be a mere copy of.
    pub fn sources(&self, with_user_messages: bool) -> Sources<'static> {
        let mut sources = Sources::default();
        // A forced round was told to write a call, so what it writes is one.
        if self.purpose == Purpose::Forced {
            return sources;
        }
        let request = Object::of(Json::new(&self.setup.request));
        for message in self.wire.history(&request).iter().chain(&self.searched) {
            sources.results.extend(message.results().map(|result| result.text().into_owned().into()));
            for part in &message.parts {
                if let Part::Search(search) = part {
                    sources.results.extend(search.sources().iter().map(|source| source.text.clone().into()));
                }
            }
            if with_user_messages && message.role == Role::User {
                sources.user_messages.push(message.text().into_owned().into());
            }
        }
        sources
    }
}

fn tool(declared: &Declaration) -> Tool {
    let alias = declared.namespace.is_some().then(|| declared.name.to_string());
    Tool::new(declared.full_name(), declared.parameters().raw()).with_alias(alias)
}

fn is_about_tools(part: &Part) -> bool {
    matches!(part, Part::Call(_) | Part::Result(_) | Part::Search(_))
}
