//! `find_tools`: the search by which a model reaches the tools that did not fit, even as stubs.

use std::mem::take;

use super::tool::{Job, JobResult, ServerTool, ToolOutput};
use crate::conversation::{Call, Tool};
use crate::json::{Document, Json};
use crate::prompt;
use crate::turn::context::Context;
use crate::turn::report::RetryReason;
use crate::turn::tool_selection::rank;
use crate::wire::ClientWire;

/// Its description, which lists what can be found, is written with each request.
const FIELDS: &str = r#"{"parameters": {"type": "object", "required": ["query"], "properties": {
    "query": {"type": "string", "description": "The function's name, or a few words for what it must do"}}}}"#;
const MAX_FOUND: usize = 5;
const MAX_CALLS: usize = 4;
const MAX_ROUNDS: usize = 3;

pub struct FindTools {
    name: &'static str,
    definition: Tool<'static>,
    /// The client's request, whose tools are searched.
    wire: &'static dyn ClientWire,
    body: Document,
    rounds_left: usize,
    queries: Vec<String>,
}

impl FindTools {
    pub fn new(name: &'static str, context: &Context) -> Self {
        Self {
            name,
            definition: Tool { name: name.into(), fields: Json::new(FIELDS), ..Tool::default() },
            wire: context.wire,
            body: context.body.clone(),
            rounds_left: MAX_ROUNDS,
            queries: Vec::new(),
        }
    }
}

impl ServerTool for FindTools {
    fn definitions(&self) -> &[Tool<'static>] {
        std::slice::from_ref(&self.definition)
    }

    fn names(&self) -> Vec<&'static str> {
        vec![self.name]
    }

    fn can_run(&self) -> bool {
        self.rounds_left > 0
    }

    fn retry_reason(&self) -> RetryReason {
        RetryReason::ToolsFound
    }

    fn start(&mut self, calls: &[&Call], _: usize) -> Vec<Job> {
        self.rounds_left = self.rounds_left.saturating_sub(1);
        // A small model may put its words under any key.
        let query = |call: &&Call| {
            let values: Vec<_> =
                Json::new(&call.arguments).members().map(|(_, value)| value.text_or_raw()).collect();
            values.join(" ")
        };
        self.queries = calls.iter().map(query).collect();
        Vec::new()
    }

    fn finish(&mut self, _: &mut dyn Iterator<Item = JobResult>) -> Vec<ToolOutput> {
        let fields = self.body.object();
        let tools = self.wire.summary(&fields).tools;
        let output = |(position, query): (usize, String)| {
            let found = if position < MAX_CALLS { search(&tools, &query) } else { Vec::new() };
            ToolOutput { for_model: prompt::tools_found(&found), found_tools: found, ..ToolOutput::default() }
        };
        take(&mut self.queries).into_iter().enumerate().map(output).collect()
    }
}

/// The tools that the query names, and then those that match it best.
fn search(tools: &[Tool], query: &str) -> Vec<String> {
    let words: Vec<_> = query.split(|c: char| c.is_whitespace() || ",:\"'".contains(c)).take(64).collect();
    let is_named = |position: &usize| words.contains(&&*tools[*position].function_name());
    let mut found = Vec::new();
    for position in (0..tools.len()).filter(is_named).chain(rank(tools, query)) {
        let name = tools[position].function_name().into_owned();
        if found.len() < MAX_FOUND && !found.contains(&name) {
            found.push(name);
        }
    }
    found
}
