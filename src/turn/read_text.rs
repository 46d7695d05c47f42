//! What a turn would make of a reply's text, without a backend. This is what `parse` prints for plain text.

use std::sync::Arc;

use super::calls::CheckedCall;
use super::client_request::ClientRequest;
use super::context::Context;
use super::plan::RoundPlan;
use super::report::CallReport;
use super::response::ChoiceText;
use super::round::Round;
use super::server_tools::ServerTools;
use super::settings::Settings;
use crate::backend::Cached;
use crate::conversation::Call;
use crate::extract::{Ending, Extraction};

/// Returns the calls as the client would get them, and the rest of what was found. The text in that is all that the client would get.
pub fn read_text(
    request: ClientRequest,
    settings: Settings,
    text: &str,
    ending: Ending,
) -> (Vec<(Call, CallReport)>, Extraction) {
    let tools = ServerTools::new(&request, &settings);
    let context = &Context::new(request, settings, Cached::default(), &tools.definitions());
    let plan = &RoundPlan::first(context, tools.plan(Vec::new()));
    let mut extraction =
        ChoiceText::read_whole(Round { context, plan, escaped: &Arc::default() }, text, ending).extraction;
    let checked = |found| {
        let checked = CheckedCall::from_text(context, found);
        let report = checked.report();
        (checked.into_client_form(context), report)
    };
    (extraction.calls.drain(..).map(checked).collect(), extraction)
}
