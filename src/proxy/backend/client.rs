//! The connection to the backend.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST, SERVER, TRANSFER_ENCODING, VIA};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::Either;
use hyper::body::Incoming;
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::{CaptureConnection, Connected, HttpConnector, capture_connection};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::crypto::aws_lc_rs;
use rustls::{ClientConfig, RootCertStore};
use tower_http::decompression::Decompression;
use tower_service::Service;

use super::addresses::{Addresses, UnreadBody};
use super::redact;
use crate::backend::SERVERS;
use crate::config::{BackendConfig, Limits, Upstream};
use crate::conversation::{Error, ErrorKind};
use crate::proxy::error::root_cause;
use crate::proxy::headers::{self, API_KEY, GOOGLE_KEY};
use crate::proxy::limits::body::{PIECE, read_all};
use crate::secret::{Redactor, Secret};

/// llama-server closes an idle connection after five seconds, so we drop ours first.
const IDLE: Duration = Duration::from_secs(4);
/// Enough for a model's description, licence and tensor list.
const MAX_FETCHED: usize = 16 << 20;

/// The body of a backend's reply: as it came if the proxy has no credentials, and else redacted.
pub type ReplyBody = Either<Incoming, Body>;

/// The connection on which a response came. It is among the response's extensions.
#[derive(Clone)]
pub struct Connection(CaptureConnection);

impl Connection {
    pub fn never_reuse(&self) {
        self.0.connection_metadata().iter().for_each(Connected::poison);
    }
}

#[derive(Clone)]
pub struct Client(Arc<Inner>);

struct Inner {
    http: legacy::Client<HttpsConnector<HttpConnector>, Body>,
    addresses: Addresses,
    /// A client's own credentials are meant for the upstream alone.
    takes_client_keys: bool,
    key: Option<Secret>,
    redactor: Arc<Redactor>,
    /// Marks our requests, so that one which comes back is known.
    via: HeaderValue,
}

