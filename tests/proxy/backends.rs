//! Several backends behind one address, and the settings of each model.

use std::io::Write;

use tempfile::NamedTempFile;

use crate::rig::*;

/// A backend that lists one model, and says its name.
fn serving(name: &'static str) -> Backend {
    Backend::start(move |exchange| match exchange.path() {
        "/v1/models" => exchange.json(200, json!({"data": [{"id": name, "owned_by": name}]})),
        "/v1/embeddings" => exchange.json(200, json!({"by": name})),
        "/v1/chat/completions" | "/v1/messages" | "/v1/responses" | "/api/chat" => exchange.say(name),
        _ => exchange.json(404, r#"{"error":"not found"}"#),
    })
}

fn configured(upstream: &Backend, settings: &str) -> (Proxy, NamedTempFile) {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(settings.as_bytes()).unwrap();
    (Proxy::start(&upstream.url, &[&format!("config={}", file.path().display())]), file)
}

fn closed_url() -> String {
    format!("http://{}", std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap())
}

#[test]
fn a_model_goes_to_its_own_backend_with_only_its_own_key() {
    let (laptop, gpu) = (serving("small"), serving("large"));
    let (dead, url) = (closed_url(), &gpu.url);
    let settings = format!(
        "[[models]]\nmatch = 'big*'\nmodel = 'large'\nurl = ['{dead}', '{url}']\napi_key = 'gpu-key'"
    );
    let (proxy, _file) = configured(&laptop, &settings);
    for way in every_way() {
        assert_eq!(
            ["big", "small"].map(|model| proxy.ask_with(way, json!({"model": model})).text),
            ["large", "small"]
        );
    }
    let secrets = ["authorization: Bearer theirs", "x-vendor-token: theirs"];
    let embedded = proxy.send("POST /v1/embeddings?api-key=theirs", &secrets, r#"{"model":"big"}"#);
    assert_has(embedded.text(), &["large"]);
    let sent = &gpu.seen("/v1/embeddings")[0];
    assert_eq!((sent.header("authorization"), &*sent.text()), ("Bearer gpu-key", r#"{"model":"large"}"#));
    assert!(!format!("{sent:?}").contains("theirs"));
    assert!(laptop.seen(Chat.path()).iter().all(|request| request.header("authorization").is_empty()));
}

#[test]
fn lists_have_the_names_that_work_and_a_dead_backend_leaves_out_only_its_own() {
    let (laptop, gpu) = (serving("small"), serving("large"));
    let entry = |pattern: &str, url: &str, more: &str| {
        format!("[[models]]\nmatch = '{pattern}'\nurl = '{url}'\n{more}\n")
    };
    let entries = [
        entry("big", &gpu.url, "model = 'large'"),
        entry("x", &gpu.url, "model = 'larg'"),
        entry("gone", &closed_url(), ""),
    ];
    let (proxy, _file) = configured(&laptop, &entries.concat());
    let names = |route: &str, list_key: &str, key: &str| {
        let reply: Value = serde_json::from_str(&proxy.send(route, &[], "").text()).unwrap();
        Vec::from_iter(list(&reply[list_key]).iter().map(|entry| text(&entry[key]).to_string()))
    };
    assert_eq!(names("GET /v1/models", "data", "id"), ["small", "big", "x"]);
    assert_eq!(names("GET /api/tags", "models", "name"), ["small", "big", "x"]);
    proxy.logged(r#"model="larg" nearest="m""#);
    assert_eq!(proxy.post(Chat, &json!({"model": "gone", "messages": []})).status(), 502);
    assert_eq!(proxy.send("GET /_proxy/ready", &[], "").status(), 200);
    assert_has(
        proxy.send("GET /_proxy/metrics", &[], "").text(),
        &[&format!("backend_up{{backend=\"{}\"}} 1", gpu.url)],
    );
}

#[test]
fn set_and_remove_hold_in_each_wires_spelling() {
    let backend = serving("m");
    let settings = "[[models]]\nmatch = 'm'\nremove = ['top_k']\nset = { max_tokens = 99, extra = { a = 1 } }\n\
                    [[models]]\nmatch = '*'\nset = { max_tokens = 5, temperature = 0.5 }";
    let (proxy, _file) = configured(&backend, settings);
    for (wire, place, limit) in [
        (Chat, "", "max_tokens"),
        (Messages, "", "max_tokens"),
        (Responses, "", "max_output_tokens"),
        (Ollama, "/options", "num_predict"),
    ] {
        let own = json!({"top_k": 3, "extra": {"b": 2}});
        proxy.ask_with(
            (wire, false),
            merged(json!({"model": "m"}), if wire == Ollama { json!({"options": own}) } else { own }),
        );
        let sent: Value = serde_json::from_str(&backend.seen(wire.path())[0].text()).unwrap();
        let fields = sent.pointer(place).unwrap();
        let expected = [json!(99), json!(0.5), Value::Null, json!({"a": 1, "b": 2})];
        assert_eq!([limit, "temperature", "top_k", "extra"].map(|key| fields[key].clone()), expected);
    }
    proxy.logged("overridden=\"");
}

#[cfg(unix)]
#[test]
fn sighup_reloads_the_settings_unless_they_are_bad() {
    let (laptop, gpu) = (serving("small"), serving("large"));
    let (proxy, file) = configured(&laptop, "");
    let reload = |settings: &str, outcome: &str| {
        std::fs::write(file.path(), settings).unwrap();
        rustix::process::kill_process(
            rustix::process::Pid::from_child(&proxy.process),
            rustix::process::Signal::HUP,
        )
        .unwrap();
        proxy.logged(outcome);
        proxy.ask_with((Chat, false), json!({"model": "large"})).text
    };
    let entry = format!("threads = 2\n[[models]]\nmatch = 'large'\nurl = '{}'", gpu.url);
    assert_eq!(reload(&entry, "the settings were reloaded"), "large");
    proxy.logged(r#"only with a restart settings="threads""#);
    assert_eq!(
        reload("[[models]]\nmatch = 'large'\nset = { stream = true }", ":3: models.set: `stream`"),
        "large"
    );
}
