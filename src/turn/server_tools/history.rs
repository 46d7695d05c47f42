//! The proxy's own calls and results, as they stand in a conversation.

use std::mem::take;

use super::web;
use crate::conversation::{Message, Part, PastCall, Role, SearchAction};
use crate::json::{array, object};
use crate::prompt::Escaped;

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
                SearchAction::Query(query) => (web::SEARCH, object! { "query": &**query }),
                SearchAction::Open(url) => (web::EXTRACT, object! { "urls": array([&**url]) }),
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
            let output = web::output(vec![(search.action, found)]);
            let answer = Message::result_of(&call, &output.for_model, output.is_error);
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
