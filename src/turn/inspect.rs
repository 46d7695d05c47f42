//! Mends one call, written as text or parsed by the backend, and finds what is still wrong with it.

use super::context::Context;
use crate::conversation::{Call, ToolKind, function_name};
use crate::extract::{self, Reason, Repair, Repairs, Tool, Validity, Violation};
use crate::json::{self, Json};

/// The most names that a correction lists.
const MAX_LISTED: usize = 40;
const MAX_COMPARED: usize = 1024;
/// The keyword of a call to a tool that was not declared.
pub const UNDECLARED: &str = "name";

#[derive(Default)]
pub struct Inspection {
    pub repairs: Repairs,
    /// Why the arguments are no JSON object, even after repair.
    pub unreadable: Option<Reason>,
    pub validity: Validity,
}

impl Inspection {
    pub fn is_valid(&self) -> bool {
        self.unreadable.is_none() && !self.validity.is_invalid()
    }

    /// Whether the call was right as it came.
    pub fn is_faultless(&self) -> bool {
        self.is_valid() && self.repairs.is_empty()
    }
}

/// `known` is what the extractor has found of a text call's arguments.
pub fn inspect(context: &Context, call: &mut Call, known: Option<Validity>) -> Inspection {
    let mut inspection = Inspection::default();
    if repair_name(context, call) {
        inspection.repairs.insert(Repair::NameSpelling);
    }
    if is_answered(context, &call.header.id) {
        call.header.id.clear();
        inspection.repairs.insert(Repair::UsedId);
    }
    let tool = declared(context, call);
    let takes_text = tool.is_some_and(|tool| context.forms.takes_text(tool.name()));
    if takes_text && !call.arguments.trim_start().starts_with(['{', '"']) {
        call.header.kind = ToolKind::Custom;
    }
    if let Some(validity) = known {
        inspection.validity = validity;
    } else if call.header.kind != ToolKind::Custom {
        match extract::check_native(&call.arguments, tool) {
            Ok(checked) => {
                call.arguments = checked.json;
                inspection.repairs = inspection.repairs.union(checked.repairs);
                inspection.validity = checked.validity;
            }
            Err(reason) => inspection.unreadable = Some(reason),
        }
    }
    if tool.is_none() && context.has_tools() {
        inspection.validity = Validity::Invalid(vec![undeclared(context, call)]);
    } else if takes_text && call.header.kind != ToolKind::Custom && inspection.unreadable.is_none() {
        // Free text has no room for a second argument, and a lone string is the text under any key.
        let values: Vec<_> = Json::new(&call.arguments).members().collect();
        let violation =
            Violation::new("additionalProperties", "the only argument must be the string \"input\"");
        inspection.validity = match values[..] {
            [(_, text)] if text.is_string() => Validity::Valid,
            _ => Validity::Invalid(vec![violation]),
        };
    }
    inspection
}

/// Gives a call its tool's own name, where it has a control token beside that or is spelt otherwise.
fn repair_name(context: &Context, call: &mut Call) -> bool {
    let header = &mut call.header;
    match context.rules.tools.find_marked(&header.name) {
        Some(tool) if header.namespace.is_none() && tool.name() != header.name => {
            header.name = tool.name().into();
            true
        }
        _ => false,
    }
}

/// Whether the history has this id already, so that a client would take the call for an answered one.
pub fn is_answered(context: &Context, id: &str) -> bool {
    !id.is_empty() && memchr::memmem::find(context.body.as_bytes(), format!("\"{id}\"").as_bytes()).is_some()
}

/// The tool that a call is to, in whichever spelling the backend gave its name.
pub fn declared<'c>(context: &'c Context, call: &Call) -> Option<&'c Tool> {
    context.rules.tools.find(&function_name(call.header.namespace.as_deref(), &call.header.name))
}

pub fn is_whole(call: &Call) -> bool {
    call.header.kind == ToolKind::Custom
        || call.arguments.trim_start().starts_with('{') && json::is_valid(&call.arguments)
}

fn undeclared(context: &Context, call: &Call) -> Violation {
    let mut names: Vec<_> = context
        .rules
        .tools
        .names()
        .take(MAX_COMPARED)
        .filter(|name| context.asked.tool_choice.allows(name))
        .collect();
    if names.len() > MAX_LISTED {
        let written = &call.header.name[..call.header.name.floor_char_boundary(64)];
        names.sort_by_cached_key(|name| strsim::levenshtein(written, &name[..name.floor_char_boundary(64)]));
    }
    let listed: Vec<_> =
        names.into_iter().take(MAX_LISTED).map(|name| extract::quoted(&name.into())).collect();
    Violation::new(UNDECLARED, format!("there is no such function; the functions are {}", listed.join(", ")))
}

/// What is wrong with a call that can no longer be repaired.
pub fn validity_as_it_is(context: &Context, call: &Call) -> Validity {
    declared(context, call).map(|tool| tool.validator().validate(&call.arguments)).unwrap_or_default()
}
