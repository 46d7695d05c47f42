//! Which tools the model is shown whole, where they do not all fit. The others are shortened, never hidden.
//!
//! The choice depends only on the request and the budget, so it is the same on every replica. With stubs it reads only
//! the start of the conversation and the calls in it, so the backend's prefix cache holds from turn to turn.

mod catalogue;
mod rank;

use std::collections::HashSet;

pub use catalogue::summary;
use indexmap::IndexMap;
pub use rank::rank;

use crate::conversation::{Message, Request, Role, Tool, ToolChoiceMode};
use crate::text::truncate;

/// Fewer than tokenizers give JSON, so that a budget is not passed.
const BYTES_PER_TOKEN: usize = 3;
/// What a template writes around a tool, and what the proxy's own prompt writes around a stub.
const NATIVE_FRAME: usize = 110;
const LINE_FRAME: usize = 32;
/// This many tools' worth goes to whole schemas, even if the agent's own have used up the budget.
const MIN_WHOLE: usize = 8;
/// The servers of this many best matches get half of that room.
const BEST_MATCHES: usize = 3;
/// Behind a search, this many of the latest messages may add their best matches.
const LATEST_MESSAGES: usize = 8;
const MAX_QUERY: usize = 8 << 10;
/// The first that the client has not taken is the name of the proxy's search.
const SEARCH_NAMES: [&str; 3] = ["find_tools", "find_more_tools", "proxy_find_tools"];

#[derive(Clone)]
pub struct ToolSelection {
    /// The tokens that it was made for.
    pub budget: usize,
    pub rest: Rest,
    /// What the rest takes.
    rest_tokens: usize,
    /// By function name.
    whole: HashSet<String>,
}

/// What the model is told of the tools that are not whole.
#[derive(Clone)]
pub enum Rest {
    /// Each is declared, with a sentence and no parameters.
    Stubs,
    /// They are found through the function of this name, whose description has this list of them or their servers.
    Search { name: &'static str, listing: String },
    /// `tool_choice` rules them out.
    Forbidden,
}

impl ToolSelection {
    pub fn new(request: &Request, budget: usize, in_prompt: bool) -> Self {
        let (tools, choice) = (&request.summary.tools, &request.summary.tool_choice);
        let costs: Vec<_> = tools.iter().map(cost).collect();
        let servers = catalogue::servers(tools);
        let mut is_whole = vec![false; tools.len()];
        let mut room = budget;
        for position in catalogue::own_tools(tools, &servers, &costs, budget) {
            is_whole[position] = true;
            room = room.saturating_sub(costs[position]);
        }

        let usual = median(&costs);
        let least = (MIN_WHOLE * usual).min(budget.max(2 * usual));
        let others = || (0..tools.len()).filter(|position| !is_whole[*position]);
        let frame = if in_prompt { LINE_FRAME } else { NATIVE_FRAME };
        let stub_cost =
            |tool: &Tool| (tool.function_name().len() + summary(tool).len() + frame) / BYTES_PER_TOKEN;
        let stubs: usize = others().map(|position| stub_cost(&tools[position])).sum();
        let is_limited = choice.only.is_some() || choice.mode == ToolChoiceMode::None;
        let (rest, spent) = match search_name(tools) {
            Some(name) if stubs + least > room && !is_limited => {
                let listing = listing(tools, &servers, others(), room.saturating_sub(least));
                let spent = listing.len() / BYTES_PER_TOKEN;
                (Rest::Search { name, listing }, spent)
            }
            _ if stubs + least > room && is_limited => (Rest::Forbidden, room),
            _ => (Rest::Stubs, stubs),
        };

        let first_answer = request.messages.iter().position(|message| message.role == Role::Assistant);
        let (opening, later) = request.messages.split_at(first_answer.unwrap_or(request.messages.len()));
        let ranked = rank(tools, &query(opening));
        let best_servers: Vec<_> =
            ranked.iter().take(BEST_MATCHES).filter_map(|best| servers[*best].as_ref()).collect();
        let is_sibling = |position: &usize| {
            servers[*position].as_ref().is_some_and(|server| best_servers.contains(&server))
        };
        let siblings: Vec<_> = ranked.iter().copied().chain(0..tools.len()).filter(is_sibling).collect();
        let room = room.saturating_sub(spent).max(least);
        let mut left = fill(&mut is_whole, &costs, &ranked, room / 2);
        left = fill(&mut is_whole, &costs, &siblings, left + room / 2);
        fill(&mut is_whole, &costs, &ranked, left);
        if let Rest::Search { .. } = rest {
            add_missing_matches(&mut is_whole, tools, &costs, later, least);
        }

        let chosen = tools.iter().zip(is_whole).filter(|(_, is_whole)| *is_whole);
        let mut whole: HashSet<_> = chosen.map(|(tool, _)| tool.function_name().into_owned()).collect();
        whole.extend(choice.only.iter().flatten().cloned());
        whole.extend(
            request.messages.iter().flat_map(Message::calls).map(|call| call.function_name().into_owned()),
        );
        Self { budget, rest_tokens: if matches!(rest, Rest::Forbidden) { 0 } else { spent }, rest, whole }
    }

