//! A scripted server on loopback.

use std::io::{BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::Value;

use super::http::Message;

pub trait Socket: Read + Write {}
impl<T: Read + Write> Socket for T {}

pub struct Backend {
    pub url: String,
    seen: Arc<Mutex<Vec<Message>>>,
}

/// One request, with the means to answer it.
pub struct Exchange<'a> {
    pub request: Message,
    /// How many earlier requests had the same target.
    pub round: usize,
    pub socket: &'a mut dyn Socket,
    /// The connection is closed after an answer that is left unfinished.
    is_complete: bool,
}

impl Backend {
    pub fn start(answer: impl Fn(&mut Exchange) + Send + Sync + 'static) -> Self {
        Self::wrapped(|socket| socket, answer)
    }

    pub fn wrapped<S: Socket + Send + 'static>(
        wrap: impl Fn(std::net::TcpStream) -> S + Send + 'static,
        answer: impl Fn(&mut Exchange) + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let backend =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), seen: Arc::default() };
        let (seen, answer) = (backend.seen.clone(), Arc::new(answer));
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                socket.set_nodelay(true).unwrap();
                let (mut reader, seen, answer) = (BufReader::new(wrap(socket)), seen.clone(), answer.clone());
                thread::spawn(move || {
                    while let Ok(request) = Message::read(&mut reader) {
                        // Every proxy asks this once, and no script is about it.
                        if request.header("user-agent") == "toolcall-proxy (starting)" {
                            let models = r#"{"data": [{"id": "m"}]}"#;
                            let socket = reader.get_mut();
                            let mut exchange = Exchange { request, round: 0, socket, is_complete: false };
                            return exchange.whole(200, &["connection: close"], models);
                        }
                        let mut seen = seen.lock().unwrap();
                        let round =
                            seen.iter().filter(|earlier| earlier.target() == request.target()).count();
                        seen.push(request.clone());
                        drop(seen);
                        let mut exchange =
                            Exchange { request, round, socket: reader.get_mut(), is_complete: false };
                        answer(&mut exchange);
                        if !exchange.is_complete {
                            break;
                        }
                    }
                });
            }
        });
        backend
    }

    /// The requests so far whose target starts with `prefix`.
    pub fn seen(&self, prefix: &str) -> Vec<Message> {
        self.seen
            .lock()
            .unwrap()
            .iter()
            .filter(|request| request.target().starts_with(prefix))
            .cloned()
            .collect()
    }

    pub fn asked(&self, prefix: &str) -> Vec<Value> {
        self.seen(prefix).iter().map(Message::json).collect()
    }
}

impl Exchange<'_> {
    pub fn path(&self) -> &str {
        self.request.target().split('?').next().unwrap()
    }

    pub fn whole(&mut self, status: u16, headers: &[&str], body: impl AsRef<[u8]>) {
        let head: String = headers.iter().flat_map(|line| [line, "\r\n"]).collect();
        let head = format!("HTTP/1.1 {status} X\r\n{head}content-length: {}\r\n\r\n", body.as_ref().len());
        self.is_complete = self.socket.write_all(&[head.as_bytes(), body.as_ref()].concat()).is_ok();
    }

    pub fn json(&mut self, status: u16, body: impl ToString) {
        self.whole(status, &["content-type: application/json"], body.to_string());
    }

    pub fn begin(&mut self, kind: &str) {
        _ = write!(
            self.socket,
            "HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ntransfer-encoding: chunked\r\n\r\n"
        );
    }

    /// Says whether the other end is still there.
    pub fn write(&mut self, data: impl AsRef<[u8]>) -> bool {
        let data = data.as_ref();
        self.socket.write_all(&[format!("{:x}\r\n", data.len()).as_bytes(), data, b"\r\n"].concat()).is_ok()
    }

    pub fn end(&mut self) {
        self.is_complete = self.write("");
    }

    /// Blocks until the other end closes the connection.
    pub fn wait_for_close(&mut self) {
        _ = self.socket.read(&mut [0]);
    }
}
