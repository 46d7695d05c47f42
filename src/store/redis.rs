//! Records in Redis or Valkey, which expires them and decides what goes when it is full.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redis::aio::{ConnectionManager, ConnectionManagerConfig};
use redis::{Client, Cmd, FromRedisValue, RedisError, cmd};

use crate::conversation::{Error, ErrorKind};
use crate::secret::Secret;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(3);
/// A server that has kept one request waiting is left alone for this long, so that it does not slow them all.
const REST: Duration = Duration::from_secs(5);

/// It may hold a password, so it is never shown.
#[derive(Clone, Debug, PartialEq)]
pub struct RedisUrl(Secret);

impl RedisUrl {
    pub fn parse(text: &str) -> Result<Self, String> {
        let url = match text.split_once("://") {
            None => format!("redis://{text}"),
            Some((scheme, rest)) => format!("{}://{rest}", scheme.to_lowercase().replace("valkey", "redis")),
        };
        let url = Self(Secret::new(&url)?);
        url.client().map(|_| url)
    }

    fn client(&self) -> Result<Client, String> {
        Client::open(self.0.expose()).map_err(|_| {
            "this is not a URL such as redis://host:6379, or rediss://:password@host for TLS; write a / or # in a \
             password as %2F or %23"
                .to_owned()
        })
    }
}

pub struct Redis {
    connection: ConnectionManager,
    keep_millis: u64,
    last_timeout: Mutex<Option<Instant>>,
}

impl Redis {
    pub fn new(url: &RedisUrl, keep: Duration) -> Result<Self, String> {
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(RESPONSE_TIMEOUT));
        let connection = url.client()?.get_connection_manager_lazy(config);
        Ok(Self {
            connection: connection.map_err(|error| format!("store.url: {}", error.category()))?,
            keep_millis: u64::try_from(keep.as_millis()).unwrap_or(u64::MAX).max(1),
            last_timeout: Mutex::default(),
        })
    }

    pub async fn get(&self, key: &str) -> Result<Option<Arc<str>>, Error> {
        let record: Option<String> = self.run(cmd("GETEX").arg(key).arg("PX").arg(self.keep_millis)).await?;
        Ok(record.map(Arc::from))
    }

    pub async fn put(&self, key: &str, record: &str) -> Result<(), Error> {
        self.run(cmd("SET").arg(key).arg(record).arg("PX").arg(self.keep_millis)).await
    }

    /// Returns `false`, and changes nothing, if the key has a record.
    pub async fn put_new(&self, key: &str, record: &str) -> Result<bool, Error> {
        self.run(cmd("SET").arg(key).arg(record).arg("PX").arg(self.keep_millis).arg("NX")).await
    }

    async fn run<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Error> {
        if self.last_timeout.lock().is_some_and(|time| time.elapsed() < REST) {
            return Err(unavailable("it did not answer in time"));
        }
        let mut connection = self.connection.clone();
        let mut result = command.query_async(&mut connection).await;
        // A broken connection is noticed, and replaced, only when a command fails on it.
        if result.as_ref().is_err_and(|error| error.is_io_error() && !error.is_timeout()) {
            result = command.query_async(&mut connection).await;
        }
        result.map_err(|error| {
            if error.is_timeout() {
                *self.last_timeout.lock() = Some(Instant::now());
            }
            unavailable(&cause(&error))
        })
    }
}

/// A server's own words may quote the command, which holds a conversation or a password.
fn cause(error: &RedisError) -> String {
    if error.is_io_error() { error.to_string() } else { error.code().unwrap_or(error.category()).to_owned() }
}

fn unavailable(cause: &str) -> Error {
    Error::proxy(503, format!("the store of responses cannot be used ({cause}); check Redis, and store.url"))
        .of_kind(ErrorKind::Unavailable)
}
