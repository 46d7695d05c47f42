//! Text in; text and tool calls out.
//!
//! An [`Extractor`] reads one reply, in deltas of any size, and recognises every supported model
//! family's calls from the text alone. Where the deltas are cut never changes the result.
//!
//! ```
//! use toolcall_proxy::extract::{Ending, Extractor, Tool};
//!
//! let schema = r#"{"type": "object", "properties": {"city": {"type": "string"}}}"#;
//! let mut extractor = Extractor::new([Tool::new("get_weather", schema)]);
//!
//! // Prose is returned at once. Only what may be a call is held.
//! assert_eq!(extractor.push("One moment. <tool"), "One moment. ");
//! assert_eq!(extractor.push(r#"_call>{"name": "get_weather", "#), "");
//! assert_eq!(extractor.push(r#""arguments": {"city": "Oslo"}}</tool_call>"#), "");
//!
//! let extraction = extractor.finish(Ending::Stop);
//! assert_eq!(extraction.text, "");
//! assert_eq!(extraction.calls[0].name, "get_weather");
//! assert_eq!(extraction.calls[0].arguments, r#"{"city":"Oslo"}"#);
//! ```

// Each of these uses only those that are named before it: syntax, tools, read, arguments, outcome, rules, quoting,
// scanner, settle.
mod arguments;
mod outcome;
mod quoting;
mod read;
mod rules;
mod scanner;
mod settle;
mod syntax;
mod tools;

use std::sync::{Arc, OnceLock};

pub(crate) use arguments::{check_native, starts_wrongly};
pub(crate) use outcome::Attempt;
pub use outcome::{Call, Extraction, Rejection};
pub(crate) use rules::{Demand, Rules};
pub use rules::{Options, Split, UnknownNames, Untagged};
use scanner::Scanner;
use scanner::split::Released;
use scanner::stream::Stream;
pub(crate) use settle::Surroundings;
pub(crate) use settle::copies::{Conversation, Copies, Sources};
pub(crate) use syntax::reason::Repairs;
pub use syntax::reason::{Ending, Reason, Repair};
use syntax::{channels, dialects, formats};
pub use tools::Tool;
pub(crate) use tools::{Tools, Validator, Validity, Violation, quoted};

/// Finds the tool calls in one reply.
pub struct Extractor {
    rules: Arc<Rules>,
    reply: Stream,
    reasoning: Option<Box<Stream>>,
    released: Released,
    /// The tool that the held text calls. It is asked for at every token, so it is kept once it shows.
    held_tool: OnceLock<String>,
}

impl Extractor {
    /// Starts a reply. With no tools, only calls in a format's own markers are found.
    pub fn new(tools: impl IntoIterator<Item = Tool>) -> Self {
        Self::with_options(tools, Options::default())
    }

    /// Starts a reply, with other than the default options.
    pub fn with_options(tools: impl IntoIterator<Item = Tool>, options: Options) -> Self {
        let tools = Tools::new(tools);
        Self::with_rules(Arc::new(Rules { tools, options, ..Rules::default() }))
    }

    pub(crate) fn with_rules(rules: Arc<Rules>) -> Self {
        let reply = Stream::new(Scanner::for_reply(rules.options.split));
        Self { rules, reply, reasoning: None, released: Released::default(), held_tool: OnceLock::new() }
    }

    /// Takes the next piece of the reply, and returns the text that can be shown now.
    pub fn push(&mut self, delta: &str) -> &str {
        self.released.clear();
        let held_from = self.reply.held_from();
        self.reply.push(delta, &self.rules, &mut self.released);
        if self.reply.held_from() != held_from {
            self.held_tool.take();
        }
        &self.released.text
    }