    pub fn is_whole(&self, name: &str) -> bool {
        self.whole.contains(name)
    }

    /// The same with these tools whole too, as the client's next request will have them once they are called.
    pub fn with_whole(&self, names: impl IntoIterator<Item = String>) -> Self {
        let mut selection = self.clone();
        selection.whole.extend(names);
        selection
    }

    /// About how many tokens fewer these tools take, once they are shortened.
    pub fn saving(&self, tools: &[Tool]) -> usize {
        let rest = tools.iter().filter(|tool| !self.is_whole(&tool.function_name()));
        rest.map(|tool| tool.estimated_tokens()).sum::<usize>().saturating_sub(self.rest_tokens)
    }

    pub fn search_name(&self) -> Option<&'static str> {
        if let Rest::Search { name, .. } = self.rest { Some(name) } else { None }
    }
}

/// The tokens that a whole tool takes of a budget.
pub fn cost(tool: &Tool) -> usize {
    (tool.fields.raw().len() + LINE_FRAME) / BYTES_PER_TOKEN
}

/// The tokens that the leading system text takes, in steps so large that a date in it changes no budget.
pub fn system_cost(messages: &[Message]) -> usize {
    let leading = messages.iter().take_while(|message| message.role == Role::System);
    (leading.map(|message| message.text().len()).sum::<usize>() / BYTES_PER_TOKEN).next_multiple_of(512)
}

fn median(costs: &[usize]) -> usize {
    let mut sorted = costs.to_vec();
    sorted.sort_unstable();
    sorted.get(sorted.len() / 2).copied().unwrap_or(0)
}

/// Makes whole those of the `wanted` that fit in `room`, and returns what is left of it.
fn fill(is_whole: &mut [bool], costs: &[usize], wanted: &[usize], mut room: usize) -> usize {
    for &position in wanted {
        if !is_whole[position] && costs[position] <= room {
            is_whole[position] = true;
            room -= costs[position];
        }
    }
    room
}

/// A small model calls a wrong tool sooner than it searches, so a message whose best match is missing brings its own.
fn add_missing_matches(
    is_whole: &mut [bool],
    tools: &[Tool],
    costs: &[usize],
    later: &[Message],
    mut room: usize,
) {
    let queries = later.chunks(1).rev().map(query).filter(|query| !query.trim().is_empty());
    for query in queries.take(LATEST_MESSAGES) {
        let mut best = rank(tools, &query);
        best.truncate(BEST_MATCHES);
        if best.first().is_some_and(|first| !is_whole[*first]) {
            room = fill(is_whole, costs, &best, room);
        }
    }
}

fn search_name(tools: &[Tool]) -> Option<&'static str> {
    SEARCH_NAMES.into_iter().find(|name| tools.iter().all(|tool| tool.function_name() != *name))
}

/// The tools' names, each server's prefix once. If that passes `room`, only the servers, as far as they fit.
fn listing(
    tools: &[Tool],
    servers: &[Option<String>],
    positions: impl Iterator<Item = usize>,
    room: usize,
) -> String {
    let mut groups = IndexMap::<&str, Vec<String>>::new();
    for position in positions {
        let (name, server) =
            (tools[position].function_name(), servers[position].as_deref().unwrap_or_default());
        groups.entry(server).or_default().push(name.strip_prefix(server).unwrap_or(&name).to_owned());
    }
    let with_names = |(server, names): (&&str, &Vec<String>)| match *server {
        "" => names.join(", "),
        _ => format!("{server}*: {}", names.join(", ")),
    };
    let names = groups.iter().map(with_names).collect::<Vec<_>>().join("\n");
    let bytes = room.max(256) * BYTES_PER_TOKEN;
    if names.len() <= bytes {
        return names;
    }
    let counts: Vec<_> =
        groups.iter().map(|(server, names)| format!("{server}* ({})", names.len())).collect();
    truncate(&counts.join(", "), bytes).to_owned()
}

/// What the user said in these messages, less the agent's own reminders.
fn query(messages: &[Message]) -> String {
    let mut query = String::new();
    for message in messages.iter().filter(|message| message.role == Role::User) {
        for (position, piece) in message.text().split("<system-reminder>").enumerate() {
            let after_reminder = piece.split_once("</system-reminder>").map_or("", |(_, after)| after);
            query.extend([if position == 0 { piece } else { after_reminder }, "\n"]);
        }
    }
    // An agent's own notes come first, and the user's words last.
    query.split_off(query.ceil_char_boundary(query.len().saturating_sub(MAX_QUERY)))
}

#[cfg(test)]
mod tests;
