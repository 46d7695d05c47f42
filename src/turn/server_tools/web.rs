//! The web tools as the model sees them: their declarations, their arguments and their results.

use std::mem::take;

use super::tool::{Job, JobResult, ServerTool, Task, ToolOutput};
use crate::conversation::{
    Call, Search, SearchAction, SearchFailure, SearchOptions, Source, Tool, ToolChoiceMode,
};
use crate::json::{Json, Object, array, object};
use crate::turn::client_request::ClientRequest;
use crate::turn::report::RetryReason;
use crate::turn::settings::WebSettings;
use crate::{prompt, wire};

pub const SEARCH: &str = "web_search";
pub const EXTRACT: &str = "web_extract";
/// Anthropic's name for it, which a client's prompt may tell the model to use.
const FETCH: &str = "web_fetch";

const TOOLS: [&str; 2] = [
    r#"{"name": "web_search",
        "description": "Search the web. Returns each result's title, URL and a snippet.",
        "parameters": {"type": "object", "required": ["query"], "properties": {
            "query": {"type": "string", "description": "What to search for"},
            "limit": {"type": "integer", "description": "How many results to return"}}}}"#,
    r#"{"name": "web_extract",
        "description": "Read the text of web pages.",
        "parameters": {"type": "object", "required": ["urls"], "properties": {
            "urls": {"type": "array", "items": {"type": "string"}, "description": "Up to five URLs"},
            "char_limit": {"type": "integer", "description": "The most characters to return of each page"},
            "offset": {"type": "integer", "description": "Where to go on reading a truncated page"}}}}"#,
];

/// These bound what one round can make the proxy fetch.
const MAX_CALLS: usize = 8;
const MAX_URLS: usize = 5;
/// No page is cut to fewer characters than this.
const LEAST_RESULT: usize = 2000;
const NO_ROOM: &str = "not run: there is no room for more results; answer now";

pub struct WebTools {
    /// Those that no tool of the client's has the name of.
    definitions: Vec<Tool<'static>>,
    names: Vec<&'static str>,
    search: SearchOptions,
    pages: SearchOptions,
    rounds_left: usize,
    /// The steps of each call that is running.
    running: Vec<Vec<Step>>,
}

/// One search or page of a call, with its result if it was refused rather than run.
struct Step {
    action: SearchAction,
    refusal: Option<JobResult>,
}

impl WebTools {
    pub fn new(settings: WebSettings, request: &ClientRequest) -> Option<Self> {
        let options = &request.declarations.options;
        if options.tool_choice.mode == ToolChoiceMode::None || options.extra_choices > 0 || options.is_legacy
        {
            return None;
        }
        let asked = options.search.clone().or_else(|| settings.is_always_offered.then(Default::default))?;
        let wants_search = asked.search.is_some() || settings.is_always_offered;
        let search = asked.search.unwrap_or_default();
        // Offline, the model is told why it gets no page, and the client gets no call that it cannot run.
        let answered =
            [(SEARCH, wants_search), (EXTRACT, true), (FETCH, search.is_offline || asked.fetch.is_some())];
        let is_free = |name: &str| request.declarations.tools.iter().all(|own| own.name() != name);
        let names: Vec<_> =
            answered.into_iter().filter(|(name, is)| *is && is_free(name)).map(|(name, _)| name).collect();
        let definitions: Vec<_> = TOOLS
            .into_iter()
            .filter_map(|tool| wire::read_tool(Json::new(tool)))
            .filter(|tool| names.contains(&&*tool.name) && (tool.name == SEARCH || !search.is_offline))
            .map(|tool| Tool { source: Json::NULL, ..tool })
            .collect();
        (!definitions.is_empty()).then(|| Self {
            definitions,
            names,
            pages: asked.fetch.unwrap_or_else(|| SearchOptions { max_uses: None, ..search.clone() }),
            search,
            rounds_left: settings.max_rounds,
            running: Vec::new(),
        })
    }
}

impl ServerTool for WebTools {
    fn definitions(&self) -> &[Tool<'static>] {
        &self.definitions
    }

