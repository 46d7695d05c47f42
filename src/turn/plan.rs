//! What to ask the backend in each round.

use std::borrow::Cow;
use std::sync::Arc;

use super::calls::Spellings;
use super::web::{self, Web};
use super::{Backend, Kind, Mode, Policy, Purpose};
use crate::extract::{Candidates, Rules, Sources, Tool, Tools, Untagged};
use crate::json::{Json, Object};
use crate::prompt::{self, Brief, chatml};
use crate::wire::{
    Choice, Declaration, Edit, Format, Message, Need, Offer, Part, Protocol, Role, Setup, View, Wire,
};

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
    pub more_choices: u64,
    /// Why this round was asked for, and every one before it.
    pub purposes: Vec<Purpose>,
    pub web: Option<Web>,
    /// The web calls and results of earlier rounds.
    pub searched: Vec<Message<'static>>,
    /// A failed attempt and what the model is told about it, until it makes a call.
    pub corrections: Vec<Message<'static>>,
    rules: Arc<Rules>,
    /// The request is about tools, so that it matters whether the backend takes them.
    involves_tools: bool,
    in_prompt: bool,
    /// The backend has not refused a schema.
    takes_schema: bool,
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
            tools: Tools::new(declared().map(|declared| tool(declared, body)).collect()),
            options: policy.tools.options,
            allowed: if view.choice.need == Need::None { Some(Vec::new()) } else { view.choice.only.clone() },
            wants_json: view.format.is_some(),
            hold_failures: policy.tools.retries > 0
                && view.more_choices == 0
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
            purposes: Vec::new(),
            searched: Vec::new(),
            corrections: Vec::new(),
            rules: Arc::new(rules),
            more_choices: view.more_choices,
            involves_tools,
            in_prompt: policy.raw.is_some() || policy.tools.mode == Mode::Prompt && involves_tools,
            takes_schema: true,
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

    /// Whether the model is shown respelt markers, which it may copy.
    pub fn respells(&self) -> bool {
        self.writes_prompt() || self.web.is_some()
    }

    fn writes_prompt(&self) -> bool {
        self.in_prompt || self.is_for(Purpose::Forced)
    }

    /// The rules for this round's text, unless it is to pass unread.
    pub fn rules(&self) -> Option<Arc<Rules>> {
        if self.is_for(Purpose::Forced) {
            let mut rules = Rules::clone(&self.rules);
            (rules.wants_json, rules.options.untagged) = (false, Untagged::Strict);
            return Some(rules.into());
        }
        (!self.rules.tools.is_empty() || !self.policy.tools.passes_without_tools).then(|| self.rules.clone())
    }

    /// Whether the turn must see to it that a call is made.
    pub fn forces_call(&self) -> bool {
        let can_comply = |only: &Vec<String>| only.iter().any(|name| self.rules.tools.find(name).is_some());
        self.choice.need == Need::Required
            && (self.policy.tools.mode != Mode::Native || self.policy.raw.is_some())
            && self.more_choices == 0
            && !self.rules.tools.is_empty()
            && self.choice.only.as_ref().is_none_or(can_comply)
    }

    /// Whether the backend's own calls must be looked at before the client sees them.
    pub fn withholds_calls(&self) -> bool {
        let ignores_limits = match self.backend.kind {
            _ if self.policy.tools.mode == Mode::Native => false,
            Kind::Ollama => self.wants_one_call || self.choice.only.is_some(),
            Kind::LlamaServer | Kind::LlamaCppPython => self.choice.only.is_some(),
            Kind::Unknown => false,
        };
        self.web.is_some() || self.forces_call() || ignores_limits
    }

    /// Whether Ollama's own parser may have eaten a call that it could not read.
    pub fn may_swallow(&self) -> bool {
        self.backend.kind == Kind::Ollama && self.may_call() && !self.rules.tools.is_empty()
    }

    pub fn may_call(&self) -> bool {
        self.choice.need != Need::None
    }

    /// Whether the present round was asked for with this purpose.
    pub fn is_for(&self, purpose: Purpose) -> bool {
        self.purposes.last() == Some(&purpose)
    }

    pub fn rounds_for(&self, purpose: Purpose) -> usize {
        self.purposes.iter().filter(|earlier| **earlier == purpose).count()
    }

    pub fn has_rounds_left(&self) -> bool {
        self.purposes.len() + 1 < MOST_ROUNDS && self.more_choices == 0
    }

    /// Plans the same round again in another form, if the backend's error shows that one may work.
    pub fn replay_after(&mut self, status: u16, body: &[u8]) -> bool {
        let names_schema = ["response_format", "schema"]
            .iter()
            .any(|word| memchr::memmem::find(body, word.as_bytes()).is_some());
        if self.is_for(Purpose::Forced) && self.takes_schema && matches!(status, 400 | 422) && names_schema {
            self.takes_schema = false;
            self.purposes.push(Purpose::Forced);
            return true;
        }
        is_refusal(status, body) && self.replay(Purpose::Refused)
    }

    /// Plans the same round again in prompt mode, if it was not in that mode already.
    pub fn replay(&mut self, purpose: Purpose) -> bool {
        let replays = self.policy.tools.mode == Mode::Auto && !self.writes_prompt();
        if replays {
            self.in_prompt = true;
            self.purposes.push(purpose);
        }
        replays
    }

    /// A required call has been made, and it was the proxy that ran it.
    pub fn satisfy_choice(&mut self) {
        if self.choice.need == Need::Required {
            self.choice.need = Need::Auto;
        }
    }

    pub fn request(&mut self) -> Result<Arc<String>, String> {
        let body = self.setup.request.clone();
        let hides_tools =
            self.choice.need == Need::None && self.backend.kind != Kind::Unknown && self.involves_tools;
        let is_edited =
            self.writes_prompt() || hides_tools || self.web.is_some() || !self.purposes.is_empty();
        // With web tools on, a request that is not offered them may still name them or hold past searches.
        if !is_edited && self.policy.web.is_none() {
            return Ok(body);
        }
        let request = Object::of(Json::new(&body));
        let (mut history, view) = (self.wire.history(&request), self.wire.view(&request));
        let has_searches =
            history.iter().flat_map(|message| &message.parts).any(|part| matches!(part, Part::Search(_)));
        let serves_search = self.policy.web.is_some() && view.search.is_some();
        // No conversation is either a mistake for the backend to report, or Ollama's way to load a model.
        let is_empty = history.is_empty() && self.purposes.is_empty() && self.policy.raw.is_none();
        if is_empty || !(is_edited || has_searches || serves_search) {
            return Ok(body.clone());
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
        web::respell_results(&mut history);
        let offer = (!hides_tools).then_some(Offer { added, keeps_choice: self.searched.is_empty() });
        Ok(self
            .wire
            .rewrite(&request, &Edit { history: &history, offer, format: None, serves_search })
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
        let schema = (self.is_for(Purpose::Forced) && self.takes_schema).then(|| prompt::call_schema(&tools));
        let spelling =
            if self.backend.kind == Kind::LlamaCppPython { Format::BareSchema } else { Format::Schema };
        let format = schema.as_deref().map(Json::new).map(spelling);
        let Some(raw) = self.policy.raw else {
            let edit =
                Edit { history: &history, offer: None, format, serves_search: self.policy.web.is_some() };
            return Ok(self.wire.rewrite(request, &edit));
        };
        let refuse = |what: &str| {
            format!("the backend only completes text (upstream.api), so it cannot take `{what}`")
        };
        let sampling = self.wire.sampling(request).map_err(refuse)?;
        let text = chatml::render(&history).map_err(|kind| refuse(&kind))?;
        Ok(raw.request(view, format, sampling, &text, chatml::END))
    }

    /// The conversation's texts that these calls may be mere copies of.
    pub fn sources(&self, candidates: &Candidates) -> Sources<'static> {
        let mut sources = Sources::default();
        if self.searched.is_empty() && !candidates.may_be_in_json(&self.setup.request) {
            return sources;
        }
        // A forced round is told to write a call, so it may well repeat one that the user spelt out.
        let with_user_messages = candidates.has_untagged && !self.is_for(Purpose::Forced);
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
        let respelt = sources.results.iter().filter_map(|result| match prompt::respell(result) {
            Cow::Owned(respelt) => Some(Cow::Owned(respelt)),
            Cow::Borrowed(_) => None,
        });
        sources.results.extend(respelt.collect::<Vec<_>>());
        sources
    }
}

fn tool(declared: &Declaration, request: &Arc<String>) -> Tool {
    let alias = declared.namespace.is_some().then(|| declared.name.to_string());
    Tool::within(request, &declared.full_name(), alias, declared.fields.raw(), declared.schema_finder())
}

fn is_about_tools(part: &Part) -> bool {
    matches!(part, Part::Call(_) | Part::Result(_) | Part::Search(_))
}
