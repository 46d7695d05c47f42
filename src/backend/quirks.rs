//! How servers differ. A turn sees these, and never a server's name.

use crate::conversation::Dialect;

/// What a server does otherwise than OpenAI's and Anthropic's own services.
#[derive(Clone, Copy, Debug)]
pub struct Quirks {
    pub dialect: Dialect,
    /// It runs the model itself, so a prefix that changes costs it its cache.
    pub is_self_hosted: bool,
    /// It skips or refuses namespaced, custom and legacy tools.
    pub takes_only_functions: bool,
    /// It shows the model its tools under `tool_choice: none`.
    pub ignores_choice_none: bool,

    /// Its grammar holds a call to the declared names, except under `tool_choice: none`.
    pub forces_declared_names: bool,
    /// It keeps no responses, so it ignores or refuses an id in place of the history.
    pub lacks_stored_history: bool,
    /// Its parser gives an empty reply for a call that it cannot read.
    pub swallows_calls: bool,
    /// Set if its parser fails in words of any kind, so that an unknown error after output is the parser's. These
    /// words show the same of a 500 that comes in place of the reply.
    pub parser_errors: Option<&'static [&'static str]>,
    /// Its parser reads calls even in the reply to a request without tools.
    pub always_parses: bool,
    /// It truncates a long prompt without an error, unless it is told not to on this route.
    pub context_route: Option<&'static str>,
    /// It does not read a past turn's reasoning under the key that most clients use.
    pub renames_reasoning: bool,
    /// Its `/v1/completions` stops after a few tokens unless it is given a number.
    pub needs_max_tokens: bool,
    /// A route that it serves too poorly to be used.
    pub unsupported_route: Option<&'static str>,
}

impl Quirks {
    pub fn truncates_prompts(&self) -> bool {
        self.context_route.is_some()
    }

    pub const NONE: Self = Self {
        dialect: Dialect::OPENAI,
        is_self_hosted: false,
        takes_only_functions: false,
        ignores_choice_none: false,

        forces_declared_names: false,
        lacks_stored_history: false,
        swallows_calls: false,
        parser_errors: None,
        always_parses: false,
        context_route: None,
        renames_reasoning: false,
        needs_max_tokens: false,
        unsupported_route: None,
    };
    /// What the servers that people run themselves have in common.
    pub const SELF_HOSTED: Self =
        Self { dialect: Dialect::LOCAL, is_self_hosted: true, takes_only_functions: true, ..Self::NONE };
}
