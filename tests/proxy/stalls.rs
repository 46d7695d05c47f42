//! What one client can cost the others.

use std::io::{BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::rig::*;

#[test]
fn the_longest_idle_connection_makes_way_and_a_busy_one_never_does() {
    let (proxy, _backend) = streaming_forever(&["limits_connections=4"]);
    let (_, _busy) = proxy.open(Chat);
    let mut idle = [(); 8].map(|()| TcpStream::connect(("127.0.0.1", proxy.port)).unwrap());
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0);
    idle[7].write_all(b"GET /_proxy/turns HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n").unwrap();
    assert_has(std::io::read_to_string(&idle[7]).unwrap(), &[r#""live_count":1"#]);
}

#[test]
fn a_small_reply_does_not_wait_for_clients_that_do_not_read() {
    let (proxy, backend) = start(&["limits_memory_bytes=8MiB", "tools_mode=native"], |exchange| {
        let is_large = exchange.request.text().contains("large");
        exchange.say(&*"word ".repeat(if is_large { 2_000_000 } else { 12_000 }));
    });
    let request = json!({"model": "large", "messages": []}).to_string();
    let mut first = http::open(proxy.port, "POST /v1/chat/completions", &[], request.as_bytes());
    Message::read_head(&mut first).unwrap();
    let _others =
        [(); 3].map(|()| http::open(proxy.port, "POST /v1/chat/completions", &[], request.as_bytes()));
    while backend.seen(Chat.path()).len() < 4 {
        std::thread::yield_now();
    }
    assert_eq!(proxy.ask_with((Chat, false), json!({})).text.len(), 60_000);
}

#[test]
fn a_connection_whose_body_has_hardly_begun_is_idle() {
    let (proxy, _backend) = start(&["limits_connections=4"], |exchange| exchange.say("Hi."));
    let mut slow = [(); 24].map(|()| {
        let mut stream = TcpStream::connect(("127.0.0.1", proxy.port)).unwrap();
        stream
            .write_all(b"POST /api/chat HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\n{")
            .unwrap();
        stream
    });
    assert_eq!(proxy.ask_with((Chat, false), json!({})).text, "Hi.");
    assert_eq!(slow[0].read(&mut [0]).unwrap_or(0), 0);
}

/// Sends a request's head, and `sent` bytes of its body once the proxy has asked for that.
fn unfinished(proxy: &Proxy, path: &str, body: &str, sent: usize) -> BufReader<TcpStream> {
    let mut stream = TcpStream::connect(("127.0.0.1", proxy.port)).unwrap();
    let headers = format!("host: localhost\r\nexpect: 100-continue\r\ncontent-length: {}", body.len());
    write!(stream, "POST {path} HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    let mut stream = BufReader::new(stream);
    assert_eq!(Message::read_head(&mut stream).unwrap().status(), 100);
    stream.get_mut().write_all(&body.as_bytes()[..sent]).unwrap();
    stream
}

fn streaming_forever(settings: &[&str]) -> (Proxy, Backend) {
    start(&[&["tools_mode=native"], settings].concat(), |exchange| {
        exchange.begin(Chat.stream_type());
        exchange.wait_for_close();
    })
}

fn padded(bytes: usize) -> String {
    json!({"model": "m", "messages": [], "padding": "a".repeat(bytes)}).to_string()
}

#[test]
fn unfinished_turns_hold_no_place_in_flight_and_need_one_to_finish() {
    // The last ones wait for memory.
    for (size, sent) in [(50_000, 1), (50_000, 40_000), (40_000_000, 40_000)] {
        let (proxy, _backend) = streaming_forever(&["limits_in_flight=2"]);
        let body = padded(size);
        let mut slow = [(); 4].map(|()| unfinished(&proxy, Chat.path(), &body, sent));
        let busy = [(); 2].map(|()| proxy.open(Chat));
        assert!(busy.iter().all(|(head, _)| head.status() == 200), "{size} {sent}");

        slow[0].get_mut().write_all(&body.as_bytes()[sent..]).unwrap();
        assert_eq!(Message::read_head(&mut slow[0]).unwrap().status(), 503, "{size} {sent}");
    }
}

#[test]
fn stalled_uploads_make_way_when_every_connection_is_busy() {
    let settings = ["limits_connections=4", "limits_body_timeout=1h"];
    let (proxy, _backend) = start(&settings, |exchange| exchange.say("Hi."));
    let mut stalled = Vec::new();
    // That is as many as the limit and the spare connections together.
    while stalled.len() < 20 {
        stalled.push(unfinished(&proxy, Chat.path(), &padded(100_000), 40_000));
        // Until the proxy has read those bytes, the next connection would close this one as idle.
        std::thread::sleep(Duration::from_millis(100));
        stalled.retain(is_open);
    }
    assert_eq!(proxy.ask_with((Chat, false), json!({})).text, "Hi.");
    assert!(!stalled.iter().all(is_open), "the limit was passed");
}

fn is_open(stream: &BufReader<TcpStream>) -> bool {
    let stream = stream.get_ref();
    stream.set_nonblocking(true).unwrap();
    let is_waiting = stream.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
    stream.set_nonblocking(false).unwrap();
    is_waiting
}

#[test]
fn requests_in_flight_leave_the_spare_connections_to_refusals_and_health_checks() {
    let (proxy, _backend) = streaming_forever(&["limits_connections=4"]);
    let busy = [(); 4].map(|()| proxy.open(Chat));
    assert!(busy.iter().all(|(head, _)| head.status() == 200));
    assert_eq!(proxy.open(Chat).0.status(), 503);
    assert_eq!(proxy.send("GET /_proxy/health", &[], "").status(), 200);
}

#[test]
fn a_refused_upload_that_is_still_coming_is_idle() {
    let (proxy, _backend) = streaming_forever(&["limits_connections=1"]);
    let _busy = proxy.open(Chat);
    let mut refused = TcpStream::connect(("127.0.0.1", proxy.port)).unwrap();
    write!(refused, "POST /v1/embeddings HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\n{{")
        .unwrap();
    let mut refused = BufReader::new(refused);
    assert_eq!(Message::read_head(&mut refused).unwrap().status(), 503);
    assert_eq!(proxy.send("GET /_proxy/health", &[], "").status(), 200);

    _ = refused
        .get_mut()
        .write_all(b"12345678GET /_proxy/health HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n");
    let rest = std::io::read_to_string(refused).unwrap_or_default();
    assert!(!rest.contains("200 OK"), "it was not closed to make room: {rest}");
}

#[test]
fn headers_may_take_64_kib() {
    let (proxy, _backend) = start(&[], |exchange| exchange.say("Hi."));
    for (size, status) in [(63 << 10, 200), (65 << 10, 431)] {
        let header = format!("x-padding: {}", "a".repeat(size));
        let mut stream = http::open(proxy.port, "GET /_proxy/health", &[&header], b"");
        assert_eq!(Message::read_head(&mut stream).unwrap().status(), status);
    }
}

#[test]
fn unfinished_forwarded_bodies_leave_places_for_turns() {
    let (proxy, _backend) = streaming_forever(&["limits_in_flight=4"]);
    let _slow = [(); 3].map(|()| unfinished(&proxy, "/v1/embeddings", &padded(100), 1));

    // This client reads only once it has sent everything.
    let (mut refused, body) = (TcpStream::connect(("127.0.0.1", proxy.port)).unwrap(), padded(20_000_000));
    let headers = format!("host: localhost\r\ncontent-length: {}", body.len());
    write!(refused, "POST /v1/embeddings HTTP/1.1\r\n{headers}\r\n\r\n{body}").unwrap();
    assert_eq!(Message::read_head(&mut BufReader::new(refused)).unwrap().status(), 503);
    assert_eq!(proxy.open(Chat).0.status(), 200);
}

#[test]
fn stalled_uploads_in_the_queue_for_memory_do_not_each_get_time_afresh() {
    let (proxy, _backend) = start(&["limits_memory_bytes=8MiB"], |exchange| exchange.say("Hi."));
    // With five seconds each, five at a time, these would outlast a request's patience.
    let _stalled = [(); 150].map(|()| unfinished(&proxy, Chat.path(), &padded(100_000), 40_000));
    assert_eq!(proxy.ask_with((Chat, false), json!({"padding": "a".repeat(100_000)})).text, "Hi.");
}

#[test]
fn a_packed_request_takes_room_for_its_size_and_not_for_the_largest() {
    let (proxy, _backend) = streaming_forever(&["limits_memory_bytes=64MiB"]);
    let request = json!({"model": "m", "stream": true, "messages": [], "padding": "a".repeat(1_500_000)});
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(request.to_string().as_bytes()).unwrap();
    let (packed, headers) = (packer.finish().unwrap(), ["content-encoding: gzip"]);
    let _open = [(); 4].map(|()| {
        let mut stream = http::open(proxy.port, "POST /v1/chat/completions", &headers, &packed);
        assert_eq!(Message::read_head(&mut stream).unwrap().status(), 200);
        stream
    });
}
