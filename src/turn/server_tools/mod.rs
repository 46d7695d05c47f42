//! The tools that the proxy runs itself. A new one implements [`ServerTool`], and joins in [`ServerTools::new`].

mod find_tools;
pub mod history;
mod tool;
mod web;

use std::mem::take;

use find_tools::FindTools;
use tool::ServerTool;
pub use tool::{Job, JobResult, Task};
use web::WebTools;

use super::client_request::ClientRequest;
use super::context::Context;
use super::plan::ServerToolPlan;
use super::report::RetryReason;
use super::settings::Settings;
use crate::conversation::{Call, Ids, Message, Part, PastCall, Role, Search, Tool};

/// The most calls of one round that get a result.
const MAX_CALLS: usize = 32;
/// A turn's results may fill about half of the context window, and this much whatever its size.
const RESULT_BYTES_PER_TOKEN: usize = 2;
const RESULT_BYTES: std::ops::RangeInclusive<usize> = 8 << 10..=1 << 20;

/// The tools of one turn.
pub struct ServerTools {
    tools: Vec<Box<dyn ServerTool>>,
    /// The text of the round whose calls are running, and each tool's calls.
    text: String,
    running: Vec<Vec<Call>>,
    /// The size of the results so far.
    result_bytes: usize,
}

/// What a round of calls has come to.
pub struct ToolResults {
    pub reason: RetryReason,
    /// The model's message, and a result for each of its calls.
    pub messages: Vec<Message<'static>>,
    pub for_client: Vec<Search>,
    pub found_tools: Vec<String>,
}

impl ServerTools {
    pub fn new(request: &ClientRequest, settings: &Settings) -> Self {
        let mut tools: Vec<Box<dyn ServerTool>> = Vec::new();
        if let Some(web) = settings.web.and_then(|settings| WebTools::new(settings, request)) {
            tools.push(Box::new(web));
        }
        Self { tools, text: String::new(), running: Vec::new(), result_bytes: 0 }
    }

    /// Adds the search for the client's tools, under this name, and returns its definition.
    pub fn add_tool_search(&mut self, name: &'static str, context: &Context) -> Vec<Tool<'static>> {
        let search = FindTools::new(name, context);
        let definitions = search.definitions().to_vec();
        self.tools.push(Box::new(search));
        definitions
    }

    pub fn held_bytes(&self) -> usize {
        self.result_bytes
    }

    pub fn definitions(&self) -> Vec<Tool<'static>> {
        self.tools.iter().flat_map(|tool| tool.definitions()).cloned().collect()
    }

    /// Their part in the next round, after these `messages` of earlier ones.
    pub fn plan(&self, messages: Vec<Message<'static>>) -> ServerToolPlan {
        let mut plan = ServerToolPlan { messages, ..ServerToolPlan::default() };
        for tool in &self.tools {
            plan.names.extend(tool.names().into_iter().map(|name| (name, tool.can_run())));
            if tool.can_run() {
                plan.offered.extend_from_slice(tool.definitions());
            }
        }
        plan
    }

    /// `text` is what the model wrote beside the calls.
    pub fn start(&mut self, context: &Context, text: &str, mut calls: Vec<Call>) -> Vec<Job> {
        let by_window = context
            .largest_window()
            .map_or(usize::MAX, |tokens| (tokens as usize).saturating_mul(RESULT_BYTES_PER_TOKEN));
        let room =
            by_window.clamp(*RESULT_BYTES.start(), *RESULT_BYTES.end()).saturating_sub(self.result_bytes);
        text.trim().clone_into(&mut self.text);
        calls.truncate(MAX_CALLS);
        let mut jobs = Vec::new();
        for tool in &mut self.tools {
            let names = tool.names();
            let own: Vec<_> = calls.extract_if(.., |call| names.contains(&&*call.header.name)).collect();
            if !own.is_empty() {
                jobs.extend(tool.start(&own.iter().collect::<Vec<_>>(), room));
            }
            self.running.push(own);
        }
        jobs
    }

    pub fn finish(&mut self, results: Vec<JobResult>, ids: &mut Ids) -> ToolResults {
        let mut results = results.into_iter();
        let messages = vec![Message::from_text(Role::Assistant, &take(&mut self.text))];
        let mut done = ToolResults {
            reason: RetryReason::WebResults,
            messages,
            for_client: Vec::new(),
            found_tools: Vec::new(),
        };
        for (tool, calls) in self.tools.iter_mut().zip(take(&mut self.running)) {
            if calls.is_empty() {
                continue;
            }
            done.reason = tool.retry_reason();
            for (Call { header, arguments }, output) in calls.into_iter().zip(tool.finish(&mut results)) {
                let call = PastCall {
                    id: if header.id.is_empty() { ids.short() } else { header.id }.into(),
                    name: header.name.into(),
                    arguments: arguments.into(),
                    ..PastCall::default()
                };
                self.result_bytes += output.for_model.len();
                done.messages.push(Message::result_of(&call, &output.for_model, output.is_error));
                done.messages[0].parts.push(Part::Call(call));
                done.for_client.extend(output.for_client);
                done.found_tools.extend(output.found_tools);
            }
        }
        done
    }
}
