//! Mends one call, written as text or parsed by the backend, and finds what is still wrong with it.

use super::check::{self, Flaw};
use super::context::Context;
use crate::extract::{self, Mended, Reason, Repair, Tool};
use crate::json::{self, Json};
use crate::model::{Call, ToolKind, function_name};

/// The most names that a correction lists.
const MAX_LISTED: usize = 40;
const MAX_COMPARED: usize = 1024;
/// The keyword of a call to a tool that was not declared.
pub const UNDECLARED: &str = "name";

#[derive(Default)]
pub struct Inspection {
    pub repairs: Vec<&'static str>,
    /// Why the arguments are no JSON object, even after repair.
    pub unreadable: Option<Reason>,
    pub flaws: Vec<Flaw>,
}

impl Inspection {
    pub fn is_valid(&self) -> bool {
        self.unreadable.is_none() && self.flaws.is_empty()
    }

    /// Whether the call was right as it came.
    pub fn is_faultless(&self) -> bool {
        self.is_valid() && self.repairs.is_empty()
    }

    fn take(&mut self, mut mended: Mended, call: &mut Call) {
        call.arguments = mended.arguments;
        self.repairs.append(&mut mended.repairs);
    }
}

pub fn inspect(context: &Context, call: &mut Call) -> Inspection {
    let mut inspection = Inspection::default();
    if mend_name(context, call) {
        inspection.repairs.push(Repair::NameSpelling.name());
    }
    if is_answered(context, &call.head.id) {
        call.head.id.clear();
        inspection.repairs.push("used_id");
    }
    let tool = declared(context, call);
    let takes_text = tool.is_some_and(|tool| context.forms.takes_text(tool.name()));
    if takes_text && !call.arguments.trim_start().starts_with(['{', '"']) {
        call.head.kind = ToolKind::Custom;
    }
    if !is_whole(call) {
        match extract::read_arguments(&call.arguments, tool) {
            Ok(mended) => inspection.take(mended, call),
            Err(reason) => inspection.unreadable = Some(reason),
        }
    }
    match tool {
        None if context.has_tools() => inspection.flaws.push(undeclared(context, call)),
        Some(tool) if inspection.unreadable.is_none() && !takes_text => {
            check_values(tool, call, &mut inspection)
        }
        Some(tool) if call.head.kind != ToolKind::Custom && inspection.unreadable.is_none() => {
            let values: Vec<_> = Json::new(&call.arguments).members().collect();
            if !matches!(values[..], [(_, text)] if text.is_string()) {
                inspection.flaws = check::flaws(tool.schema_text(), &call.arguments);
            }
        }
        _ => {}
    }
    inspection
}

/// A value is touched only if the schema rejects the call.
fn check_values(tool: &Tool, call: &mut Call, inspection: &mut Inspection) {
    let flaws = |arguments: &str| check::flaws(tool.schema_text(), arguments);
    let mend = |arguments: &str| {
        extract::mend_values(arguments, tool, &check::rejected(tool.schema_text(), arguments))
    };
    if flaws(&call.arguments).is_empty() {
        return;
    }
    if let Some(mut inner) = extract::unwrap_arguments(&call.arguments, tool) {
        if let Some(mut mended) = mend(&inner.arguments) {
            inner.arguments = mended.arguments;
            inner.repairs.append(&mut mended.repairs);
        }
        // Otherwise it is the schema itself that the model has copied.
        if flaws(&inner.arguments).is_empty() {
            return inspection.take(inner, call);
        }
    }
    if let Some(mended) = mend(&call.arguments) {
        inspection.take(mended, call);
    }
    inspection.flaws = flaws(&call.arguments);
}

/// Gives a call its tool's own name, where it has a control token beside that or is spelt otherwise.
fn mend_name(context: &Context, call: &mut Call) -> bool {
    let (tools, head) = (&context.rules.tools, &mut call.head);
    let is_marked = |c: char| "<>[]".contains(c) || c.is_whitespace();
    let in_markers = || {
        let mut named = head.name.split(is_marked).filter_map(|part| tools.find(part));
        named.next().filter(|first| named.all(|other| other.name() == first.name()))
    };
    match tools.find(&head.name).or_else(in_markers) {
        Some(tool) if head.namespace.is_none() && tool.name() != head.name => {
            head.name = tool.name().into();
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
    context.rules.tools.find(&function_name(call.head.namespace.as_deref(), &call.head.name))
}

pub fn is_whole(call: &Call) -> bool {
    call.head.kind == ToolKind::Custom
        || call.arguments.trim_start().starts_with('{') && json::is_valid(&call.arguments)
}

fn undeclared(context: &Context, call: &Call) -> Flaw {
    let mut names: Vec<_> = context
        .rules
        .tools
        .names()
        .take(MAX_COMPARED)
        .filter(|name| context.asked.tool_choice.allows(name))
        .collect();
    if names.len() > MAX_LISTED {
        let written = &call.head.name[..call.head.name.floor_char_boundary(64)];
        names.sort_by_cached_key(|name| strsim::levenshtein(written, &name[..name.floor_char_boundary(64)]));
    }
    let listed: Vec<_> = names.into_iter().take(MAX_LISTED).map(|name| check::quoted(&name.into())).collect();
    Flaw {
        keyword: UNDECLARED,
        words: format!("there is no such function; the functions are {}", listed.join(", ")),
    }
}

/// What is wrong with a call that can no longer be mended.
pub fn flaws_as_it_is(context: &Context, call: &Call) -> Vec<Flaw> {
    declared(context, call).map(|tool| check::flaws(tool.schema_text(), &call.arguments)).unwrap_or_default()
}
