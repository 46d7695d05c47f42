//! What passes unchanged.

use std::sync::{Arc, Barrier};

use crate::rig::*;

#[test]
fn other_routes_pass_byte_for_byte_at_any_size() {
    let blob: Vec<u8> = (0..=255).cycle().take(3 << 20).collect();
    let (proxy, backend) = start(&["limits_request_bytes=1KiB"], |exchange| {
        let body = exchange.request.body.clone();
        exchange.whole(201, &["set-cookie: a=1", "set-cookie: b=2", "keep-alive: timeout=5"], body);
    });
    let headers = [
        "authorization: Bearer theirs",
        "connection: x-hop",
        "x-hop: 1",
        "x-own: 2",
        "origin: https://site.test",
    ];
    let reply = proxy.send("PUT /api/blobs/sha256:a%2Fb?x=%20", &headers, &blob);
    assert!(reply.status() == 201 && reply.body == blob && reply.header("keep-alive").is_empty());
    assert_eq!(reply.headers.iter().filter(|(name, _)| name == "set-cookie").count(), 2);

    let seen = &backend.seen("/api/blobs/sha256:a%2Fb?x=%20")[0];
    let header = ["authorization", "x-hop", "x-own", "origin", "host"].map(|name| seen.header(name));
    assert_eq!(header, ["Bearer theirs", "", "2", "https://site.test", &backend.url[7..]]);
}

#[test]
fn progress_is_passed_on_as_it_comes() {
    let seen = Arc::new(Barrier::new(2));
    let waited = seen.clone();
    let (proxy, _backend) = start(&[], move |exchange| {
        exchange.begin("application/x-ndjson");
        exchange.write("{\"status\":\"pulling\"}\n");
        waited.wait();
        exchange.end();
    });
    let mut reader = http::open(proxy.port, "POST /api/pull", &[], b"{}");
    let mut reply = Message::read_head(&mut reader).unwrap();
    reply.read_chunk(&mut reader).unwrap();
    assert_eq!(reply.json()["status"], "pulling");
    seen.wait();
}

#[test]
fn errors_redirects_and_preflights_pass() {
    for (request, status, header) in [
        ("POST /v1/chat/completions", 429, "retry-after: 7"),
        ("POST /v1/messages", 307, "location: /elsewhere"),
        ("OPTIONS /api/chat", 200, "access-control-allow-origin: *"),
    ] {
        let (proxy, backend) = start(&[], move |exchange| exchange.whole(status, &[header], "not JSON"));
        let (reply, (name, value)) = (proxy.send(request, &[], "{}"), header.split_once(": ").unwrap());
        assert_eq!(
            (reply.status(), reply.header(name), &*reply.text(), backend.seen("/").len()),
            (status, value, "not JSON", 1)
        );
    }
}

#[test]
fn a_request_is_unpacked_and_read_or_else_refused_with_the_cause() {
    let (proxy, backend) = start(&["limits_request_bytes=4KiB"], saying(&[CALL]));
    let send = |headers: &[&str], body: &[u8]| proxy.send("POST /chat/completions", headers, body);
    let gzip = |bytes: &[u8]| {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        std::io::Write::write_all(&mut packer, bytes).unwrap();
        packer.finish().unwrap()
    };
    let zstd =
        |bytes: &[u8]| ruzstd::encoding::compress_to_vec(bytes, ruzstd::encoding::CompressionLevel::Fastest);
    let request = Chat.request("go", &tools(), false).to_string().into_bytes();
    let (head, tail) = request.split_at(20);
    for (encoding, body) in [
        ("content-encoding: identity", ["\u{feff}".as_bytes(), &request].concat()),
        ("content-encoding: gzip", gzip(&request)),
        ("content-encoding: zstd", [zstd(head), zstd(tail)].concat()),
    ] {
        assert_eq!(Chat.read(&send(&[encoding], &body)).calls, called());
        assert_eq!(backend.seen(Chat.path()).last().unwrap().body, request);
    }
    for (encoding, body, status, cause) in [
        ("identity", b"{\"a\": \xff".to_vec(), 400, "not in UTF-8"),
        ("identity", b"{\"a\": 1".to_vec(), 400, "line 1 column 7"),
        ("gzip", request.clone(), 400, "cannot be unpacked"),
        ("gzip", gzip(&[b' '; 5000]), 413, "limits.request_bytes"),
        ("zstd", zstd(&[b' '; 5000]), 413, "limits.request_bytes"),
        ("br", request.clone(), 415, "Content-Encoding"),
    ] {
        let reply = send(&[&format!("content-encoding: {encoding}")], &body);
        assert_eq!(reply.status(), status);
        assert_has(reply.text(), &[cause]);
    }
    assert_eq!(backend.seen(Chat.path()).len(), 3);
}

#[test]
fn a_reply_that_cannot_be_read_passes_and_is_logged() {
    let (proxy, _backend) = start(&[], |exchange| exchange.whole(200, &[], "<html>"));
    for (wire, stream) in every_way() {
        assert_eq!(proxy.post(wire, &wire.request("go", &[], stream)).text(), "<html>");
    }
    proxy.logged(r#"outcome="unreadable""#);
}

#[test]
fn a_missing_route_that_nothing_can_stand_in_for_keeps_its_404() {
    let (proxy, _backend) =
        start(&[], |exchange| exchange.json(404, r#"{"error":{"message":"File Not Found"}}"#));
    assert_eq!(proxy.post(Ollama, &Ollama.request("go", &tools(), true)).status(), 404);
    proxy.logged("does not serve this route");
}

#[test]
fn an_https_backend_with_a_prefix_and_a_key_works_only_if_trusted() {
    let [ours, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    let key = rustls::pki_types::PrivateKeyDer::Pkcs8(ours.signing_key.serialize_der().into());
    let builder =
        rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls = Arc::new(builder.with_single_cert(vec![ours.cert.der().clone()], key).unwrap());
    let wrap =
        move |socket| rustls::StreamOwned::new(rustls::ServerConnection::new(tls.clone()).unwrap(), socket);
    let backend = Backend::wrapped(wrap, saying(&[CALL]));

    let [trusted, untrusted] = [&ours, &other].map(|root| {
        let roots = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&roots, root.cert.pem()).unwrap();
        let settings = [&format!("SSL_CERT_FILE={}", roots.path().display()), "upstream_api_key=ours"];
        Proxy::start(&format!("{}/openai/v1", backend.url.replace("http", "https")), &settings)
            .ask_with((Chat, true), json!({}))
    });
    assert_eq!(trusted.calls, called());
    assert_eq!(backend.seen("/openai/v1/chat/completions")[0].header("authorization"), "Bearer ours");
    assert_has(untrusted.error.unwrap(), &["certificate"]);
}