impl Client {
    /// `name` tells this proxy from any other that a request may pass.
    pub fn new(
        config: &BackendConfig,
        limits: &Limits,
        name: &str,
        is_upstream: bool,
    ) -> Result<Self, String> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(limits.connect_timeout));
        tcp.set_keepalive(Some(Duration::from_secs(60)));
        let tls =
            HttpsConnectorBuilder::new().with_tls_config(tls(config.url.iter().any(Upstream::is_https))?);
        // This client resends a request only if none of it was written.
        let http = legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE)
            .http1_max_buf_size(2 * PIECE)
            .build(tls.https_or_http().enable_http1().wrap_connector(tcp));
        let via = format!("1.1 toolcall-proxy-{name}").try_into().map_err(|_| "no name for Via")?;
        Ok(Self(Arc::new(Inner {
            http,
            addresses: Addresses::new(config.url.clone()),
            takes_client_keys: is_upstream,
            key: config.api_key.clone(),
            redactor: Redactor::new(config.secrets()).into(),
            via,
        })))
    }

    pub fn refuse_loop(&self, headers: &HeaderMap) -> Result<(), Error> {
        let is_ours =
            |via: &HeaderValue| memchr::memmem::find(via.as_bytes(), self.0.via.as_bytes()).is_some();
        if headers.get_all(VIA).iter().any(is_ours) {
            let message = "a backend's URL (upstream.url) leads back to this proxy; point it at the backend";
            return Err(Error::proxy(508, message));
        }
        Ok(())
    }

    /// Puts the proxy's own credentials, if it has any, in place of the client's.
    pub fn set_credentials(&self, headers: &mut HeaderMap, path: &str) {
        headers::drop_hop_by_hop(headers);
        if !self.0.takes_client_keys {
            headers::remove_secrets(headers);
        }
        let bearer = self.0.key.as_ref().map(|key| key.header("Bearer "));
        if let Some(authorization) =
            bearer.or_else(|| Some(self.0.addresses.urls.first.login.as_ref()?.header("")))
        {
            let wants_header = headers.remove(API_KEY).is_some() || path.ends_with("/messages");
            headers.insert(AUTHORIZATION, authorization);
            headers.remove(GOOGLE_KEY);
            headers.extend(self.0.key.as_ref().filter(|_| wants_header).map(|key| (API_KEY, key.header(""))));
        }
    }

    /// `text` without our credentials, for the log.
    pub fn redact(&self, text: &str) -> String {
        self.0.redactor.redact_text(text)
    }

    /// Reads a reply whole.
    pub async fn read_whole(
        &self,
        response: Response<ReplyBody>,
        limits: &Limits,
    ) -> Result<Response<Vec<u8>>, Error> {
        let (mut parts, body) = response.into_parts();
        let body = read_all(body, limits.reply_bytes, limits.silence_timeout).await;
        let body = body.map_err(|error| error.of_backend(limits.silence_timeout))?;
        parts.version = http::Version::HTTP_11;
        Ok(Response::from_parts(parts, body))
    }

    /// Sends a request to what `path` means on the backend, and waits for its reply's head.
    /// Our credentials are cut from the reply, so no caller needs to think of them.
    pub async fn send(
        &self,
        method: Method,
        path: &str,
        query: Option<&str>,
        mut headers: HeaderMap,
        body: Body,
    ) -> Result<Response<ReplyBody>, Error> {
        headers::drop_hop_by_hop(&mut headers);
        headers.remove(HOST);
        headers.append(VIA, self.0.via.clone());
        let keyless = query.filter(|_| !self.0.takes_client_keys).map(headers::query_without_secrets);
        let query = keyless.as_deref().or(query).filter(|query| !query.is_empty());
        let mut request = Request::new(body);
        (*request.method_mut(), *request.headers_mut()) = (method, headers);
        if self.0.addresses.has_spares() {
            return Box::pin(self.send_to_any(request, path, query)).await;
        }
        let connection = capture_connection(&mut request);
        self.send_to(&self.0.addresses.urls.first, request, path, query, &connection).await
    }

    /// Goes on to the next URL only if no connection was made, so that nothing can have been sent twice.
    async fn send_to_any(
        &self,
        request: Request<Body>,
        path: &str,
        query: Option<&str>,
    ) -> Result<Response<ReplyBody>, Error> {
        let (head, body) = request.into_parts();
        let (body, mut failure) = (UnreadBody::new(body), None);
        for (position, url) in self.0.addresses.in_order() {
            let mut request = Request::from_parts(head.clone(), Body::new(body.clone()));
            let attempt = self.0.addresses.attempt(position, capture_connection(&mut request));
            match self.send_to(url, request, path, query, &attempt.connection).await {
                Err(error) if error.is_safe_to_retry() => {
                    attempt.failed();
                    failure.get_or_insert(error);
                }
                outcome => return outcome,
            }
        }
        Err(failure.unwrap_or_else(|| Error::proxy(500, "the backend has no URL")))
    }

    async fn send_to(
        &self,
        url: &Upstream,
        mut request: Request<Body>,
        path: &str,
        query: Option<&str>,
        connection: &CaptureConnection,
    ) -> Result<Response<ReplyBody>, Error> {
        let uri = url.uri(path, query).ok().filter(|_| path.starts_with('/'));
        *request.uri_mut() = uri.ok_or_else(|| Error::client(400, "the request's target is not a path"))?;
        let failed = |error| self.failure(url, &error);
        if self.0.redactor.is_empty() {
            let response = self.0.http.request(request).await.map_err(failed)?;
            return Ok(received(response, connection).map(Either::Left));
        }
        redact::limit_encodings(request.headers_mut());
        let response = Decompression::new(&self.0.http).call(request).await.map_err(failed)?;
        let response = received(response, connection).map(Body::new);
        Ok(redact::response(response, &self.0.redactor)?.map(Either::Right))
    }

    /// The table of the settings in which this backend is described.
    pub fn section(&self) -> &'static str {
        if self.0.takes_client_keys { "upstream" } else { "models" }
    }

    fn failure(&self, url: &Upstream, error: &legacy::Error) -> Error {
        let (cause, section) = (root_cause(error), self.section());
        let message = if error.is_connect() {
            format!(
                "cannot reach the backend at {url} ({cause}); check that it is running, and {section}.url"
            )
        } else {
            format!(
                "the backend at {url} hung up without a reply ({cause}); check its log, and {section}.url"
            )
        };
        // The cause may be our own refusal of the client's body.
        let kind = if error.is_connect() { ErrorKind::Unavailable } else { ErrorKind::Broken };
        cause.downcast_ref().cloned().unwrap_or_else(|| Error::backend(502, message).of_kind(kind))
    }

    /// A small request of the proxy's own: a POST of `json`, or else a GET. `target` may have a query.
    pub async fn fetch(
        &self,
        target: &str,
        mut headers: HeaderMap,
        json: Option<String>,
        limit: Duration,
    ) -> Result<(StatusCode, String), Error> {
        let (path, query) =
            target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
        let method = if json.is_some() { Method::POST } else { Method::GET };
        headers.extend(json.is_some().then_some((CONTENT_TYPE, headers::JSON)));
        let fetch = async {
            let response =
                self.send(method, path, query, headers, json.map_or_else(Body::empty, Body::from)).await?;
            let status = response.status();
            let bytes = read_all(response.into_body(), MAX_FETCHED, limit)
                .await
                .map_err(|error| error.of_backend(limit))?;
            Ok((status, String::from_utf8_lossy(&bytes).into()))
        };
        let late = || {
            Error::backend(504, format!("the backend at {} did not answer in time", self.0.addresses.urls))
        };
        tokio::time::timeout(limit, fetch).await.map_err(|_| late())?
    }
}

/// Acts on the headers that speak of the connection, and removes them.
fn received<B>(mut response: Response<B>, connection: &CaptureConnection) -> Response<B> {
    // A request that followed at once would be written to a closing connection, and lost.
    let name = response.headers().get(SERVER).and_then(|name| name.to_str().ok());
    let closes = name.is_some() && SERVERS.iter().any(|server| server.closes_after_stream == name);
    let connection = Connection(connection.clone());
    if closes && response.headers().contains_key(TRANSFER_ENCODING) {
        connection.never_reuse();
    }
    headers::drop_hop_by_hop(response.headers_mut());
    response.extensions_mut().insert(connection);
    response
}

/// The system's CA roots are read only for an https backend, so a machine without any can serve http.
fn tls(is_https: bool) -> Result<ClientConfig, String> {
    let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let builder = builder
        .with_safe_default_protocol_versions()
        .map_err(|error| format!("cannot set up TLS: {error}"))?;
    let trusting = if is_https {
        builder.with_native_roots()
    } else {
        Ok(builder.with_root_certificates(RootCertStore::empty()))
    };
    let no_roots =
        |error| format!("an https backend needs CA certificates; install them or set SSL_CERT_FILE: {error}");
    Ok(trusting.map_err(no_roots)?.with_no_client_auth())
}
