//! Repairs one call, written as text or parsed by the backend, and finds what is still wrong with it.

use serde_json::Value;

use crate::conversation::{Call, CallHeader, ToolKind};
use crate::extract::{self, Reason, Repair, Repairs, Validity, Violation};
use crate::json::{self, Json, Raw};
use crate::text::truncate;
use crate::turn::context::Context;
use crate::turn::report::{CallReport, NATIVE, Note, Notes, UNDECLARED};

/// A correction lists all names up to this many, and else the nearest few of the first thousands.
const MAX_LISTED: usize = 40;
const NEAREST: usize = 5;
const MAX_COMPARED: usize = 2048;

const CONTROL_TOKEN: &str = "control_token";

/// A call that may be made.
#[derive(Debug)]
pub struct CheckedCall {
    pub call: Call,
    /// The format that it was written in.
    pub format: &'static str,
    pub repairs: Repairs,
    /// Why the arguments are no JSON object, even after repair.
    pub unreadable: Option<Reason>,
    pub validity: Validity,
}

impl CheckedCall {
    pub fn report(&self) -> CallReport {
        let faults = self.validity.violations().iter().map(|violation| violation.message.clone()).collect();
        CallReport { format: self.format, repairs: self.repairs.to_vec(), faults }
    }

    /// A call that the backend parsed.
    pub fn native(context: &Context, call: Call) -> Self {
        let mut checked = Self::with_repaired_header(context, call, NATIVE);
        if checked.call.header.kind != ToolKind::Custom {
            let (tool, validator) = (context.tool_of(&checked.call), context.validator_of(&checked.call));
            match extract::check_native(&checked.call.arguments, tool, &validator) {
                Ok(arguments) => {
                    checked.call.arguments = arguments.json;
                    checked.repairs = checked.repairs.union(arguments.repairs);
                    checked.validity = arguments.validity;
                }
                Err(reason) => checked.unreadable = Some(reason),
            }
        }
        if checked.is_valid() && has_wrapped_value(context, &checked.call.arguments) {
            let violation = Violation::new(
                CONTROL_TOKEN,
                "a value stands between control tokens, which are no part of it",
            );
            checked.validity = Validity::Invalid(vec![violation]);
        }
        checked.check_tool(context)
    }

    /// A call that the extractor has read, whose arguments it has repaired and validated.
    pub fn from_text(context: &Context, found: extract::Call) -> Self {
        let header =
            CallHeader { id: found.id.unwrap_or_default(), name: found.name, ..CallHeader::default() };
        let mut checked =
            Self::with_repaired_header(context, Call { header, arguments: found.arguments }, found.format);
        for repair in found.repairs {
            checked.repairs.insert(repair);
        }
        checked.validity = found.validity;
        checked.check_tool(context)
    }

    /// A native call that the client has already, so that it can no longer be repaired.
    pub fn sent(context: &Context, call: &Call) -> Self {
        let mut checked = Self::native(context, call.clone());
        if !is_whole(call) {
            checked.unreadable = checked.unreadable.or(Some(Reason::Malformed));
        } else if !checked.validity.is_invalid() && !checked.repairs.is_empty() {
            checked.validity = context.validator_of(call).validate(&call.arguments);
        }
        Self { call: call.clone(), repairs: Repairs::default(), ..checked }
    }

    /// One that the client has, and of which too little was kept to validate it.
    pub fn unchecked(call: &Call) -> Self {
        let call = Call { header: call.header.clone(), arguments: String::new() };
        Self {
            call,
            format: NATIVE,
            repairs: Repairs::default(),
            unreadable: None,
            validity: Validity::Unchecked,
        }
    }

    fn with_repaired_header(context: &Context, mut call: Call, format: &'static str) -> Self {
        let mut repairs = Repairs::default();
        // The name may have a control token beside it, or be in another case.
        if let Some(tool) = context.rules.tools.find_marked(&call.header.name)
            && call.header.namespace.is_none()
            && tool.name() != call.header.name
        {
            call.header.name = tool.name().into();
            repairs.insert(Repair::NameSpelling);
        }
        if is_used_id(context, &call.header.id) {
            call.header.id.clear();
            repairs.insert(Repair::UsedId);
        }
        if takes_text(context, &call) && !call.arguments.trim_start().starts_with(['{', '"']) {
            call.header.kind = ToolKind::Custom;
        }
        Self { call, format, repairs, unreadable: None, validity: Validity::default() }
    }