    fn names(&self) -> Vec<&'static str> {
        self.names.clone()
    }

    fn can_run(&self) -> bool {
        self.rounds_left > 0
    }

    fn retry_reason(&self) -> RetryReason {
        RetryReason::WebResults
    }

    fn start(&mut self, calls: &[&Call], room: usize) -> Vec<Job> {
        let has_round = self.can_run();
        self.rounds_left = self.rounds_left.saturating_sub(1);
        let mut jobs = Vec::new();
        for (position, call) in calls.iter().enumerate() {
            let mut steps = Vec::new();
            for (place, task) in read_tasks(call).into_iter().enumerate() {
                let (action, options) = match &task {
                    Task::Search { query, .. } => (SearchAction::Query(query.clone()), &mut self.search),
                    Task::Fetch { url, .. } => (SearchAction::Open(url.clone()), &mut self.pages),
                };
                let is_full = room < LEAST_RESULT * (jobs.len() + 1);
                let refusal =
                    refusal(&action, has_round && position < MAX_CALLS && place < MAX_URLS, options)
                        .or(is_full.then_some((SearchFailure::TooManyUses, NO_ROOM)));
                if refusal.is_none() {
                    options.max_uses = options.max_uses.map(|uses| uses - 1);
                    jobs.push(Job { task, options: options.clone(), most_chars: room });
                }
                steps.push(Step {
                    action,
                    refusal: refusal.map(|(failure, why)| Err((failure, why.to_owned()))),
                });
            }
            self.running.push(steps);
        }
        let most_chars = room / jobs.len().max(1);
        jobs.into_iter().map(|job| Job { most_chars, ..job }).collect()
    }

    fn finish(&mut self, results: &mut dyn Iterator<Item = JobResult>) -> Vec<ToolOutput> {
        let mut outputs = Vec::new();
        for steps in take(&mut self.running) {
            let with_result =
                |step: Step| (step.action, step.refusal.or_else(|| results.next()).unwrap_or(Ok(Vec::new())));
            outputs.push(output(steps.into_iter().map(with_result).collect()));
        }
        if !self.can_run()
            && let Some(last) = outputs.last_mut()
        {
            last.for_model.extend(["\n", prompt::ANSWER_NOW]);
        }
        outputs
    }
}

fn refusal(
    action: &SearchAction,
    has_room: bool,
    options: &SearchOptions,
) -> Option<(SearchFailure, &'static str)> {
    match action {
        _ if !has_room => {
            Some((SearchFailure::TooManyRequests, "not run: a reply may make eight calls, of five URLs each"))
        }
        SearchAction::Open(_) if options.is_offline => Some((
            SearchFailure::Unavailable,
            "this client allows no live pages to be read; use the search results",
        )),
        SearchAction::Query(query) if query.is_empty() => {
            Some((SearchFailure::BadInput, "`query` must be some text"))
        }
        SearchAction::Open(url) if url.is_empty() => {
            Some((SearchFailure::BadInput, "`urls` must be a list of URLs"))
        }
        _ if options.max_uses == Some(0) => {
            Some((SearchFailure::TooManyUses, "this tool may be used no more; answer now"))
        }
        _ => None,
    }
}

fn read_tasks(call: &Call) -> Vec<Task> {
    let keys = ["query", "limit", "urls", "url", "char_limit", "offset"];
    let [query, limit, urls, url, char_limit, offset] = Json::new(&call.arguments).pick(keys);
    let size = |value: Json| value.text_or_raw().parse().ok();
    if call.header.name == SEARCH {
        return vec![Task::Search { query: query.text().trim().into(), limit: size(limit) }];
    }
    let urls = urls.or(url);
    let listed: Vec<_> =
        if urls.items().next().is_some() { urls.items().take(4 * MAX_URLS).collect() } else { vec![urls] };
    let read = |item: Json| Task::Fetch {
        url: item.get("url").or(item.get("href")).or(item).text().trim().into(),
        char_limit: size(char_limit),
        offset: size(offset).unwrap_or(0),
    };
    listed.into_iter().map(read).collect()
}

/// The result of one call.
pub fn output(steps: Vec<(SearchAction, JobResult)>) -> ToolOutput {
    let entry = |source: &Source, key| {
        object! { "title": &*source.title, "url": &*source.url }.with(key, &*source.text)
    };
    let page = |(action, found): &(SearchAction, JobResult)| -> Object {
        let (SearchAction::Open(url) | SearchAction::Query(url)) = action;
        match found {
            Ok(pages) => entry(&pages.first().cloned().unwrap_or_default(), "content"),
            Err((_, why)) => object! { "url": &**url, "error": &**why },
        }
    };
    let body = match &steps[..] {
        [(SearchAction::Query(_), Err((_, why)))] => object! { "error": &**why },
        [(SearchAction::Query(_), Ok(hits))] => {
            object! { "results": array(hits.iter().map(|hit| entry(hit, "description"))) }
        }
        pages => object! { "results": array(pages.iter().map(page)) },
    };
    let is_error = steps.iter().all(|(_, found)| found.is_err());
    let for_model = body.to_string();
    let search =
        |(action, found): (_, JobResult)| Search { action, outcome: found.map_err(|(failure, _)| failure) };
    ToolOutput {
        for_model,
        is_error,
        for_client: steps.into_iter().map(search).collect(),
        ..ToolOutput::default()
    }
}
