//! What a tool that the proxy runs must provide.

use crate::conversation::{Call, Search, SearchFailure, SearchOptions, Source, Tool};
use crate::turn::report::RetryReason;

pub trait ServerTool: Send {
    /// The functions that the model is shown, for as long as the tool [can run](Self::can_run).
    fn definitions(&self) -> &[Tool<'static>];

    /// The names that it answers to, which may be more than it defines.
    fn names(&self) -> Vec<&'static str>;

    /// Whether it has a round left.
    fn can_run(&self) -> bool;

    /// Why the round that follows its results is asked for.
    fn retry_reason(&self) -> RetryReason;

    /// Takes one round's calls, and returns the work that needs the network. Their results may take `room` bytes.
    fn start(&mut self, calls: &[&Call], room: usize) -> Vec<Job>;

    /// Takes a result for each of its jobs, and returns an output for each of its calls.
    fn finish(&mut self, results: &mut dyn Iterator<Item = JobResult>) -> Vec<ToolOutput>;
}

#[derive(Default)]
pub struct ToolOutput {
    pub for_model: String,
    pub is_error: bool,
    /// What the client is shown of it.
    pub for_client: Vec<Search>,
    /// The client's tools that the model is to be shown whole from now on.
    pub found_tools: Vec<String>,
}

/// Work that the driver does for a tool.
pub struct Job {
    pub task: Task,
    pub options: SearchOptions,
    /// The most characters that a page may have, whatever the model asks for.
    pub most_chars: usize,
}

#[derive(Clone, Debug)]
pub enum Task {
    Search { query: String, limit: Option<usize> },
    Fetch { url: String, char_limit: Option<usize>, offset: usize },
}

/// What a job found, or why it failed, in a word for the client and a sentence for the model.
pub type JobResult = Result<Vec<Source>, (SearchFailure, String)>;
