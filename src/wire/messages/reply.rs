//! Writes an unstreamed message.

use super::{common, search};
use crate::conversation::{Call, Reply};
use crate::json::{Json, Object, Raw, array, object};
use crate::wire::protocol::ReplyInfo;

pub fn write(reply: &Reply, info: &mut ReplyInfo) -> String {
    let (source, choice) = (reply.source(), reply.first_choice());
    let is = |block: &Json, kind| block.get("type").is(kind);
    let given = || source.get("content").items().filter(|block| !is(block, "tool_use"));
    let all_of = |kind| {
        given().filter(|block| is(block, kind)).map(|block| block.get(kind).text()).collect::<String>()
    };

    // The source's own reasoning stays in its blocks, with their signatures.
    let more_reasoning = choice.reasoning.strip_suffix(&all_of("thinking")).unwrap_or_default();
    let mut blocks: Vec<Raw> = Vec::new();
    if !more_reasoning.is_empty() {
        blocks.push(common::thinking(more_reasoning).into());
    }
    blocks.extend(reply.searches.iter().flat_map(|found| search::write(found, &mut info.ids)).map(Raw::from));

    let mut text = Some(&*choice.text).filter(|text| !text.is_empty());
    let keeps_text = text == Some(&all_of("text"));
    for block in given() {
        if !is(&block, "text") || keeps_text {
            blocks.push(block.into());
        } else if let Some(text) = text.take() {
            blocks.push(Object::of(block).with("text", text).into());
        }
    }
    if let Some(text) = text.filter(|_| !keeps_text) {
        blocks.push(object! { "type": "text", "text": text }.into());
    }
    let tool_use = |call: &Call| {
        let input = if call.arguments.is_empty() { "{}" } else { &call.arguments };
        Raw::from(common::tool_use(&call.header).with("input", Json::new(input)))
    };
    blocks.extend(choice.calls.iter().map(tool_use));

    let base = Object::parse(source).unwrap_or_else(|| common::message(info)).with("content", array(blocks));
    let usage = common::usage(source.get("usage"), reply.usage.unwrap_or_default(), &reply.searches);
    common::with_stop(base, choice.finish, choice.stop_sequence.as_deref())
        .with("usage", usage.or("input_tokens", 0_u64))
        .to_string()
}
