//! A key that cannot be printed by accident.

use std::fmt;

use http::HeaderValue;
use subtle::ConstantTimeEq;

#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let text = text.strip_prefix("Bearer ").unwrap_or(text);
        if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            Ok(Self(text.to_owned()))
        } else {
            Err("a key must be one line of printable ASCII".into())
        }
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Takes the same time wherever the first wrong byte is.
    pub fn is(&self, offered: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(offered).into()
    }

    /// The key after `scheme`, as a header that debug output hides.
    pub fn header(&self, scheme: &str) -> HeaderValue {
        let mut value =
            HeaderValue::from_str(&[scheme, &self.0].concat()).unwrap_or(HeaderValue::from_static(""));
        value.set_sensitive(true);
        value
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("[key]")
    }
}
