//! What the start of a call's arguments shows, while the rest is still to come.

use crate::extract::tools::Tool;
use crate::extract::tools::schema::allows;
use crate::json::string_end;

/// Whether unfinished arguments show already that they are no object, or have a value of a forbidden type.
pub fn starts_wrongly(arguments: &str, tool: &Tool) -> bool {
    let Some(mut rest) = arguments.trim_start().strip_prefix('{') else { return true };
    while let Some(quoted) = rest.trim_start().strip_prefix('"') {
        let Some(end) = string_end(quoted.as_bytes(), 0) else { return false };
        let Some(text) = quoted[end + 1..].trim_start().strip_prefix(':').map(str::trim_start) else {
            return false;
        };
        let schema = tool.schema().property(&quoted[..end]);
        let names: &[&str] = match text.as_bytes().first() {
            Some(b'"') => &["string"],
            Some(b'[') => &["array"],
            Some(b'{') => &["object"],
            Some(b't' | b'f') => &["boolean"],
            Some(b'n') => &["null"],
            Some(b'-' | b'0'..=b'9') => &["number", "integer"],
            other => return other.is_some(),
        };
        if !schema.takes_anything() && !names.iter().any(|name| allows(&schema.types(), name)) {
            return true;
        }
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
        match values.next() {
            Some(Ok(_)) => rest = text[values.byte_offset()..].trim_start().trim_start_matches(','),
            Some(Err(error)) => return !error.is_eof(),
            None => return false,
        }
    }
    false
}
