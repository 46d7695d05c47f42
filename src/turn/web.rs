//! The web tools as the model sees them: their declarations, their arguments and their results.

use std::mem::take;

use super::policy::WebSettings;
use crate::conversation::{
    Call, Ids, Message, Part, PastCall, RequestSummary, Role, Search, SearchAction, SearchFailure,
    SearchOptions, Source, Tool, ToolChoiceMode, ToolResult,
};
use crate::json::{Json, Object, array, object};
use crate::prompt::{self, Escaped};
use crate::wire;

const SEARCH: &str = "web_search";
const EXTRACT: &str = "web_extract";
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

#[derive(Clone, Debug)]
pub enum Task {
    Search { query: String, limit: Option<usize> },
    Read { url: String, char_limit: Option<usize>, offset: usize },
}

/// What a task found, or why it failed, in a word for the client and a sentence for the model.
pub type Found = Result<Vec<Source>, (SearchFailure, String)>;

pub struct Web {
    /// The web tools that no tool of the client's has the name of.
    pub tools: Vec<Tool<'static>>,
    search: SearchOptions,
    pages: SearchOptions,
    /// The names that are answered without being offered.
    unlisted: Vec<&'static str>,
    rounds_left: usize,
    /// The text of the round whose calls are running, and those calls.
    said: String,
    running: Vec<(Call, Vec<Step>)>,
}

/// One search or page of a call, with its result if it was refused rather than run.
struct Step {
    action: SearchAction,
    refusal: Option<Found>,
}

impl Web {
    pub fn new(policy: WebSettings, summary: &RequestSummary) -> Option<Self> {
        let is_possible = summary.tool_choice.mode != ToolChoiceMode::None
            && summary.extra_choices == 0
            && !summary.is_legacy;
        let asked = summary
            .search
            .clone()
            .or_else(|| policy.is_always_offered.then(Default::default))
            .filter(|_| is_possible)?;
        let is_free = |name: &str| summary.tools.iter().all(|own| own.function_name() != name);
        let wants_search = asked.search.is_some() || policy.is_always_offered;
        let search = asked.search.unwrap_or_default();
        let is_wanted = |name: &str| if name == SEARCH { wants_search } else { !search.is_offline };
        let tools = TOOLS
            .into_iter()
            .filter_map(|tool| wire::read_tool(Json::new(tool)))
            .map(|tool| Tool { source: Json::NULL, ..tool });
        let tools: Vec<_> = tools.filter(|tool| is_free(&tool.name) && is_wanted(&tool.name)).collect();
        let mut unlisted = match (search.is_offline, &asked.fetch) {
            // The model is told why it gets no page, and the client gets no call that it cannot run.
            (true, _) => vec![EXTRACT, FETCH],
            (false, Some(_)) => vec![FETCH],
            (false, None) => Vec::new(),
        };
        unlisted.retain(|name| is_free(name));
        (!tools.is_empty()).then(|| Self {
            tools,
            unlisted,
            pages: asked.fetch.unwrap_or_else(|| SearchOptions { max_uses: None, ..search.clone() }),
            search,
            rounds_left: policy.max_rounds,
            said: String::new(),
            running: Vec::new(),
        })
    }

    /// The tools for the next round: none once the rounds are used up.
    pub fn offered(&self) -> &[Tool<'static>] {
        if self.rounds_left > 0 { &self.tools } else { &[] }
    }

    pub fn serves(&self, call: &Call) -> bool {
        self.tools.iter().any(|tool| tool.name == call.header.name)
            || self.unlisted.contains(&&*call.header.name)
    }

    pub fn start(&mut self, said: &str, calls: impl Iterator<Item = Call>) -> Vec<(Task, SearchOptions)> {
        self.rounds_left = self.rounds_left.saturating_sub(1);
        said.trim().clone_into(&mut self.said);
        let mut tasks = Vec::new();
        for (position, call) in calls.take(4 * MAX_CALLS).enumerate() {
            let mut steps = Vec::new();
            for (place, task) in read_tasks(&call).into_iter().enumerate() {
                let (action, terms) = match &task {
                    Task::Search { query, .. } => (SearchAction::Query(query.clone()), &mut self.search),
                    Task::Read { url, .. } => (SearchAction::Open(url.clone()), &mut self.pages),
                };
                let refusal = refusal(&action, position < MAX_CALLS && place < MAX_URLS, terms);
                if refusal.is_none() {
                    terms.max_uses = terms.max_uses.map(|uses| uses - 1);
                    tasks.push((task, terms.clone()));
                }
                steps.push(Step {
                    action,
                    refusal: refusal.map(|(failure, why)| Err((failure, why.to_owned()))),
                });
            }
            self.running.push((call, steps));
        }
        tasks
    }

