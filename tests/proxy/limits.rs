//! Bounds on what all requests together can hold, and on clients that stall.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::rig::*;

fn large_request(bytes: usize) -> Value {
    Chat.request(&"a".repeat(bytes), &tools(), false)
}

/// Sends the head of a request that declares `bytes`, and `sent` of them.
fn stall(proxy: &Proxy, bytes: usize, sent: usize) -> std::net::TcpStream {
    let mut socket = std::net::TcpStream::connect(("127.0.0.1", proxy.port)).unwrap();
    write!(socket, "POST {} HTTP/1.1\r\ncontent-length: {bytes}\r\n\r\n{}", Chat.path(), " ".repeat(sent))
        .unwrap();
    socket
}

#[test]
fn requests_larger_than_the_budget_are_served_one_at_a_time() {
    static AT_ONCE: AtomicUsize = AtomicUsize::new(0);
    static MOST: AtomicUsize = AtomicUsize::new(0);
    let (proxy, _backend) = start(&["limits_memory_bytes=1MiB", "tools_mode=native"], |exchange| {
        MOST.fetch_max(AT_ONCE.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
        std::thread::sleep(std::time::Duration::from_millis(50));
        AT_ONCE.fetch_sub(1, Ordering::SeqCst);
        exchange.say(CALL);
    });
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| assert_eq!(proxy.ask(Chat, &large_request(1 << 20)).calls, called()));
        }
    });
    assert_eq!(MOST.load(Ordering::SeqCst), 1);
}

#[test]
fn a_stalled_upload_keeps_no_small_request_waiting_and_gives_way_to_a_large_one() {
    let (proxy, _backend) = start(&["limits_memory_bytes=1MiB", "limits_body_timeout=1h"], saying(&[CALL]));
    let stalled = stall(&proxy, 2 << 20, 64 << 10);
    assert_eq!(proxy.ask_with((Chat, true), json!({})).calls, called());
    assert_eq!(proxy.ask(Chat, &large_request(1 << 20)).calls, called());
    let refusal = Message::read(&mut std::io::BufReader::new(stalled)).unwrap();
    assert_eq!(refusal.status(), 408);
    assert_has(refusal.text(), &["limits.memory_bytes"]);
}

#[test]
fn large_replies_all_finish_under_a_tiny_budget() {
    let query = "a".repeat(600_000);
    let reply = &*CALL.replace("tides", &query).leak();
    let (proxy, _backend) = start(&["limits_memory_bytes=64KiB"], move |exchange| match exchange.path() {
        "/v1/chat/completions" if exchange.request.json()["stream"] == true => {
            exchange.begin(Chat.stream_type());
            for piece in reply.as_bytes().chunks(50_000).map(|piece| str::from_utf8(piece).unwrap()) {
                let chunk = json!({"id": "c", "object": "chat.completion.chunk", "created": 1, "choices": [{"index": 0, "delta": {"content": piece}}]});
                exchange.write(format!("data: {chunk}\n\n"));
            }
            exchange.write("data: [DONE]\n\n");
            exchange.end();
        }
        _ => exchange.say(reply),
    });
    let (proxy, query) = (&proxy, &query);
    std::thread::scope(|scope| {
        for stream in [true, false, true, false] {
            scope.spawn(move || {
                assert!(proxy.ask_with((Chat, stream), json!({})).calls[0]["arguments"]["query"] == *query)
            });
        }
    });
}

#[test]
fn a_request_of_too_many_parts_or_choices_is_refused_in_clear_words() {
    let (proxy, backend) = start(&[], saying(&[CALL]));
    let parts = json!({"messages": [{"role": "user", "content": vec![0; 600_000]}]});
    assert_has(proxy.ask_with((Chat, false), parts).error.unwrap(), &["500000 JSON values"]);
    let choice =
        json!({"type": "allowed_tools", "mode": "auto", "tools": vec![json!({"name": "search"}); 2000]});
    assert_has(proxy.ask_with((Chat, false), json!({"tool_choice": choice})).error.unwrap(), &["1024 tools"]);
    assert!(backend.seen(Chat.path()).is_empty());
    assert_eq!(proxy.ask(Chat, &Chat.request(&",[{".repeat(600_000), &tools(), false)).calls, called());
}

