//! The backend's key never reaches a client.

use crate::rig::*;

const KEY: &str = "sk-4f9a/1c07+be52=d368";

fn with_key(key: &str, answer: impl Fn(&mut Exchange) + Send + Sync + 'static) -> (Proxy, Backend) {
    start(&[&format!("upstream_api_key={key}")], answer)
}

/// The replies on a rewritten route and on a forwarded one.
fn both_routes(proxy: &Proxy, stream: bool) -> [Message; 2] {
    [proxy.post(Chat, &Chat.request("go", &tools(), stream)), proxy.send("GET /v1/models", &[], "")]
}

#[test]
fn an_error_loses_the_key_under_any_status_and_in_a_stream() {
    for key in [KEY, "open/sesame"] {
        let error = json!({"error": {"message": format!("bad {key}")}}).to_string().replace('/', r"\/");
        for (status, stream) in [(200, true), (200, false), (401, false)] {
            let error = error.clone();
            let (proxy, _backend) = with_key(key, move |exchange| {
                if !stream {
                    return exchange.json(status, &error);
                }
                exchange.begin("text/event-stream");
                format!("data: {error}\n\n").bytes().for_each(|byte| _ = exchange.write([byte]));
                exchange.end();
            });
            for reply in both_routes(&proxy, stream) {
                assert_has(reply.text(), &["bad [key]"]);
            }
        }
    }
}

#[test]
fn the_head_and_a_body_that_is_not_utf8_lose_the_url_s_credentials() {
    let backend = Backend::start(|exchange| {
        let (target, login) = (exchange.request.target(), exchange.request.header("authorization"));
        let quoted = format!("{target} {} p@ssword", login.trim_start_matches("Basic "));
        let head = format!("HTTP/1.1 401 {quoted}\r\nwww-authenticate: {quoted}\r\n\r\n");
        _ = exchange.socket.write_all(&[head.as_bytes(), b"\xff", quoted.as_bytes()].concat());
    });
    let url = format!("{}/v1?key=open%2Fsesame", backend.url.replace("//", "//me:p%40ssword@"));
    for reply in both_routes(&Proxy::start(&url, &[]), false) {
        assert_eq!(reply.line, "HTTP/1.1 401 Unauthorized");
        assert_has(reply.header("www-authenticate"), &["?key=[key] [key]= [key]"]);
        assert_has(reply.text(), &["?key=[key] [key]= [key]"]);
    }
}

#[test]
fn a_compressed_reply_is_unpacked_or_withheld() {
    // "bad " and the key.
    const GZIP: &[u8] = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\x4b\x4a\x4c\x51\x28\xce\xd6\x35\x49\xb3\
        \x4c\xd4\x37\x4c\x36\x30\xd7\x4e\x4a\x35\x35\xb2\x4d\x31\x36\xb3\x00\x00\x94\x2e\
        \x53\x9d\x1a\x00\x00\x00";
    let (proxy, backend) = with_key(KEY, |exchange| {
        let encoding = if exchange.path() == "/br" { "br" } else { "gzip" };
        exchange.whole(401, &[&format!("content-encoding: {encoding}")], GZIP);
    });
    for reply in both_routes(&proxy, false) {
        assert_eq!((&*reply.text(), reply.header("content-encoding")), ("bad [key]", ""));
    }
    let reply = proxy.send("GET /br", &["accept-encoding: br, gzip"], "");
    assert_eq!((reply.status(), backend.seen("/br")[0].header("accept-encoding")), (401, "gzip"));
    assert_has(reply.text(), &["was not asked for"]);
}

#[test]
fn a_download_keeps_its_length_and_is_not_buffered() {
    let (proxy, _backend) = with_key(KEY, |exchange| {
        _ = write!(
            exchange.socket,
            "HTTP/1.1 200 OK\r\ncontent-length: 99999\r\n\r\n{{\"error\": \"{KEY}\"}}\n"
        );
        exchange.wait_for_close();
    });
    let (mut reader, mut line) = (http::open(proxy.port, "GET /file", &[], b""), String::new());
    assert_eq!(Message::read_head(&mut reader).unwrap().header("content-length"), "99999");
    std::io::BufRead::read_line(&mut reader, &mut line).unwrap();
    assert_eq!(line, format!("{{\"error\": \"{:*<1$}\"}}\n", "[key]", KEY.len()));
}

#[test]
fn a_key_changes_no_good_reply() {
    for key in ["sesame", KEY] {
        let arguments = json!({"query": key, "error": key});
        let said = Said { native: Some(("search", arguments.clone())), ..key.into() };
        let (proxy, _backend) = with_key(key, move |exchange| match exchange.path() {
            "/v1/models" => exchange.json(200, json!({"data": [{"owned_by": key}]})),
            _ => exchange.say(said.clone()),
        });
        for way in every_way() {
            let answer = proxy.ask_with(way, json!({}));
            assert_eq!((&*answer.text, &answer.calls[0]["arguments"]), (key, &arguments), "{way:?}");
        }
        assert_eq!(proxy.send("GET /v1/models", &[], "").json()["data"][0]["owned_by"], key);
    }
}
