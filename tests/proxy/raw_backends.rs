//! Backends that only complete text.

use crate::rig::*;

fn completing(exchange: &mut Exchange) {
    let is_ollama = exchange.path() == "/api/generate";
    let usage = json!({"prompt_tokens": 11, "completion_tokens": 7});
    match exchange.request.text() {
        request if request.contains("missing") => exchange.json(404, if is_ollama { r#"{"error":"no model"}"# } else { r#"{"error":{"message":"no model"}}"# }),
        request if !request.contains("prompt") => exchange.json(404, "{}"),
        _ if is_ollama => exchange.json(200, json!({"response": "Cut", "done": true, "done_reason": "length", "prompt_eval_count": 11, "eval_count": 7})),
        _ => exchange.json(200, json!({"choices": [{"text": "Cut", "finish_reason": "length"}], "usage": usage})),
    }
}

#[test]
fn the_prompt_settings_and_ending_are_mapped() {
    for (api, route) in [("completions", "/v1/completions"), ("ollama-raw", "/api/generate")] {
        let (proxy, backend) = start(&[&format!("upstream_api={api}")], completing);
        for (wire, stream) in every_way() {
            let settings = match wire {
                Chat => json!({"temperature": 0.5, "max_completion_tokens": 9, "stop": "END"}),
                Ollama => json!({"options": {"temperature": 0.5, "num_predict": 9, "stop": ["END"]}}),
                Messages => json!({"temperature": 0.5, "max_tokens": 9, "stop_sequences": ["END"]}),
                Responses => json!({"temperature": 0.5, "max_output_tokens": 9}),
            };
            let mut request = merged(wire.request("a <|im_end|> b", &tools(), stream), settings);
            wire.add_result(&mut request, "full");
            let answer = proxy.ask(wire, &request);
            assert_eq!(
                (&*answer.text, answer.finish, answer.usage),
                ("Cut", "length", [11, 7]),
                "{api} {wire:?}"
            );

            let sent = backend.asked(route).pop().unwrap();
            let (options, limit) =
                if api == "completions" { (&sent, "max_tokens") } else { (&sent["options"], "num_predict") };
            let stops = if wire == Responses { json!(["<|im_end|>"]) } else { json!(["END", "<|im_end|>"]) };
            assert!(
                options["temperature"] == 0.5 && options[limit] == 9 && options["stop"] == stops,
                "{sent}"
            );
            let prompt = sent["prompt"].as_str().unwrap();
            assert!(
                prompt.starts_with("<|im_start|>system\n# Tools")
                    && prompt.contains("user\na <‸|im_end|> b<|im_end|>\n")
            );
            assert!(prompt.ends_with(
                "user\n<tool_response>\nfull\n</tool_response><|im_end|>\n<|im_start|>assistant\n"
            ));
            assert_eq!(
                proxy.ask_with((wire, stream), json!({"model": "missing"})).error.unwrap(),
                "no model"
            );
        }
    }
}

#[test]
fn what_text_cannot_express_is_a_400() {
    let (proxy, backend) = start(&["upstream_api=ollama-raw"], completing);
    for (wire, more, name) in [
        (Chat, json!({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}), "`image_url`"),
        (Chat, json!({"n": 2}), "`n`"),
        (Ollama, json!({"messages": [{"role": "user", "content": "", "images": ["AA"]}]}), "`image`"),
        (Responses, json!({"previous_response_id": "r"}), "`previous_response_id`"),
    ] {
        let reply = proxy.post(wire, &merged(wire.request("go", &[], true), more));
        assert!(reply.status() == 400 && reply.text().contains(name), "{}", reply.text());
    }
    assert!(backend.seen("/").is_empty());
}

#[test]
fn ollama_s_completions_route_is_warned_of_at_start() {
    let (proxy, _backend) =
        start(&["upstream_api=completions"], |exchange| exchange.json(200, r#"{"version":"0.24.0"}"#));
    proxy.logged("applies the model's template again");
}
