//! The proxy as a process, and what the tests say to it.

mod answer;
mod backend;
pub mod http;
mod wires;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

pub use answer::Answer;
pub use backend::{Backend, Exchange};
pub use http::Message;
pub use serde_json::{Value, json};
pub use wires::Wire::{self, *};
pub use wires::{Said, every_way, list, merged, text};

pub const CALL: &str = r#"<tool_call>{"name": "search", "arguments": {"query": "tides"}}</tool_call>"#;

pub fn tools() -> [Value; 2] {
    ["search", "other"].map(|name| json!({"name": name, "parameters": {"type": "object", "properties": {"query": {"type": "string"}}}}))
}

/// What [`CALL`] becomes.
pub fn called() -> [Value; 1] {
    [json!({"name": "search", "arguments": {"query": "tides"}})]
}

/// Says these things in turn on each route, and then the last for ever.
pub fn saying<S: Into<Said> + Clone + Send + Sync + 'static>(
    script: &[S],
) -> impl Fn(&mut Exchange) + Send + Sync + use<S> {
    let script = script.to_vec();
    move |exchange| exchange.say(script[exchange.round.min(script.len() - 1)].clone())
}

/// Has `answer`'s backend also describe itself as Ollama does.
pub fn ollama(
    has_tools: bool,
    answer: impl Fn(&mut Exchange) + Send + Sync,
) -> impl Fn(&mut Exchange) + Send + Sync {
    let capabilities = if has_tools { json!(["completion", "tools"]) } else { json!(["completion"]) };
    move |exchange| match exchange.path() {
        "/api/show" => {
            exchange.json(200, json!({"capabilities": capabilities, "system": "From the Modelfile."}))
        }
        _ => answer(exchange),
    }
}

/// The program, with `settings` such as `tools_mode=prompt`. A name in capitals is set as it is.
pub fn command(settings: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_toolcall-proxy"));
    command
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| name == "SystemRoot"))
        .current_dir(env!("CARGO_TARGET_TMPDIR"));
    for (key, value) in settings.iter().map(|setting| setting.split_once('=').unwrap()) {
        let prefix = if key.starts_with(char::is_uppercase) { "" } else { "TOOLCALL_PROXY_" };
        command.env(format!("{prefix}{}", key.to_uppercase()), value);
    }
    command
}

pub fn run(arguments: &[&str], settings: &[&str], input: &[u8]) -> Output {
    let mut command = command(settings);
    let mut child = command
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    _ = child.stdin.take().unwrap().write_all(input);
    child.wait_with_output().unwrap()
}

#[track_caller]
pub fn assert_has(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text}");
    }
}

pub struct Proxy {
    pub port: u16,
    pub process: Child,
    log: Arc<(Mutex<String>, Condvar)>,
}

pub fn start(settings: &[&str], answer: impl Fn(&mut Exchange) + Send + Sync + 'static) -> (Proxy, Backend) {
    let backend = Backend::start(answer);
    (Proxy::start(&backend.url, settings), backend)
}

impl Proxy {
    pub fn start(upstream: &str, settings: &[&str]) -> Self {
        Self::spawn(command(settings).args(["--listen", "0", "--upstream", upstream]))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let mut process = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(process.stderr.take().unwrap()).lines();
        let mut proxy = Self { port: 0, process, log: Arc::default() };
        let log = proxy.log.clone();
        std::thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                log.0.lock().unwrap().extend([&line, "\n"]);
                log.1.notify_all();
            }
        });
        let marker = "listening on http://127.0.0.1:";
        proxy.port = proxy
            .logged(marker)
            .split(marker)
            .nth(1)
            .unwrap()
            .split([' ', '"', '\n'])
            .next()
            .unwrap()
            .parse()
            .unwrap();
        proxy
    }

    /// Waits for the log to hold `words`, and returns all of it.
    #[track_caller]
    pub fn logged(&self, words: &str) -> String {
        let (log, _) = self
            .log
            .1
            .wait_timeout_while(self.log.0.lock().unwrap(), Duration::from_secs(30), |log| {
                !log.contains(words)
            })
            .unwrap();
        assert_has(&log, &[words]);
        log.clone()
    }

    pub fn send(&self, request: &str, headers: &[&str], body: impl AsRef<[u8]>) -> Message {
        Message::read(&mut http::open(self.port, request, headers, body.as_ref())).unwrap()
    }

    pub fn post(&self, wire: Wire, request: &Value) -> Message {
        self.send(&format!("POST {}", wire.path()), &[], request.to_string())
    }

    /// Starts a streamed request with the usual tools, and reads the head of its reply.
    pub fn open(&self, wire: Wire) -> (Message, BufReader<std::net::TcpStream>) {
        let request = wire.request("go", &tools(), true).to_string();
        let mut reader = http::open(self.port, &format!("POST {}", wire.path()), &[], request.as_bytes());
        (Message::read_head(&mut reader).unwrap(), reader)
    }

    pub fn ask(&self, wire: Wire, request: &Value) -> Answer {
        wire.read(&self.post(wire, request))
    }

    /// Asks with the usual tools, and `more` fields.
    pub fn ask_with(&self, (wire, stream): (Wire, bool), more: Value) -> Answer {
        self.ask(wire, &merged(wire.request("go", &tools(), stream), more))
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
