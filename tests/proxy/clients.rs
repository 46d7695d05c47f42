//! What clients send with their default settings: ids in place of a history, Gemini, and Ollama's small requests.

use crate::rig::*;

fn chat_only(exchange: &mut Exchange) {
    match exchange.path() {
        "/v1/chat/completions" => exchange.say("Noted."),
        _ => exchange.json(404, r#"{"error":"not found"}"#),
    }
}

fn json_of(message: &Message) -> Value {
    serde_json::from_slice(&message.body).unwrap()
}

#[test]
fn a_stored_response_serves_its_owner_until_it_is_deleted() {
    let (proxy, backend) = start(&["access_api_keys=first-key,second-key"], chat_only);
    let send = |request: &str, key: &str, body: &Value| {
        proxy.send(request, &[&format!("x-api-key: {key}")], body.to_string())
    };
    let first = json_of(&send("POST /v1/responses", "first-key", &json!({"model": "m", "input": "One."})));
    let next = json!({"model": "m", "input": "Two.", "previous_response_id": first["id"]});
    let path = format!("/v1/responses/{}", text(&first["id"]));

    assert_has(send("POST /v1/responses", "second-key", &next).text(), &["previous_response_not_found"]);
    assert_eq!(json_of(&send("POST /v1/responses", "first-key", &next))["previous_response_id"], first["id"]);
    let asked = backend.seen(Chat.path());
    assert_eq!(asked.len(), 2);
    assert_has(asked[1].text(), &["One.", "Noted.", "Two."]);

    assert_eq!(json_of(&send(&format!("GET {path}"), "first-key", &Value::Null)), first);
    assert_eq!(send(&format!("DELETE {path}"), "second-key", &Value::Null).status(), 404);
    assert_eq!(send(&format!("DELETE {path}"), "first-key", &Value::Null).status(), 200);
    assert_eq!(send("POST /v1/responses", "first-key", &next).status(), 400);
}

#[test]
fn a_key_in_the_query_owns_a_stored_response_too() {
    let (proxy, _backend) = start(&[], chat_only);
    for name in ["key", "api-key", "api_key"] {
        let request = json!({"model": "m", "input": "One."}).to_string();
        let stored = json_of(&proxy.send(&format!("POST /v1/responses?{name}=first"), &[], request));
        let read = |query: String| {
            proxy.send(&format!("GET /v1/responses/{}?{query}", text(&stored["id"])), &[], "").status()
        };
        let queries = [format!("stream=false&{name}=first"), format!("{name}=second"), String::new()];
        assert_eq!(queries.map(read), [200, 404, 404], "{name}");
    }
}

#[test]
fn a_store_that_is_down_fails_only_what_needs_it() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let (proxy, _backend) = start(&[&format!("store_url=redis://:swordfish@{closed}")], chat_only);
    let first = proxy.post(Responses, &json!({"model": "m", "input": "One."}));
    let next = proxy.post(Responses, &json!({"model": "m", "previous_response_id": json_of(&first)["id"]}));
    assert_eq!((first.status(), next.status()), (200, 503));
    proxy.logged("could not be stored");
    assert!(!(proxy.logged("request failed") + &next.text()).contains("swordfish"));
}

#[test]
fn geminis_stream_is_a_list_without_alt_sse_and_its_key_becomes_a_bearer_token() {
    let (proxy, backend) = start(&[], chat_only);
    let request = json!({"contents": [{"parts": [{"text": "Hi."}]}]}).to_string();
    let events = json_of(&proxy.send("POST /v1beta/models/m:streamGenerateContent?key=theirs", &[], request));
    let candidates = Vec::from_iter(list(&events).iter().map(|event| &event["candidates"][0]));
    assert_eq!(
        String::from_iter(candidates.iter().map(|one| text(&one["content"]["parts"][0]["text"]))),
        "Noted."
    );
    assert_eq!(candidates.last().unwrap()["finishReason"], "STOP");
    assert_eq!(backend.seen(Chat.path())[0].header("authorization"), "Bearer theirs");
}

#[test]
fn what_a_backend_lacks_is_answered_as_clients_expect() {
    let (proxy, backend) = start(&[], chat_only);
    for (route, request, reason) in [
        ("POST /api/chat", r#"{"model":"m","messages":[]}"#, "load"),
        ("POST /api/generate", r#"{"model":"m","prompt":"","keep_alive":"0s"}"#, "unload"),
    ] {
        assert_eq!(json_of(&proxy.send(route, &[], request))["done_reason"], reason);
    }
    assert_eq!(proxy.send("POST /api/generate", &[], r#"{"model":"m","prompt":"Hi."}"#).status(), 404);
    assert_eq!(Message::read_head(&mut http::open(proxy.port, "HEAD /", &[], b"")).unwrap().status(), 200);
    assert_eq!(proxy.send("GET /v1/responses", &["upgrade: websocket"], "").status(), 426);
    assert!(backend.seen(Chat.path()).is_empty());
}
