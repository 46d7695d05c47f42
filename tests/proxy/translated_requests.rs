//! What a backend is sent when the client speaks another wire.

use crate::rig::*;
use crate::translation::{only, streaming};

const IMAGE: &str = "data:image/png;base64,iVBORw0KGgo=";

struct Pair {
    proxy: Proxy,
    backend: Backend,
    wire: Wire,
}

impl Pair {
    fn on(wire: Wire, settings: &[&str]) -> Self {
        let api = if wire == Ollama { "upstream_api=ollama" } else { "upstream_api=chat" };
        let (proxy, backend) = start(&[&[api], settings].concat(), only(wire, saying(&["Fine."])));
        Self { proxy, backend, wire }
    }

    fn sent(&self, wire: Wire, more: Value) -> Value {
        let before = self.backend.asked(self.wire.path()).len();
        self.proxy.post(wire, &merged(wire.request("go", &tools(), false), more));
        self.backend.asked(self.wire.path()).swap_remove(before)
    }

    fn refuses(&self, wire: Wire, more: Value, name: &str) {
        let reply = self.proxy.post(wire, &merged(wire.request("go", &tools(), false), more));
        assert_eq!(reply.status(), 400, "{name}");
        assert_has(reply.text(), &[&format!("cannot take `{name}`")]);
    }

