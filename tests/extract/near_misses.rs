//! Slips that any family makes, tried on every family.

use super::*;

fn tools() -> [Tool; 1] {
    let types = json!({"city": {"type": "string"}, "days": {"type": "int"}, "near": {"type": "array"}});
    [Tool::new("get_weather", json!({"properties": types, "required": ["city"]}).to_string())]
}

#[track_caller]
fn assert_call(reply: &str, arguments: Value, text: &str) {
    for size in [1, 3, usize::MAX] {
        let extraction = play(Extractor::new(tools()), reply, &[size], Ending::Stop);
        assert_eq!(calls(&extraction), [json!({"name": "get_weather", "arguments": arguments})], "{reply}");
        assert_eq!(extraction.text, text, "{reply}");
    }
}

#[track_caller]
fn assert_text(reply: &str) {
    for size in [1, 3, usize::MAX] {
        let extraction = play(Extractor::new(tools()), reply, &[size], Ending::Stop);
        assert_eq!((calls(&extraction), &*extraction.text), (vec![], reply));
    }
}

fn oslo() -> Value {
    json!({"city": "Oslo"})
}

const WITHOUT_OPENERS: [&str; 12] = [
    r#"{"name": "get_weather", "arguments": {"city": "Oslo"}}</tool_call>"#,
    "<function=get_weather><parameter=city>Oslo</parameter></function></tool_call>",
    r#"<function=get_weather>{"city": "Oslo"}</function>"#,
    r#"<invoke name="get_weather"><parameter name="city">Oslo</parameter></invoke>"#,
    "get_weather<arg_key>city</arg_key><arg_value>Oslo</arg_value></tool_call>",
    r#"get_weather<｜tool▁sep｜>{"city": "Oslo"}<｜tool▁call▁end｜><｜tool▁calls▁end｜>"#,
    r#"functions.get_weather:0<|tool_call_argument_begin|>{"city": "Oslo"}<|tool_call_end|>"#,
    r#"call:get_weather{city:<|"|>Oslo<|"|>}<tool_call|>"#,
    r#"get_weather{city:<escape>Oslo<escape>}<end_function_call>"#,
    r#"get_weather(city="Oslo")</function_calls>"#,
    r#"[get_weather(city="Oslo")]<|tool_call_end|>"#,
    r#"<|open|>call tool="get_weather"<|sep|><|open|>argument key="city"<|sep|>Oslo<|close|>argument<|sep|><|close|>call<|sep|>"#,
];

#[test]
fn a_call_without_its_opener_starts_a_line_or_ends_the_reply() {
    for call in WITHOUT_OPENERS {
        assert_call(&format!("One moment.\n{call}\nDone."), oslo(), "One moment.\n\nDone.");
        assert_call(&format!("One moment. {call}\n"), oslo(), "One moment. ");
        assert_text(&format!("It looks like this: {call}\nSee?"));
        assert_text(&format!("It looks like this: `{call}`"));
        assert_text(&format!("One moment. {}", call.replace("get_weather", "get_tides")));
    }
}

#[test]
fn surplus_wrappers_and_closers_go_with_their_call() {
    let payloads = [
        r#"{"name": "get_weather", "arguments": {"city": "Oslo"}}"#,
        "<function=get_weather><parameter=city>Oslo</parameter></function>",
        r#"<invoke name="get_weather"><parameter name="city">Oslo</parameter></invoke>"#,
        "<get_weather><city>Oslo</city></get_weather>",
    ];
    for shape in [
        "<tool_call>\n<tool_call>CALL</tool_call></tool_call>",
        "<dots_function_call>CALL</dots_function_call>",
        "<|tool_call>CALL<tool_call|>",
        "<seed:tool_call>CALL</function_invocation>\n</seed:tool_call>",
        "<Tool-Call>\nCALL\n</Tool-Call>",
    ] {
        payloads.iter().for_each(|payload| assert_call(&shape.replace("CALL", payload), oslo(), ""));
    }
    assert_text(&format!("<example_tool_call>\n{}\n</example_tool_call>\nSee?", payloads[0]));
}

#[test]
fn values_are_read_in_their_familys_own_encoding() {
    let near = json!({"near": ["Moss", "Ski"]});
    assert_call(r#"[get_weather(near={"Moss", 'Ski'})]"#, near.clone(), "");
    let glm = |key, value| {
        format!("<tool_call>get_weather<arg_key>{key}</arg_key><arg_value>{value}</arg_value></tool_call>")
    };
    assert_call(&glm("near", r#"[\"Moss\", \"Ski\"]"#), near, "");
    assert_call(&glm("city", r#"[\"Moss\"]"#), json!({"city": r#"[\"Moss\"]"#}), "");
    assert_call(&glm("days", "3"), json!({"days": 3}), "");
    assert_call(&glm("params", r#"{"city": "Oslo"}"#), oslo(), "");
    assert_call(&glm("input", r#"{"town": "Oslo"}"#), json!({"input": r#"{"town": "Oslo"}"#}), "");
}

#[test]
fn forms_that_look_like_prose_or_markup_need_every_guard() {
    for call in [
        "Action: get_weather\nAction Input: {\"city\": \"Oslo\"}",
        "<get_weather>\n<city>Oslo</city>\n</get_weather>",
    ] {
        assert_call(&format!("I will look.\n{call}\n"), oslo(), "I will look.\n");
        assert_text(&format!("{call}\nObservation: sunny"));
        assert_text(&format!("Like so: {call}"));
        assert_text(&call.replace("get_weather", "get_tides"));
        assert!(play(Extractor::new(tools()), call, &[1], Ending::Length).calls.is_empty());
        assert!(whole(&[], call).calls.is_empty());
    }
    for text in [
        "Action: get_weather\nAction Input: Oslo",
        "<get_weather>\n</get_weather>",
        "<get_weather><city>Oslo</city><b>now</b></get_weather>",
        "<get_weather><city>Oslo</city> now</get_weather>",
        "<get_weather><city>Oslo</city><city>Moss</city></get_weather>",
        "<config>\n<get_weather><city>Oslo</city></get_weather>",
        "Action: get_weather\nAction Input: {}\nObservation: sunny\nAction: get_weather\nAction Input: {}",
        "<example_tool_call>\n{\"name\": \"get_weather\", \"arguments\": {}}\n</example_tool_call>",
        "I stop here. get_weather</tool_call>",
        "get_weather",
        "Call it.\nget_weather(city=\"Oslo\")",
    ] {
        assert_text(text);
    }
}

#[test]
fn a_call_that_has_lost_its_start_stays_text_with_a_reason() {
    let rejections = |reply: &str| whole(&tools(), reply).rejections.len();
    for tag in ["tool_call", "tool_use", "acme:tool_call"] {
        for start in
            [r#"get_weather", "#, r#""name": "get_weather", "#, "name: get_weather\n", "'get_weather', "]
        {
            let reply = format!("<{tag}>\n{start}\"arguments\": {{\"city\": \"Oslo\"}}}}\n</{tag}>");
            assert_text(&reply);
            assert_eq!(rejections(&reply), 1, "{reply}");
        }
    }
    for prose in
        ["<tool_call>\nget_weather goes here\n</tool_call>", "<tool_call> wraps get_weather, as a rule."]
    {
        assert_text(prose);
        assert_eq!(rejections(prose), 0, "{prose}");
    }
}
