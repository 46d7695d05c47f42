//! Reasoning in each wire's own field, and on its way back.

use crate::rig::*;

const REPLY: &str = "<think>\nA greeting.</think>\n\nHello!";

#[test]
fn the_setting_and_the_request_decide_what_is_split() {
    for (setting, is_asked, is_split) in
        [("auto", true, true), ("auto", false, false), ("split", false, true), ("inline", true, false)]
    {
        let (proxy, _backend) = start(&[&format!("tools_reasoning={setting}")], saying(&[REPLY]));
        for (wire, stream) in every_way() {
            let answer = proxy.ask_with((wire, stream), if is_asked { wire.thinking() } else { json!({}) });
            let expected = if is_split { ("A greeting.", "Hello!") } else { ("", REPLY) };
            assert_eq!((&*answer.reasoning, &*answer.text), expected, "{setting} {wire:?} {stream}");
        }
    }
}

#[test]
fn opened_reasoning_is_split_unless_the_request_switches_it_off() {
    let (proxy, _backend) =
        start(&["tools_reasoning=opened"], saying(&["A greeting.</think>Hello!", "Hello!"]));
    for (more, thought) in [(json!({}), "A greeting."), (json!({"reasoning_effort": "none"}), "")] {
        let answer = proxy.ask_with((Chat, true), more);
        assert_eq!((&*answer.reasoning, &*answer.text), (thought, "Hello!"));
    }
    proxy.logged("split_reasoning=true");
}

#[test]
fn a_call_in_the_answers_channel_is_made_only_if_our_prompt_asked_for_it() {
    let reply = &*format!("<|channel|>final<|message|>{CALL}").leak();
    for (mode, calls) in [("tools_mode=native", 0), ("tools_mode=prompt", 1)] {
        let (proxy, _backend) = start(&[mode], saying(&[reply]));
        assert_eq!(proxy.ask_with((Chat, true), json!({})).calls.len(), calls, "{mode}");
    }
}

#[test]
fn a_model_that_ollama_cannot_parse_is_not_asked_to_think_and_gets_its_reasoning_back_inline() {
    let (proxy, backend) = start(&["upstream_max_context=0"], ollama(true, saying(&[REPLY])));
    let call = json!({"function": {"name": "search", "arguments": {}}});
    let messages = json!([
        {"role": "user", "content": "One."},
        {"role": "assistant", "content": "Done.", "thinking": "Old."},
        {"role": "user", "content": "Two."},
        {"role": "assistant", "content": "", "thinking": "Search first.", "tool_calls": [call]},
        {"role": "tool", "content": "tides"},
    ]);
    let answer = proxy.ask_with((Ollama, true), json!({"think": true, "messages": messages}));
    assert_eq!(answer.reasoning, "A greeting.");
    let sent = &backend.asked("/api/chat")[0];
    assert!(sent["think"].is_null());
    assert_eq!(sent["messages"][1], messages[1]);
    assert_eq!(sent["messages"][3]["content"], "<think>\nSearch first.\n</think>\n");
}

#[test]
fn llama_server_gets_a_summary_as_the_items_content() {
    let (proxy, backend) = start(&[], |exchange| match exchange.path() {
        "/props" => exchange.json(200, json!({"chat_template": "tools"})),
        _ => exchange.say(REPLY),
    });
    let first = proxy.ask_with((Responses, false), Responses.thinking());
    let user = json!({"role": "user", "content": "go"});
    let input = [&[user.clone()][..], &first.items, &[user]].concat();
    proxy.ask_with((Responses, false), json!({"input": input}));
    let sent = &backend.asked("/v1/responses")[1]["input"][1];
    assert_eq!(sent["content"], json!([{"type": "reasoning_text", "text": "A greeting."}]));
}