    /// Adds the round and its results to `history`, and returns them as the client is to see them.
    pub fn finish(
        &mut self,
        results: Vec<Found>,
        history: &mut Vec<Message<'static>>,
        ids: &mut Ids,
    ) -> Vec<Search> {
        let (mut results, mut searches) = (results.into_iter(), Vec::new());
        let (mut asked, mut answers) =
            (Message::from_text(Role::Assistant, &take(&mut self.said)), Vec::new());
        for (call, steps) in take(&mut self.running) {
            let with_result =
                |step: Step| (step.action, step.refusal.or_else(|| results.next()).unwrap_or(Ok(Vec::new())));
            let steps: Vec<_> = steps.into_iter().map(with_result).collect();
            let call = PastCall {
                id: if call.header.id.is_empty() { ids.short() } else { call.header.id }.into(),
                name: call.header.name.into(),
                arguments: call.arguments.into(),
                ..PastCall::default()
            };
            answers.push(answer(&call, &steps));
            asked.parts.push(Part::Call(call));
            searches.extend(
                steps
                    .into_iter()
                    .map(|(action, found)| Search { action, outcome: found.map_err(|(failure, _)| failure) }),
            );
        }
        history.push(asked);
        history.append(&mut answers);
        if self.rounds_left == 0
            && let Some(Part::Result(last)) = history.last_mut().and_then(|message| message.parts.last_mut())
        {
            last.content.push(Part::from_text(prompt::ANSWER_NOW));
        }
        searches
    }
}

fn refusal(
    action: &SearchAction,
    has_room: bool,
    terms: &SearchOptions,
) -> Option<(SearchFailure, &'static str)> {
    match action {
        _ if !has_room => {
            Some((SearchFailure::TooManyRequests, "not run: a reply may make eight calls, of five URLs each"))
        }
        SearchAction::Open(_) if terms.is_offline => Some((
            SearchFailure::Unavailable,
            "this client allows no live pages to be read; use the search results",
        )),
        SearchAction::Query(query) if query.is_empty() => {
            Some((SearchFailure::BadInput, "`query` must be some text"))
        }
        SearchAction::Open(url) if url.is_empty() => {
            Some((SearchFailure::BadInput, "`urls` must be a list of URLs"))
        }
        _ if terms.max_uses == Some(0) => {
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
    let read = |item: Json| Task::Read {
        url: item.get("url").or(item.get("href")).or(item).text().trim().into(),
        char_limit: size(char_limit),
        offset: size(offset).unwrap_or(0),
    };
    listed.into_iter().map(read).collect()
}

fn answer(call: &PastCall<'static>, steps: &[(SearchAction, Found)]) -> Message<'static> {
    let entry = |source: &Source, key| {
        object! { "title": &*source.title, "url": &*source.url }.with(key, &*source.text)
    };
    let page = |(action, found): &(SearchAction, Found)| -> Object {
        let (SearchAction::Open(url) | SearchAction::Query(url)) = action;
        match found {
            Ok(pages) => entry(&pages.first().cloned().unwrap_or_default(), "content"),
            Err((_, why)) => object! { "url": &**url, "error": &**why },
        }
    };
    let body = match steps {
        [(SearchAction::Query(_), Err((_, why)))] => object! { "error": &**why },
        [(SearchAction::Query(_), Ok(hits))] => {
            object! { "results": array(hits.iter().map(|hit| entry(hit, "description"))) }
        }
        pages => object! { "results": array(pages.iter().map(page)) },
    };
    let is_error = steps.iter().all(|(_, found)| found.is_err());
    let content = vec![Part::from_text(&body.to_string())];
    let result = ToolResult { id: call.id.clone(), name: call.name.clone(), content, is_error };
    Message::new(Role::Tool, vec![Part::Result(result)])
}

/// Turns the searches that a client sends back into the calls and results that a backend knows.
pub fn unfold(history: Vec<Message>) -> Vec<Message> {
    let mut unfolded = Vec::new();
    for message in history {
        if !message.parts.iter().any(|part| matches!(part, Part::Search(_))) {
            unfolded.push(message);
            continue;
        }
        let mut parts = Vec::new();
        for part in message.parts {
            let Part::Search(search) = part else {
                parts.push(part);
                continue;
            };
            let (name, arguments) = match &search.action {
                SearchAction::Query(query) => (SEARCH, object! { "query": &**query }),
                SearchAction::Open(url) => (EXTRACT, object! { "urls": array([&**url]) }),
            };
            // The same history must give the same ids.
            let id = format!("web{:06}", unfolded.len()).into();
            let call = PastCall {
                id,
                name: name.into(),
                arguments: arguments.to_string().into(),
                ..PastCall::default()
            };
            let found = search.outcome.map_err(|failure| (failure, "it failed".to_owned()));
            let answer = answer(&call, &[(search.action, found)]);
            parts.push(Part::Call(call));
            unfolded.extend([Message::new(Role::Assistant, take(&mut parts)), answer]);
        }
        unfolded.extend((!parts.is_empty()).then(|| Message::new(message.role, parts)));
    }
    unfolded
}

/// Escapes the results that the proxy added, which a backend's template will write as they are.
pub fn escape_results(history: &mut [Message]) -> Escaped {
    let is_ours = |message: &Message| message.source.is_null() && message.role == Role::Tool;
    let mut escaped = Escaped::default();
    for part in history.iter_mut().filter(|message| is_ours(message)).flat_map(|message| &mut message.parts) {
        if let Part::Result(result) = part {
            result.content = vec![Part::from_text(&escaped.escape(&result.text()))];
        }
    }
    if !escaped.is_empty() {
        for message in history.iter_mut().filter(|message| !is_ours(message)) {
            escaped.keep_carets(message);
        }
    }
    escaped
}
