//! Every sentence that the proxy says to a model.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::escape::Escaped;
use crate::extract::Reason;

/// The layout is the one that Hermes and Qwen models were trained on.
const PROMPT: &str = "\
# Tools

You can call functions to help with the user's request. Their signatures are between the <tools></tools> tags:
<tools>
{tools}
</tools>

To call a function, write a JSON object with its name and arguments between <tool_call></tool_call> tags, \
one pair of tags for each call:
<tool_call>
{\"name\": <function name>, \"arguments\": <arguments as a JSON object>}
</tool_call>

If you need no function, answer in plain text.";

pub const CALL_NOW: &str = "A function call is required here. Reply with only a JSON object that has the \
    function's name under \"name\" and its arguments under \"arguments\".";

// A correction never orders the model to call, since what we took for an attempt may have been a quotation.
pub const PARSER_FAILED: &str = "Your reply could not be read, so no function was run. If you meant to call one, \
    write only that call, complete, in exactly the format that you were shown. If not, answer in plain text.";
pub const IN_OPEN_QUOTATION: &str = "Your reply ends with a function call inside a code block or a string that is \
    never closed, so it was not run. If you meant it to be run, write only that call, outside any quotation. If it \
    was an example, say so.";
pub const EMPTY_REPLY: &str = "Your reply had no answer in it, and no function was run. If you meant to call one, \
    write that call, complete, in exactly the format that you were shown. If not, give your answer now.";
pub const ANSWER_NOW: &str = "No more searching is possible. Answer now, from the results that you have.";

/// The words that can be set for a model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wording {
    /// The tool prompt, with `{tools}` where the signatures go.
    pub prompt: Option<Arc<str>>,
    /// A line to follow results, with `{question}` for the user's last words.
    pub after_results: Option<Arc<str>>,
}

impl Wording {
    pub(super) fn tools(&self, signatures: &[String], must_call: bool, wants_one_call: bool) -> String {
        let prompt = self.prompt.as_deref().unwrap_or(PROMPT).replace("{tools}", &signatures.join("\n"));
        let one = if wants_one_call { "\nMake at most one call in a reply." } else { "" };
        let must = if must_call { "\nThis reply must call a function." } else { "" };
        [&prompt, one, must].concat()
    }

    pub(super) fn after_results(&self, question: &str, escaped: &mut Escaped) -> Option<String> {
        let line = self.after_results.as_deref().filter(|line| !line.is_empty())?;
        // The question is repeated after every result, so a pasted document is cut to its end.
        let start = question.ceil_char_boundary(question.len().saturating_sub(1000));
        Some(line.replace("{question}", &escaped.escape(question[start..].trim())))
    }
}

/// Tells a model what was wrong with its call.
pub fn correction(reason: Reason) -> String {
    format!(
        "Your reply holds what looks like a function call, which was not run: {reason}. If you meant it to be \
         run, write only that call, complete and in the same tags, with its arguments as valid JSON. If you \
         were quoting it or giving an example, say so."
    )
}

/// The result of a call that its tool cannot take. A model must never be made to invent a value.
pub fn not_run(faults: &str) -> String {
    format!(
        "Error: the call was not run, because {faults}. If you know the right arguments, you can make the call \
         again with them. Do not invent a value."
    )
}

/// Past reasoning as most models write it.
pub fn inline_reasoning(reasoning: &str) -> String {
    format!("<think>\n{}\n</think>\n", reasoning.trim())
}

/// A reference to a deferred tool, for a backend that knows no such thing.
pub fn tool_loaded(name: &str) -> String {
    format!("The function {name} can now be called.")
}

/// The description of the function that finds the tools in `listing`.
pub fn find_tools(listing: &str) -> String {
    format!(
        "Loads more functions. If none of the other functions does exactly what is needed, call this first. \
         These can be loaded:\n{listing}"
    )
}

pub fn tools_found(names: &[String]) -> String {
    match names {
        [] => "No function matches. Try other words, or a name from the list.".into(),
        _ => format!("These functions can now be called: {}.", names.join(", ")),
    }
}
