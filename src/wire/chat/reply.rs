//! Writes an unstreamed completion.

use super::common::{self, CALL_KEYS};
use crate::conversation::{Call, Choice, Reply};
use crate::json::{Json, Object, array};
use crate::wire::protocol::ReplyInfo;

pub fn write(reply: &Reply, info: &mut ReplyInfo) -> String {
    let body = reply.source();
    let base = Object::parse(body).unwrap_or_else(|| common::envelope(Json::NULL, "chat.completion", info));
    let mut sources = base.get("choices").items();
    let choices = reply.choices.iter().map(|choice| {
        let source = sources.next().unwrap_or_default();
        let [given_message, given_finish] = source.pick(["message", "finish_reason"]);
        let message = message(given_message, choice, info);
        Object::of(source)
            .or("index", choice.choice)
            .with("message", message.maybe("annotations", common::annotations(&reply.searches)))
            .with("finish_reason", common::finish(choice.finish, given_finish, info))
    });
    let usage = reply.usage.map(|counts| common::usage(counts, base.get("usage")));
    base.clone().with("choices", array(choices)).maybe("usage", usage).into_text()
}

fn message<'a>(source: Json<'a>, choice: &'a Choice, info: &ReplyInfo) -> Object<'a> {
    let mut message = Object::of(source).or("role", "assistant");
    let content = source.get("content");
    match &*choice.text {
        "" if content.is_array() && !common::is_text(content) => {}
        "" if !choice.calls.is_empty() => message.set("content", Json::NULL),
        text => message = message.with_text("content", text),
    }
    message = common::with_reasoning(message, &choice.reasoning).without(CALL_KEYS);
    let whole = |call: &'a Call| common::call(&call.header, &call.arguments).without(&["index"]);
    match choice.calls.first() {
        Some(call) if info.is_legacy => {
            message.with("function_call", common::function(&call.header, &call.arguments))
        }
        Some(_) => message.with("tool_calls", array(choice.calls.iter().map(whole))),
        None => message,
    }
}
