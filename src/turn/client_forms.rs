//! The tools whose calls the client wants in another form than the function that the model was shown.

use std::collections::HashMap;
use std::sync::Arc;

use crate::conversation::{Call, Tool, ToolKind};
use crate::json::Json;

/// By the function's name.
#[derive(Clone)]
pub struct ClientForms(HashMap<String, Form>);

#[derive(Clone)]
struct Form {
    namespace: Option<Arc<str>>,
    name: String,
    kind: ToolKind,
}

impl ClientForms {
    pub fn new(tools: &[Tool]) -> Self {
        let (mut forms, mut namespace) = (HashMap::new(), None::<Arc<str>>);
        for tool in tools.iter().filter(|tool| tool.is_special()) {
            // A namespace's tools stand together, and share one copy of its name.
            if namespace.as_deref() != tool.namespace.as_deref() {
                namespace = tool.namespace.as_deref().map(Into::into);
            }
            let form = Form { namespace: namespace.clone(), name: tool.name.to_string(), kind: tool.kind };
            forms.insert(tool.function_name().into_owned(), form);
        }
        if !forms.is_empty() {
            // A call by a plain function's own name is a call to that function.
            for tool in tools.iter().filter(|tool| !tool.is_special()) {
                forms.remove(&*tool.name);
            }
        }
        Self(forms)
    }

    pub fn has(&self, function_name: &str) -> bool {
        self.0.contains_key(function_name)
    }

    pub fn takes_text(&self, function_name: &str) -> bool {
        self.0.get(function_name).is_some_and(|form| form.kind == ToolKind::Custom)
    }

    /// Turns a call to the function of this name into the call that the client declared.
    pub fn apply(&self, function_name: &str, call: &mut Call) {
        let Some(form) = self.0.get(function_name) else { return };
        if form.kind == ToolKind::Custom && call.header.kind != ToolKind::Custom {
            // The text is a lone string under any key. Anything else passes whole, so it is not lost.
            let arguments = Json::new(&call.arguments);
            let values: Vec<_> = arguments.members().map(|(_, value)| value).collect();
            if let [text] = values[..]
                && text.is_string()
            {
                call.arguments = text.text().into_owned();
            }
        }
        call.header.namespace = form.namespace.as_deref().map(str::to_owned);
        call.header.name.clone_from(&form.name);
        call.header.kind = form.kind;
    }
}
