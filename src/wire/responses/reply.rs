//! Writes an unstreamed response.

use super::{common, items};
use crate::conversation::Reply;
use crate::json::{Json, Object, Raw, array};
use crate::wire::protocol::ReplyInfo;

pub fn write(reply: &Reply, info: &mut ReplyInfo) -> String {
    let (source, choice) = (reply.source(), reply.first_choice());
    let given = || source.get("output").items().filter(|item| !items::is_call(*item));
    let mut output: Vec<Raw> = Vec::new();

    // The source's own reasoning stays in its items.
    let given_reasoning: String = given().map(items::reasoning_text).collect();
    if let Some(more) = choice.reasoning.strip_suffix(&given_reasoning).filter(|more| !more.is_empty()) {
        output.push(items::reasoning(&info.ids.prefixed("rs_"), Some(more)).into());
    }
    output.extend(reply.searches.iter().map(|found| items::search(found, &mut info.ids).into()));

    let parts = given().filter(|item| items::is_message(*item)).flat_map(|item| item.get("content").items());
    let given_text: String =
        parts.filter(|part| items::is_text(*part)).map(|part| part.get("text").text()).collect();
    let mut text = Some(&*choice.text).filter(|text| choice.calls.is_empty() || !text.is_empty());
    let keeps_text = text == Some(&given_text) && reply.searches.is_empty();
    let mut text_part =
        |base| text.take().map(|text| Raw::from(items::cited(items::text_part(base, text), &reply.searches)));
    for item in given() {
        if !items::is_message(item) || keeps_text {
            output.push(item.into());
            continue;
        }
        let part = |old| if items::is_text(old) { text_part(old) } else { Some(old.into()) };
        let parts: Vec<_> = item.get("content").items().filter_map(part).collect();
        if !parts.is_empty() {
            output.push(Object::of(item).with("content", array(parts)).into());
        }
    }
    if let Some(part) = text_part(Json::NULL).filter(|_| !keeps_text && !choice.text.is_empty()) {
        output.push(
            items::message(Json::NULL, &info.ids.prefixed("msg_")).with("content", array([part])).into(),
        );
    }

    for call in &choice.calls {
        let given = Json::new(&call.header.source);
        let id = match given.get("id").present() {
            Some(id) => id.text().into_owned(),
            None => info.ids.prefixed(items::call_words(call.header.kind).id_prefix),
        };
        output.push(items::call(given, &id, &call.header, &call.arguments).or("status", "completed").into());
    }
    let response = common::response(source, true, info);
    common::ended(response, source, choice.finish, reply.usage, info)
        .with("output", array(output))
        .to_string()
}