    /// The reasoning that the latest [`push`](Self::push) took out of the text, under [`Options::split`].
    ///
    /// ```
    /// use toolcall_proxy::extract::{Extractor, Options, Split};
    ///
    /// let mut options = Options::default();
    /// options.split = Split::All;
    /// let mut extractor = Extractor::with_options([], options);
    /// assert_eq!(extractor.push("<think>A greeting.</think>\n\nHello!"), "Hello!");
    /// assert_eq!(extractor.reasoning(), "A greeting.");
    /// ```
    pub fn reasoning(&self) -> &str {
        &self.released.reasoning
    }

    /// As [`push`](Self::push), and then [`reasoning`](Self::reasoning).
    pub(crate) fn push_and_split(&mut self, delta: &str) -> (&str, &str) {
        self.push(delta);
        (&self.released.text, &self.released.reasoning)
    }

    /// Takes reasoning that arrives apart from the reply. Show it as it is: none of it is held.
    ///
    /// Calls in it are drafts, and are made only if they end it and the reply has nothing else.
    pub fn push_reasoning(&mut self, delta: &str) {
        if !delta.is_empty() {
            self.reply.scanner.saw_reasoning_field();
            let reasoning =
                self.reasoning.get_or_insert_with(|| Box::new(Stream::new(Scanner::for_reasoning_field())));
            reasoning.push(delta, &self.rules, &mut self.released);
            self.released.clear();
        }
    }

    /// Ends the reply, and returns its calls and the text that was still held.
    pub fn finish(self, ending: Ending) -> Extraction {
        self.finish_with_results(ending, &[])
    }

    /// As [`finish`](Self::finish), but a call copied from one of these tool results stays text.
    pub fn finish_with_results(self, ending: Ending, results: &[&str]) -> Extraction {
        self.settle(&Surroundings { ending, has_native_calls: false, released: "", conversation: &results })
    }

    pub(crate) fn settle(self, around: &Surroundings) -> Extraction {
        let finish = |stream: Stream| stream.finish(around.ending, &self.rules);
        let drafts = self.reasoning.map(|reasoning| finish(*reasoning).findings.drafts);
        settle::settle(finish(self.reply), drafts.unwrap_or_default(), &self.rules, around)
    }

    pub(crate) fn is_holding(&self) -> bool {
        self.reply.is_holding()
    }

    /// The declared tool that the held text seems to call, and that text's size.
    pub(crate) fn held_call(&self) -> (Option<&str>, usize) {
        let held = self.reply.held_text();
        if self.held_tool.get().is_none()
            && let Some(tool) = self.rules.tools.named_so_far(held)
        {
            self.held_tool.get_or_init(|| tool.name().into());
        }
        (self.held_tool.get().map(String::as_str), held.len())
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.reply.held_bytes() + self.reasoning.as_ref().map_or(0, |reasoning| reasoning.held_bytes())
    }

    pub(crate) fn is_reasoning(&self) -> bool {
        self.reply.scanner.in_inline_reasoning()
    }

    /// Part of the reply was lost, so what is held can be no call. Returns that text.
    pub(crate) fn give_up(&mut self) -> String {
        self.released.clear();
        self.reply.give_up(Reason::BrokenStream, &mut self.released);
        [&*self.released.reasoning, &self.released.text].concat()
    }
}

/// One spelling of every marker that the extractor knows, for the fuzzer's dictionary.
#[doc(hidden)]
pub fn markers() -> Vec<String> {
    let calls = formats::FORMATS.iter().flat_map(|format| [format.opener.marker(), format.closer]);
    let reasoning = channels::spellings();
    let tags = dialects::DIALECTS.iter().flat_map(|dialect| dialect.markers());
    let others = [formats::TURN_ENDS, formats::RESULT_OPENERS, &read::literal::GEMMA_QUOTES].concat();
    let all = calls.chain(reasoning).chain(tags).chain(others).filter(|marker| !marker.is_empty());
    let spellings = |marker: &str| {
        ["", "acme:", "acme_", "|ACME|"].map(|prefix| marker.replace('~', prefix).replace('*', ""))
    };
    all.flat_map(spellings).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

impl std::fmt::Debug for Extractor {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Extractor").field("options", &self.rules.options).finish_non_exhaustive()
    }
}
