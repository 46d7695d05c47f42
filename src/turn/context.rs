//! What stays the same through a turn's rounds: the request, the settings and the backend.

use std::sync::Arc;

use super::client_forms::ClientForms;
use super::client_request::ClientRequest;
use super::declarations::{Declarations, RequestOptions, for_extractor};
use super::settings::{Mode, Retries, Settings, WithoutTools};
use crate::backend::{Cached, Profile};
use crate::conversation::{Call, ContextSize, Request, Tool, ToolChoiceMode, function_name};
use crate::extract::{self, Demand, Options, Rules, Split, Tools, Validator};
use crate::json::{Document, Json};
use crate::wire::ClientWire;

pub struct Context {
    pub wire: &'static dyn ClientWire,
    pub body: Document,
    pub options: RequestOptions,
    pub forms: ClientForms,
    pub settings: Settings,
    /// What earlier turns have shown of the backend.
    pub cached: Cached,
    /// Of an unknown server, until the backend has been probed.
    pub profile: Profile,
    pub is_probed: bool,
    /// How the model's text is read. Its tools are the client's and the proxy's own.
    pub rules: Arc<Rules>,
}

impl Context {
    pub fn new(request: ClientRequest, settings: Settings, cached: Cached, server_tools: &[Tool]) -> Self {
        let ClientRequest { wire, body, declarations: Declarations { mut options, tools, forms } } = request;
        let tools = tools.with(server_tools.iter().map(|tool| for_extractor(tool, body.text())).collect());
        options.involves_tools =
            !tools.is_empty() || options.involves_tools && settings.tools.mode != Mode::Native;
        if let Some(overrides) = &settings.overrides {
            options.follow(Json::new(overrides));
        }
        let mut rules = rules(tools, &options, &settings);
        rules.asks_for_answer_element = matches!(rules.options.split, Split::All | Split::Opened)
            && ["<answer>", r"\u003canswer"]
                .iter()
                .any(|tag| memchr::memmem::find(body.as_bytes(), tag.as_bytes()).is_some());
        let rules = Arc::new(rules);
        let profile = Profile::default();
        let mut context =
            Self { wire, body, options, forms, settings, cached, profile, is_probed: false, rules };
        context.hold_failures_if_retried();
        context
    }

    pub fn set_profile(&mut self, profile: Profile) {
        self.profile = profile;
        self.is_probed = true;
        self.hold_failures_if_retried();
    }

    /// Has calls to one more of the proxy's own tools recognised.
    pub fn declare(&mut self, tool: &Tool) {
        let rules = Arc::make_mut(&mut self.rules);
        rules.tools = rules.tools.with(vec![for_extractor(tool, self.body.text())]);
    }

    /// An attempt at a call that a retry may replace is not shown.
    fn hold_failures_if_retried(&mut self) {
        let may_retry = self.retries() > 0 && self.options.extra_choices == 0 && self.may_call();
        Arc::make_mut(&mut self.rules).hold_failures = may_retry;
    }

    /// How often the model may be asked again for a call that could not be read.
    pub fn retries(&self) -> usize {
        match self.settings.tools.retries {
            Retries::Count(count) => count,
            Retries::Auto => usize::from(self.is_free() && self.has_tools()),
        }
    }

    /// Whether one more request is known to cost no money.
    pub fn is_free(&self) -> bool {
        self.settings.is_local && self.profile.server.quirks.is_self_hosted && !self.profile.is_remote
    }

    /// The model that the backend is asked for.
    pub fn model(&self) -> &str {
        self.settings.tools.model.as_deref().unwrap_or(&self.options.model)
    }

    /// Whether the request is to go as its client wrote it, which is what `tools.mode = "native"` means.
    pub fn is_passthrough(&self) -> bool {
        self.settings.tools.mode == Mode::Native
    }

    /// Reads the whole request. Most turns never need its conversation, so that is not kept.
    pub fn with_request<T>(&self, read: impl FnOnce(Request) -> T) -> T {
        read(self.wire.read_request(&self.body.object()))
    }

    /// The context window for a request of this `size`, as far as that is known.
    pub fn window(&self, size: Option<ContextSize>) -> Option<u64> {
        let asked = size.and_then(|size| size.tokens).or(self.options.context_tokens);
        asked.or(self.profile.loaded.window()).or(self.profile.window)
    }

    /// The same, where the proxy may yet raise it.
    pub fn largest_window(&self) -> Option<u64> {
        let may_raise = self.profile.server.quirks.truncates_prompts() && !self.options.sets_context;
        self.window(None).max(Some(self.settings.max_context).filter(|cap| may_raise && *cap > 0))
    }

    /// Whether the request may have an image, which takes far more tokens than its URL has bytes.
    pub fn may_have_image(&self) -> bool {
        self.mentions(r#""image"#)
    }

    /// Whether a call to this name is the proxy's to find fault with, if no tool has it.
    pub fn knows_all_tools(&self) -> bool {
        self.has_tools() && !self.options.searches_tools
    }

    /// A quick look at the request's JSON, which spares reading its conversation.
    pub fn mentions(&self, json: &str) -> bool {
        memchr::memmem::find(self.body.as_bytes(), json.as_bytes()).is_some()
    }

    /// Whether a past message has reasoning under the key that most clients use.
    pub fn has_reasoning_content(&self) -> bool {
        self.mentions(r#""reasoning_content""#)
    }

    pub fn has_tools(&self) -> bool {
        !self.rules.tools.is_empty()
    }

    /// The tool that a call is to, in whichever form the backend gave its name.
    pub fn tool_of(&self, call: &Call) -> Option<&extract::Tool> {
        self.rules.tools.find(&function_name(call.header.namespace.as_deref(), &call.header.name))
    }

    pub fn validator_of(&self, call: &Call) -> Validator {
        self.rules.tools.validator(self.tool_of(call))
    }

    /// Whether `tool_choice` allows any call.
    pub fn may_call(&self) -> bool {
        self.options.tool_choice.mode != ToolChoiceMode::None
    }

    /// Whether `tool_choice` allows this one.
    pub fn allows(&self, call: &Call) -> bool {
        self.options.tool_choice.allows(self.tool_of(call).map_or(&call.header.name, |tool| tool.name()))
    }

    /// Whether the reply's text is to pass unread, for a client that parses the tags itself.
    pub fn passes_text(&self) -> bool {
        !self.has_tools() && self.settings.tools.without_tools == WithoutTools::Pass
    }
}

fn rules(tools: Tools, options: &RequestOptions, settings: &Settings) -> Rules {
    let choice = &options.tool_choice;
    let split = split(settings.tools.reasoning, options.wants_reasoning, !tools.is_empty());
    Rules {
        tools,
        options: Options { split, ..settings.tools.options },
        allowed: if choice.mode == ToolChoiceMode::None { Some(Vec::new()) } else { choice.only.clone() },
        wants_json: options.wants_json,
        demand: match settings.tools.without_tools {
            WithoutTools::Auto => Demand::Unknown,
            WithoutTools::Convert | WithoutTools::Pass => Demand::Stated,
        },
        ..Rules::default()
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
