//! `set` and `remove`, which come last so that they hold on whichever wire the backend is asked.

use std::mem::take;

use super::BackendRequest;
use crate::conversation::ThinkingControl;
use crate::json::{Json, Object, Raw};
use crate::turn::context::Context;
use crate::turn::plan::RoundPlan;
use crate::turn::report::Change;

pub fn apply(context: &Context, plan: &RoundPlan, overrides: &str, request: &mut BackendRequest) {
    let overrides = for_round(context, plan, Json::new(overrides));
    let mut patches = Vec::new();
    for (name, value) in overrides.members() {
        match plan.wire.respell(name, value) {
            Some(patch) => patches.push((name, patch.into_text())),
            None if value.is_null() => {}
            None => request.left_out.push(name.into()),
        }
    }
    let written = take(&mut request.body);
    let mut body = Object::of(Json::new(&written));
    for (name, patch) in &patches {
        let before = body.clone();
        body = body.patched(Json::new(patch));
        if Json::new(patch).members().any(|(key, _)| before.get(key) != body.get(key)) {
            request.overridden.push((*name).into());
        }
    }
    request.changes.add_times(Change::Overridden, request.overridden.len());
    request.body = if body.is_intact() { written.clone() } else { body.into_text().into() };
}

fn for_round<'a>(context: &Context, plan: &RoundPlan, overrides: Json<'a>) -> Object<'a> {
    let mut fields = Object::of(overrides);
    // The limit may have had to be lowered, to fit the context window.
    for key in ["max_tokens", "max_completion_tokens"] {
        if fields.has(key) {
            fields.set(key, Raw::from(plan.max_tokens(context)));
        }
    }
    // A server that passes nothing to the template has a switch of its own.
    let has_own_switch = context.profile.thinking.is_some_and(|control| control != ThinkingControl::Template);
    if has_own_switch && overrides.get("chat_template_kwargs").get("enable_thinking").is_false() {
        fields = fields.or("reasoning_effort", "none");
    }
    fields
}
