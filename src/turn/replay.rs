//! What a turn would make of a reply's text, without a backend. This is what `parse` prints.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::calls::CheckedCall;
use super::client_request::ClientRequest;
use super::context::Context;
use super::plan::RoundPlan;
use super::response::ChoiceText;
use super::round::Round;
use super::server_tools::ServerTools;
use super::settings::Settings;
use crate::backend::Cached;
use crate::conversation::Call;
use crate::extract::{Ending, Extraction, Repair};
use crate::json::{self, Json, array, object};

/// A larger request is not kept for the status page.
const MAX_SAVED_BYTES: usize = 512 << 10;

pub struct ReplayedCall {
    /// As the client would get it.
    pub call: Call,
    pub format: &'static str,
    pub repairs: Vec<Repair>,
    /// Why its tool cannot take it.
    pub faults: Vec<String>,
}

/// Returns the calls, and the rest of what was found. The text in that is all that the client would get.
pub fn replay(
    request: ClientRequest,
    settings: Settings,
    text: &str,
    ending: Ending,
) -> (Vec<ReplayedCall>, Extraction) {
    let tools = ServerTools::new(&request, &settings);
    let context = &Context::new(request, settings, Cached::default(), &tools.definitions());
    let plan = &RoundPlan::first(context, tools.plan(Vec::new()));
    let mut extraction =
        ChoiceText::read_whole(Round { context, plan, escaped: &Arc::default() }, text, ending).extraction;
    let replayed = |found| {
        let checked = CheckedCall::from_text(context, found);
        ReplayedCall {
            format: checked.format,
            repairs: checked.repairs.to_vec(),
            faults: checked.validity.violations().iter().map(|violation| violation.message.clone()).collect(),
            call: checked.into_client_form(context),
        }
    };
    (extraction.calls.drain(..).map(replayed).collect(), extraction)
}

/// What decides how a reply is read, as a request that `parse` takes.
pub fn saved_request(context: &Context) -> Option<Box<RawValue>> {
    let tools = context.rules.tools.iter();
    let tools =
        tools.map(|tool| object! { "name": tool.name(), "parameters": Json::new(tool.schema_text()) });
    let request =
        object! { "model": &*context.options.model, "tools": array(tools), "messages": json::EMPTY_ARRAY }
            .maybe("reasoning_effort", (context.options.wants_reasoning == Some(true)).then_some("medium"))
            .maybe("tool_choice", (!context.may_call()).then_some("none"))
            .maybe("response_format", context.rules.wants_json.then(|| object! { "type": "json_object" }))
            .into_text();
    if request.len() > MAX_SAVED_BYTES { None } else { RawValue::from_string(request).ok() }
}
