//! What faults and limits do.

use std::io::{Read, Write};
use std::sync::mpsc;
use std::time::Duration;

use crate::rig::*;

/// Whether a frame of any wire carries a piece of the text.
fn is_token(frame: &str) -> bool {
    [r#""delta":{"content""#, r#""done":false"#, "text_delta", "output_text.delta"]
        .iter()
        .any(|sign| frame.contains(sign))
}

/// Streams the start of a call, and then does `then`.
fn partway(then: impl Fn(&mut Exchange) + Send + Sync) -> impl Fn(&mut Exchange) + Send + Sync {
    move |exchange| {
        let Some(wire) = Wire::at(exchange.path()) else { return exchange.say("") };
        let frames = wire.frames(&format!("Hi. {CALL}").as_str().into());
        let last_token = frames.iter().rposition(|frame| is_token(frame)).unwrap();
        exchange.begin(wire.stream_type());
        exchange.write(frames[..=last_token].concat());
        then(exchange);
    }
}

#[test]
fn a_backend_that_is_down_or_hangs_up_is_a_502_and_is_asked_once() {
    let (hanging_up, backend) = start(&["tools_mode=native"], |_| {});
    // The port is ours and nothing listens on it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let down = Proxy::start(&socket.local_addr().unwrap().to_string(), &[]);
    for (wire, stream) in every_way() {
        for (proxy, words) in [(&down, "check that it is running"), (&hanging_up, &backend.url)] {
            let reply = proxy.post(wire, &wire.request("go", &tools(), stream));
            assert_eq!(reply.status(), 502);
            assert_has(wire.read(&reply).error.unwrap(), &[words]);
        }
    }
    assert_eq!(backend.seen("/").len(), 8);
    assert_eq!(
        ["health", "ready"].map(|route| down.send(&format!("GET /_proxy/{route}"), &[], "").status()),
        [200, 503]
    );
}

#[test]
fn a_stream_that_breaks_ends_or_stalls_gives_its_text_and_an_error() {
    let endings: [(fn(&mut Exchange), _); 3] = [
        (|_| {}, "broke"),
        (|exchange| exchange.end(), "ended before"),
        (|exchange| exchange.wait_for_close(), "silence_timeout"),
    ];
    for (ending, words) in endings {
        let limit = if words == "silence_timeout" {
            "limits_silence_timeout=2s"
        } else {
            "limits_silence_timeout=1h"
        };
        let (proxy, _backend) = start(&[limit], partway(ending));
        for way in every_way().filter(|(_, stream)| *stream) {
            let answer = proxy.ask_with(way, json!({}));
            assert_eq!((answer.text, answer.calls.len()), (format!("Hi. {CALL}"), 0), "{way:?}");
            assert_has(answer.error.unwrap(), &[words]);
        }
    }
}

#[test]
fn a_lost_frame_cannot_change_a_value() {
    // Without this token the call is still valid, and searches for something else.
    const LOST: &str = "tid";
    let (proxy, _backend) = start(&[], |exchange| {
        let mut frames = Chat.frames(&CALL.into());
        let frame =
            frames.iter_mut().find(|frame| frame.contains(&format!(r#""content":"{LOST}""#))).unwrap();
        *frame = frame.replace("}]}", "");
        exchange.whole(200, &["content-type: text/event-stream"], frames.concat());
    });
    let mut reply = proxy.post(Chat, &Chat.request("go", &tools(), true));
    // The broken frame may be passed on, and a strict client would stop at it.
    let body = reply.text();
    reply.body = body
        .split_inclusive("\n\n")
        .filter(|frame| !frame.contains(&format!(r#""{LOST}""#)))
        .collect::<String>()
        .into();
    let answer = Chat.read(&reply);
    assert!(answer.calls.is_empty(), "{body}");
    assert_eq!(answer.text, CALL.replace(LOST, ""));
    proxy.logged("unreadable_frames=1");
}

#[test]
fn a_client_that_leaves_cancels_the_backend() {
    let (closed, seen) = mpsc::sync_channel(1);
    let (proxy, _backend) =
        start(&[], partway(move |exchange| (exchange.wait_for_close(), closed.send(()).unwrap()).1));
    drop(proxy.open(Chat));
    seen.recv_timeout(Duration::from_secs(30)).unwrap();
    proxy.logged(r#"outcome="cancelled""#);
}

#[test]
fn each_size_limit_refuses_in_its_own_name() {
    let long = format!("{}{}", CALL.split_once("tides").unwrap().0, "a".repeat(9000));
    for (setting, stream, status) in
        [("request_bytes=100", true, 413), ("frame_bytes=100", true, 200), ("reply_bytes=5KB", false, 502)]
    {
        let (proxy, _backend) = start(&[&format!("limits_{setting}")], saying(&[Said::from(&*long)]));
        let reply = proxy.post(Chat, &Chat.request("go", &tools(), stream));
        assert_eq!(reply.status(), status);
        assert_has(Chat.read(&reply).error.unwrap(), &[setting.split('=').next().unwrap()]);
    }
    let (proxy, _backend) = start(&["limits_held_bytes=5KB"], saying(&[Said::from(&*long)]));
    assert_eq!(proxy.ask_with((Chat, true), json!({})).text, long);
    proxy.logged("too_large");
    assert_eq!(proxy.send("POST /api/chat", &["content-length: 9999999999"], "").status(), 413);
}

#[test]
fn one_request_too_many_is_told_to_retry() {
    let (proxy, _backend) = start(&["limits_in_flight=1"], partway(|exchange| exchange.wait_for_close()));
    let _open = proxy.open(Chat);
    let reply = proxy.send("GET /v1/models", &[], "");
    assert_eq!((reply.status(), reply.header("retry-after")), (503, "1"));
    assert_has(proxy.send("GET /_proxy/metrics", &[], "").text(), &["toolcall_proxy_open_streams 1"]);
}

#[test]
fn slow_clients_and_a_silent_backend_are_cut_off() {
    let (proxy, _backend) = start(&["limits_header_timeout=1s", "limits_body_timeout=200ms"], |exchange| {
        exchange.wait_for_close()
    });
    let mut socket = std::net::TcpStream::connect(("127.0.0.1", proxy.port)).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    socket.write_all(b"GET / HTTP/1.1\r\nhost").unwrap();
    socket.read_to_end(&mut Vec::new()).unwrap();

    let (silent, _backend) = start(&["limits_silence_timeout=200ms"], |exchange| exchange.wait_for_close());
    for request in ["POST /api/chat", "POST /api/embed"] {
        assert_eq!(proxy.send(request, &["content-length: 9"], "{").status(), 408);
        assert_eq!(silent.send(request, &[], "{}").status(), 504);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_backend_that_never_accepts_is_given_up_on() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let (socket, _context) = (tokio::net::TcpSocket::new_v4().unwrap(), runtime.enter());
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    // With its backlog full, Linux lets further connections hang.
    let listener = socket.listen(0).unwrap();
    let address = listener.local_addr().unwrap();
    let _queued: Vec<_> =
        (0..3).map(|_| std::net::TcpStream::connect_timeout(&address, Duration::from_millis(200))).collect();
    let reply =
        Proxy::start(&address.to_string(), &["limits_connect_timeout=200ms"]).send("GET /v1/models", &[], "");
    assert_has(reply.text(), &["cannot reach the backend"]);
}

#[cfg(unix)]
#[test]
fn sigterm_lets_a_stream_finish() {
    let (go, wait) = mpsc::sync_channel(1);
    let wait = std::sync::Mutex::new(wait);
    let finish = move |exchange: &mut Exchange| {
        if wait.lock().unwrap().recv().is_ok() {
            exchange.write(Chat.frames(&"".into())[1..].concat());
            exchange.end();
        }
    };
    let (mut proxy, _backend) = start(&["limits_shutdown_timeout=1m"], partway(finish));
    let (mut reply, mut reader) = proxy.open(Chat);
    std::process::Command::new("sh")
        .args(["-c", &format!("kill -TERM {}", proxy.process.id())])
        .status()
        .unwrap();
    proxy.logged("stopping");
    go.send(()).unwrap();
    reply.read_rest(&mut reader).unwrap();
    assert_eq!(Chat.read(&reply).calls, called());
    assert!(proxy.process.wait().unwrap().success());
}