    /// Each message in short: a result's id and text, a turn's ids, or else its role.
    fn history(&self, wire: Wire, history: Value) -> Vec<String> {
        let short = |message: &Value| match (text(&message["role"]), message["tool_calls"].as_array()) {
            ("tool", _) => format!("{}={}", text(&message["tool_call_id"]), text(&message["content"])),
            (_, Some(calls)) => calls.iter().map(|call| text(&call["id"])).collect::<Vec<_>>().join("+"),
            (role, None) => role.to_owned(),
        };
        list(&self.sent(wire, json!({wire.history_key(): history}))["messages"]).iter().map(short).collect()
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn user() -> Value {
    json!({"role": "user", "content": "go"})
}

fn namespace(name: &str) -> Value {
    json!({"type": "namespace", "name": name, "tools": [{"type": "function", "name": "w"}]})
}

#[test]
fn a_result_follows_its_own_call() {
    let pair = Pair::on(Chat, &[]);
    let call = |id| json!({"type": "function_call", "call_id": id, "name": "search", "arguments": "{}"});
    let out = |id, text| json!({"type": "function_call_output", "call_id": id, "output": text});
    for (history, expected) in [
        (json!([call("a"), user(), call("b"), out("a", "A")]), "a a=A user b"),
        (
            json!([call("a"), call("b"), out("a", "A"), call("c"), out("b", "B"), out("c", "C")]),
            "a+b a=A b=B c c=C",
        ),
        (json!([call("a"), call("b"), out("b", "B"), user(), out("a", "A")]), "a+b a=A b=B user"),
        (json!([call("a"), out("a", "1"), call("a"), out("a", "2")]), "a a=1 a a=2"),
        (json!([call("a"), call("b"), out("", "B"), out("a", "A")]), "a+b a=A b=B"),
        (
            json!([call(""), call(""), out("", "1"), out("x", "2")]),
            "c00001000+c00001001 c00001000=1 c00001001=2",
        ),
        (json!([user(), out("x", "X"), call("x")]), "user x=X x"),
    ] {
        assert_eq!(pair.history(Responses, history).join(" "), expected);
    }
    let history = json!([
        {"role": "assistant", "content": [{"type": "tool_use", "id": "b", "name": "search", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "z", "content": "Z"}]},
    ]);
    assert_eq!(pair.history(Messages, history), ["b", "z=Z"]);
}

#[test]
fn a_choice_finds_its_tool_or_is_refused() {
    let pair = Pair::on(Chat, &[]);
    let choosing = |name, tools| json!({"tools": tools, "tool_choice": {"type": "function", "name": name}});
    for name in ["w", "sky.w", "sky__w"] {
        let sent = pair.sent(Responses, choosing(name, json!([namespace("sky")])));
        let names = [&sent["tools"][0], &sent["tool_choice"]].map(|one| text(&one["function"]["name"]));
        assert_eq!(names, ["sky__w", "sky__w"]);
    }
    let allowed =
        json!({"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "zz"}]});
    let sent = pair.sent(Responses, json!({"tool_choice": allowed}));
    assert_eq!((sent.get("tools"), sent.get("tool_choice")), (None, None));
    pair.proxy.logged(r#"left_out="tool_choice""#);

    for pair in [pair, Pair::on(Chat, &["tools_mode=prompt"])] {
        pair.sent(Responses, choosing("w", json!([namespace("sky"), {"type": "file_search"}])));
        pair.refuses(Responses, choosing("w", json!([namespace("sky"), namespace("sea")])), "tool_choice: w");
        pair.refuses(Messages, json!({"tool_choice": {"type": "tool", "name": "zz"}}), "tool_choice: zz");
    }
}

#[test]
fn two_tools_never_become_one_function() {
    let tools = json!([namespace("sky"), {"type": "function", "name": "sky__w"}]);
    for (wire, mode) in
        [(Chat, "tools_mode=auto"), (Chat, "tools_mode=prompt"), (Responses, "tools_mode=prompt")]
    {
        Pair::on(wire, &[mode]).refuses(Responses, json!({"tools": tools}), "two tools named sky__w");
    }
    let said = Said { native: Some(("sky__w", json!({}))), .."".into() };
    let (proxy, _backend) = start(&["tools_mode=native"], only(Responses, saying(&[said])));
    let call = proxy.ask_with((Responses, false), json!({"tools": tools})).items.pop().unwrap();
    assert_eq!((text(&call["name"]), call.get("namespace")), ("sky__w", None));
}

#[test]
fn a_custom_tool_gets_its_input_alone() {
    for (arguments, input) in [
        (r#"{"input":"P"}"#, "P"),
        (r#"{"why":"x","input":"P"}"#, r#"{"why":"x","input":"P"}"#),
        (r#"{"patch":"P"}"#, "P"),
        (r#"{"a":"P","b":"Q"}"#, r#"{"a":"P","b":"Q"}"#),
    ] {
        let delta = json!({"tool_calls": [{"index": 0, "id": "c", "function": {"name": "p", "arguments": arguments}}]});
        let (proxy, _backend) = start(&[], only(Chat, streaming(&[delta], "tool_calls")));
        let answer = proxy.ask_with((Responses, true), json!({"tools": [{"type": "custom", "name": "p"}]}));
        assert_eq!(answer.items[0]["input"], input);
    }
}

#[test]
fn documents_summaries_details_and_counts_are_carried() {
    let pair = Pair::on(Chat, &[]);
    let blocks = json!([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]);
    for (block, expected) in [
        (
            json!({"type": "document", "title": "T", "context": "C", "source": {"type": "text", "data": "a"}}),
            "Title: T\nContext: C\n\na",
        ),
        (json!({"type": "document", "source": {"type": "content", "content": blocks}}), "a\nb"),
        (
            json!({"type": "search_result", "source": "u", "title": "T", "content": blocks}),
            "Title: T\nSource: u\n\na\nb",
        ),
    ] {
        let sent = pair.sent(Messages, json!({"messages": [{"role": "user", "content": [block]}]}));
        assert_eq!(sent["messages"][0]["content"], expected);
    }
    let summary = ["One.", "Two."].map(|text| json!({"type": "summary_text", "text": text}));
    let image = json!({"type": "input_image", "image_url": IMAGE, "detail": "low"});
    let input = json!([{"role": "user", "content": [image]}, {"type": "reasoning", "summary": summary}]);
    let sent = pair.sent(Responses, json!({"input": input}));
    assert_eq!(sent["messages"][0]["content"][0]["image_url"], json!({"url": IMAGE, "detail": "low"}));
    assert_eq!(sent["messages"][1]["reasoning"], "One.\n\nTwo.");

    assert_eq!(pair.sent(Ollama, json!({"options": {"num_predict": 100.0}}))["max_tokens"], 100);
    assert_eq!(pair.sent(Ollama, json!({"options": {"num_predict": -1.0}})).get("max_tokens"), None);
    assert_eq!(pair.sent(Responses, json!({"max_output_tokens": 50.0}))["max_tokens"], 50);
}

#[test]
fn what_is_not_carried_is_named() {
    let pair = Pair::on(Ollama, &[]);
    let format = json!({"type": "json_schema", "description": "D", "schema": {}});
    let image = json!({"type": "image_url", "image_url": {"url": IMAGE, "detail": "high"}});
    let described = merged(namespace("sky"), json!({"description": "D"}));
    for (wire, more, names) in [
        (Responses, json!({"text": {"verbosity": "low", "format": format}}), "verbosity,format.description"),
        (Responses, json!({"tools": [described]}), "namespace.description"),
        (Messages, json!({"output_config": {"effort": "low"}}), "effort"),
        (
            Chat,
            json!({"messages": [{"role": "user", "name": "bob", "content": [image]}]}),
            "message.name,image.detail",
        ),
    ] {
        pair.sent(wire, more);
        pair.proxy.logged(&format!("left_out={names:?}"));
    }
    for name in ["grammar", "guided_json", "json_schema"] {
        pair.refuses(Chat, json!({name: "x"}), name);
    }

    let pair = Pair::on(Chat, &[]);
    let thinking = json!({"type": "enabled", "budget_tokens": 2000});
    pair.sent(Messages, json!({"thinking": thinking, "output_config": {"effort": "low"}}));
    pair.proxy.logged(r#"left_out="budget_tokens""#);
    let hidden = json!({"type": "reasoning", "summary": [], "encrypted_content": "x"});
    assert_eq!(pair.history(Responses, json!([user(), hidden, user()])), ["user", "user"]);
    pair.proxy.logged(r#"left_out="encrypted_content""#);
}

#[test]
fn a_last_line_with_no_reason_is_a_stop() {
    let line = json!({"message": {"role": "assistant", "content": "Hi"}, "done": true});
    let answer = move |exchange: &mut Exchange| exchange.json(200, &line);
    let (proxy, _backend) = start(&["upstream_api=ollama"], only(Ollama, answer));
    for way in every_way().filter(|(wire, _)| *wire != Ollama) {
        let answer = proxy.ask_with(way, json!({}));
        assert_eq!((&*answer.text, answer.finish), ("Hi", "stop"), "{way:?}");
    }
}

#[test]
fn the_siblings_of_the_small_routes_are_answered_too() {
    let proxy = &Pair::on(Chat, &["upstream_model=other"]).proxy;
    let tags = proxy.send("GET /api/tags", &[], "").json();
    assert_eq!(
        list(&tags["models"]).iter().map(|one| text(&one["name"])).collect::<Vec<_>>(),
        ["other", "m"]
    );
    assert_eq!(proxy.send("GET /api/ps", &[], "").json(), json!({"models": []}));
    let request = json!({"model": "m", "messages": [user()]}).to_string();
    assert_eq!(proxy.send("POST /messages/count_tokens", &[], request).json(), json!({"input_tokens": 5}));
    for request in ["HEAD /api/version", "HEAD /api/tags"] {
        assert_eq!(Message::read_head(&mut http::open(proxy.port, request, &[], b"")).unwrap().status(), 200);
    }
}
