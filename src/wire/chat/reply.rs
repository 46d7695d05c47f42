//! Writes an unstreamed completion.

use super::spelling::{self, CALL_KEYS};
use crate::json::{Json, Object, array};
use crate::model::{Answer, Call, Reply};
use crate::wire::protocol::ReplyInfo;

pub fn write(reply: &Reply, info: &mut ReplyInfo) -> String {
    let body = reply.source();
    let base = Object::parse(body).unwrap_or_else(|| spelling::envelope(Json::NULL, "chat.completion", info));
    let mut sources = body.get("choices").items();
    let choices = reply.answers.iter().map(|answer| {
        let source = sources.next().unwrap_or_default();
        let message = message(source.get("message"), answer, info);
        Object::of(source)
            .or("index", answer.choice)
            .with("message", message.maybe("annotations", spelling::annotations(&reply.searches)))
            .with("finish_reason", spelling::finish(answer.finish, source.get("finish_reason"), info))
    });
    let usage = reply.usage.map(|counts| spelling::usage(counts, body.get("usage")));
    base.with("choices", array(choices)).maybe("usage", usage).to_string()
}

fn message<'a>(source: Json<'a>, answer: &'a Answer, info: &ReplyInfo) -> Object<'a> {
    let mut message = Object::of(source).or("role", "assistant");
    let content = source.get("content");
    match &*answer.text {
        "" if content.is_array() && !spelling::is_text(content) => {}
        "" if !answer.calls.is_empty() => message.set("content", Json::NULL),
        text => message = message.with_text("content", text),
    }
    message = spelling::with_reasoning(message, &answer.reasoning).without(CALL_KEYS);
    let whole = |call: &'a Call| spelling::call(&call.head, &call.arguments).without(&["index"]);
    match answer.calls.first() {
        Some(call) if info.is_legacy => {
            message.with("function_call", spelling::function(&call.head, &call.arguments))
        }
        Some(_) => message.with("tool_calls", array(answer.calls.iter().map(whole))),
        None => message,
    }
}
