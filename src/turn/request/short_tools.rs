//! Writes the tools as the plan's selection has them.

use super::draft::Draft;
use crate::conversation::{Tool, ToolKind, Unsupported};
use crate::json::{Json, Object, object};
use crate::prompt;
use crate::turn::report::{Change, Warning};
use crate::turn::tool_selection::{Rest, summary};

pub fn shorten(draft: &mut Draft) -> Result<(), Unsupported> {
    let Some(selection) = &draft.plan.selection else { return Ok(()) };
    let tools = &mut draft.request.summary.tools;
    let is_whole =
        |tool: &Tool| selection.is_whole(&tool.function_name()) || draft.plan.server_tools.serves(&tool.name);
    let (declared, whole) = (tools.len(), tools.iter().filter(|tool| is_whole(tool)).count());
    if !matches!(selection.rest, Rest::Stubs) {
        tools.retain(is_whole);
    }
    let new_fields = |tool: &Tool| match &selection.rest {
        Rest::Search { name, listing } if tool.name == *name => {
            Some(Object::of(tool.fields).with("description", &*prompt::find_tools(listing)).into_text())
        }
        _ if is_whole(tool) => None,
        _ => Some(object! { "description": &*summary(tool) }.into_text()),
    };
    let fields = draft.storage.short_tools.get_or_init(|| tools.iter().map(new_fields).collect());
    for (tool, fields) in tools.iter_mut().zip(fields) {
        if let Some(fields) = fields {
            let is_stub = matches!(selection.rest, Rest::Stubs);
            *tool = Tool {
                kind: ToolKind::Function,
                fields: Json::new(fields),
                source: Json::NULL,
                is_stub,
                ..tool.clone()
            };
        }
    }

    draft.is_changed = true;
    draft.changes.add_times(Change::ToolsWhole, whole);
    match selection.rest {
        Rest::Stubs => draft.changes.add_times(Change::ToolsStubbed, declared - whole),
        Rest::Search { .. } | Rest::Forbidden => {
            draft.changes.add_times(Change::ToolsListed, declared - whole)
        }
    }
    if selection.search_name().is_some() {
        draft.changes.add(Warning::ToolsBehindSearch);
    }
    Ok(())
}
