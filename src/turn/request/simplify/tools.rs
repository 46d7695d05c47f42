//! Tools that any backend's grammar takes. Calls are still read by the schemas that the client gave.

use super::schema;
use crate::conversation::{Request, Tool, ToolKind};
use crate::json::{Json, Raw};

/// The JSON of each tool as a function with a simple schema.
pub fn simple_functions(request: &Request) -> Vec<String> {
    let simple = |tool: &Tool| {
        let schema = Raw(schema::simplify(tool.parameters()).into());
        tool.as_function("parameters").with("parameters", schema).to_string()
    };
    request.summary.tools.iter().map(simple).collect()
}

/// Declares those `functions` in place of the tools. A choice of some tools becomes a list of only those.
pub fn replace_tools<'a>(request: &mut Request<'a>, functions: &'a [String]) {
    let summary = &mut request.summary;
    for (tool, function) in summary.tools.iter_mut().zip(functions) {
        if tool.kind != ToolKind::Vendor {
            let name = tool.function_name().into_owned().into();
            *tool = Tool { name, fields: Json::new(function), ..Tool::default() };
        }
    }
    let is_allowed = |tool: &Tool| summary.tool_choice.allows(&tool.function_name());
    if summary.tool_choice.only.is_some() && summary.tools.iter().any(is_allowed) {
        summary.tools.retain(is_allowed);
        (summary.tool_choice.only, request.edits.tool_choice) = (None, true);
    }
}