#[test]
fn a_call_that_could_fail_in_a_million_ways_gets_one_fault() {
    let names: Vec<_> = (0..2000).map(|number| format!("e{number}")).collect();
    let tool =
        json!({"name": "search", "parameters": {"properties": {"query": {"items": {"required": names}}}}});
    let reply = &*CALL.replace(r#""tides""#, &json!(vec![json!({}); 500]).to_string()).leak();
    let (proxy, _backend) = start(&[], saying(&[reply]));
    assert_eq!(proxy.ask(Chat, &Chat.request("go", &[tool], false)).calls.len(), 1);
    proxy.logged(r#"failed_checks="other:1""#);
}

#[test]
fn a_client_that_never_reads_loses_its_place() {
    let (proxy, _backend) = start(&["limits_write_timeout=200ms", "tools_mode=native"], |exchange| {
        exchange.begin(Chat.stream_type());
        let chunk =
            format!("data: {}\n\n", json!({"choices": [{"delta": {"content": "word ".repeat(2000)}}]}));
        while exchange.write(&chunk) {}
    });
    let _unread = proxy.open(Chat);
    assert_has(proxy.logged(r#"outcome="cancelled""#), &["limits.write_timeout"]);
}

#[test]
#[cfg(unix)]
fn at_shutdown_a_stream_gets_its_held_text_and_an_error() {
    for wire in [Chat, Ollama, Messages, Responses] {
        let (mut proxy, _backend) =
            start(&["limits_shutdown_timeout=100ms", "tools_mode=native"], move |exchange| {
                exchange.begin(wire.stream_type());
                let frames = wire.frames(&CALL.into());
                let last = frames.len() / 2;
                exchange.write(frames[..last].concat());
                exchange.wait_for_close();
            });
        let (mut reply, mut reader) = proxy.open(wire);
        let started = Instant::now();
        while proxy.send("GET /_proxy/turns", &[], "").json()["live"][0]["state"] != "holding" {
            assert!(started.elapsed() < Duration::from_secs(30), "the call was never held");
            std::thread::sleep(Duration::from_millis(5));
        }
        std::process::Command::new("sh")
            .args(["-c", &format!("kill {}", proxy.process.id())])
            .status()
            .unwrap();
        reply.read_rest(&mut reader).unwrap();
        assert_has(reply.text(), &["<tool_call>", "shutting down"]);
        assert!(wire.read(&reply).calls.is_empty() && proxy.process.wait().unwrap().success());
        proxy.logged(r#"outcome="failed""#);
    }
}

#[test]
fn a_log_that_no_one_reads_is_dropped_and_counted() {
    let backend = Backend::start(saying(&[&*"a".repeat(1 << 10).leak()]));
    let mut command = command(&["log_content=true"]);
    let mut process = command
        .args(["--listen", "0", "--upstream", &backend.url])
        .stderr(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let mut log = std::io::BufReader::new(process.stderr.take().unwrap());
    let mut line = String::new();
    std::io::BufRead::read_line(&mut log, &mut line).unwrap();
    let port = line.split("127.0.0.1:").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    let send = |request: &str, body: String| {
        Message::read(&mut http::open(port, request, &[], body.as_bytes())).unwrap()
    };
    // Each turn logs several lines, so these fill both the pipe and the queue.
    let statuses: Vec<_> =
        (0..400).map(|_| send("POST /v1/chat/completions", large_request(1).to_string()).status()).collect();
    let metrics = send("GET /_proxy/metrics", String::new()).text();
    process.kill().and(process.wait()).unwrap();
    assert_eq!(statuses, [200; 400]);
    assert!(metrics.contains("dropped_log_lines_total ") && !metrics.contains("dropped_log_lines_total 0"));
}