    /// The faults that no schema shows.
    fn check_tool(mut self, context: &Context) -> Self {
        let is_json = self.call.header.kind != ToolKind::Custom && self.unreadable.is_none();
        if context.tool_of(&self.call).is_none() && context.knows_all_tools() {
            self.validity = Validity::Invalid(vec![undeclared(context, &self.call)]);
        } else if is_json && takes_text(context, &self.call) {
            // Free text has no room for a second argument, and a lone string is the text under any key.
            let values: Vec<_> = Json::new(&self.call.arguments).members().collect();
            let violation =
                Violation::new("additionalProperties", "the only argument must be the string \"input\"");
            self.validity = match values[..] {
                [(_, text)] if text.is_string() => Validity::Valid,
                _ => Validity::Invalid(vec![violation]),
            };
        }
        self
    }

    pub fn is_valid(&self) -> bool {
        self.unreadable.is_none() && !self.validity.is_invalid()
    }

    /// Whether the call was right as it came.
    pub fn is_faultless(&self) -> bool {
        self.is_valid() && self.repairs.is_empty()
    }

    pub fn is_undeclared(&self) -> bool {
        self.validity.violations().iter().any(|violation| violation.keyword == UNDECLARED)
    }

    /// Whether the backend's parser has left a model's own quote marks in a value.
    pub fn has_control_token(&self) -> bool {
        self.validity.violations().iter().any(|violation| violation.keyword == CONTROL_TOKEN)
    }

    /// What is wrong with it, if anything.
    pub fn faults(&self) -> String {
        let unreadable = self.unreadable.map(|_| "the arguments are not a JSON object");
        let violations = self.validity.violations().iter().map(|violation| &*violation.message);
        unreadable.into_iter().chain(violations).collect::<Vec<_>>().join("; ")
    }

    /// Counts what was repaired, and what failed.
    pub fn add_notes(&self, notes: &mut Notes) {
        for repair in self.repairs.to_vec() {
            notes.add(Note::Repair(repair));
        }
        for violation in self.validity.violations() {
            notes.add(Note::FailedCheck(violation.keyword));
        }
    }

    /// The call in the form that the client declared.
    pub fn into_client_form(mut self, context: &Context) -> Call {
        if let Some(tool) = context.tool_of(&self.call) {
            context.forms.apply(tool.name(), &mut self.call);
        }
        self.call
    }
}

/// Whether a string starts and ends with the same control token, which the conversation does not speak of.
fn has_wrapped_value(context: &Context, arguments: &str) -> bool {
    fn any_string(value: &Value, test: &dyn Fn(&str) -> bool) -> bool {
        match value {
            Value::String(text) => test(text),
            Value::Array(items) => items.iter().any(|item| any_string(item, test)),
            Value::Object(members) => members.values().any(|member| any_string(member, test)),
            _ => false,
        }
    }
    let is_wrapped = |text: &str| {
        let token = truncate(text, 32).find('>').map_or("", |end| &text[..=end]);
        let is_control = token.starts_with("<|") && token.ends_with("|>") || token == "<escape>";
        is_control
            && text[token.len()..].ends_with(token)
            && !context.mentions(Json::new(&Raw::from(token).0).word())
    };
    let may_have = ["\"<|", "\"<escape>", "\"\\u003c"].iter().any(|start| arguments.contains(start));
    may_have && json::tree(arguments).is_some_and(|arguments| any_string(&arguments, &is_wrapped))
}

fn takes_text(context: &Context, call: &Call) -> bool {
    context.tool_of(call).is_some_and(|tool| context.forms.takes_text(tool.name()))
}

/// Whether the history has this id already, so that a client would take the call for an answered one.
pub fn is_used_id(context: &Context, id: &str) -> bool {
    !id.is_empty() && context.mentions(&format!("\"{id}\""))
}

pub fn is_whole(call: &Call) -> bool {
    call.header.kind == ToolKind::Custom
        || call.arguments.trim_start().starts_with('{') && json::is_valid(&call.arguments)
}

fn undeclared(context: &Context, call: &Call) -> Violation {
    let declared = context.rules.tools.names().take(MAX_COMPARED);
    let mut names: Vec<_> = declared.filter(|name| context.options.tool_choice.allows(name)).collect();
    let mut intro = "the functions are";
    if names.len() > MAX_LISTED {
        let written = truncate(&call.header.name, 64);
        names.sort_by_cached_key(|name| strsim::levenshtein(written, truncate(name, 64)));
        names.truncate(NEAREST);
        intro = "the nearest are";
    }
    let listed: Vec<_> = names.into_iter().map(|name| extract::quoted(&name.into())).collect();
    Violation::new(UNDECLARED, format!("there is no such function; {intro} {}", listed.join(", ")))
}
