//! The format of what is stored. Records in Redis outlive a release, so a change here needs a new version, and
//! the old one must still be read. `docs/stored-responses.md` describes it.

use std::fmt;
use std::sync::Arc;

use aws_lc_rs::digest::{Context, SHA256};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use crate::conversation::Error;
use crate::json::{Json, Object, object};

const VERSION: u64 = 1;

/// A digest of the credentials that a request came with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner(String);

impl Owner {
    pub fn of<'a>(credentials: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut credentials: Vec<_> = credentials.collect();
        credentials.sort_unstable();
        credentials.dedup();
        let mut digest = Context::new(&SHA256);
        digest.update(b"toolcall-proxy owner");
        for credential in credentials {
            digest.update(b"\n");
            digest.update(credential);
        }
        Self(BASE64_URL_SAFE_NO_PAD.encode(digest.finish()))
    }
}

/// An id has one key whoever owns it. Otherwise another owner's id would look unknown, and go on to a backend
/// that may know it.
#[derive(Clone, Copy)]
pub enum Key<'a> {
    /// One step of a conversation: its input, its output, and the step before it.
    Response(&'a str),
    /// The rest of the response object. It repeats the tools, and a chain does not need it.
    Envelope(&'a str),
    Item(&'a str),
}

impl Key<'_> {
    /// The member that a record lacks while it only holds its id's place.
    fn content(self) -> &'static str {
        match self {
            Self::Response(_) => "output",
            Self::Envelope(_) => "response",
            Self::Item(_) => "item",
        }
    }
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, id) = match self {
            Self::Response(id) => ("response", id),
            Self::Envelope(id) => ("envelope", id),
            Self::Item(id) => ("item", id),
        };
        write!(formatter, "toolcall-proxy:{kind}:{id}")
    }
}

pub fn write(owner: &Owner, members: Object) -> String {
    object! { "version": VERSION, "owner": &*owner.0 }.with_all(&members).into_text()
}

#[derive(Clone)]
pub struct Record(Arc<str>);

impl Record {
    pub fn get(&self, key: &str) -> Json<'_> {
        Json::new(&self.0).get(key)
    }
}

pub enum Found {
    Own(Record),
    /// It is another owner's, deleted, unfinished, or in a later format.
    Withheld,
    Unknown,
}

impl Found {
    pub fn read(text: Option<Arc<str>>, owner: &Owner, key: Key) -> Self {
        let Some(record) = text.map(Record) else { return Self::Unknown };
        let is_own = record.get("version").number() == Some(VERSION) && record.get("owner").is(&owner.0);
        if is_own && Json::new(&record.0).enter(key.content()).is_some() {
            Self::Own(record)
        } else {
            Self::Withheld
        }
    }

    /// `None` if a backend may be asked. `field` is where the request names the id.
    pub fn known(self, field: &str) -> Result<Option<Record>, Error> {
        match self {
            Self::Own(record) => Ok(Some(record)),
            Self::Withheld => Err(Error::lost_history(field)),
            Self::Unknown => Ok(None),
        }
    }

    pub fn required(self, field: &str) -> Result<Record, Error> {
        self.known(field)?.ok_or_else(|| Error::lost_history(field))
    }
}
