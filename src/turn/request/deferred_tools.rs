//! Tools that the client declares, but that the model is to see only once a search has found them.
//!
//! Anthropic's service does this itself. Other backends show every tool, and may drop a search's result.

use std::collections::HashSet;

use crate::conversation::{Message, Part, Request, TextKind};
use crate::json::Json;
use crate::prompt;

/// Hides the deferred tools that nothing has named yet, and writes each reference as text.
pub fn resolve(request: &mut Request) {
    let mut named = HashSet::new();
    for message in &mut request.messages {
        named.extend(message.calls().map(|call| call.name.to_string()));
        write_references(message, &mut named);
    }
    let summary = &mut request.summary;
    let (hides, chosen) = (summary.searches_tools, summary.tool_choice.only.as_deref().unwrap_or_default());
    summary.tools.retain_mut(|tool| {
        if !tool.is_deferred() {
            return true;
        }
        // Written afresh, it no longer says that it is deferred.
        tool.source = Json::NULL;
        !hides || named.contains(&*tool.name) || chosen.iter().any(|name| *name == tool.name)
    });
}

fn write_references(message: &mut Message, named: &mut HashSet<String>) {
    for part in &mut message.parts {
        let parts = match part {
            Part::Result(result) => &mut result.content[..],
            other => std::slice::from_mut(other),
        };
        for part in parts {
            if let Part::Text(text) = part
                && text.kind == TextKind::ToolReference
            {
                let name = text.decoded().into_owned();
                *part = Part::from_text(&prompt::tool_loaded(&name));
                named.insert(name);
                message.is_intact = false;
            }
        }
    }
}
