//! Shortens text that a client, a model or a backend can make as long as it likes.

/// At most the first `bytes` bytes, in whole characters.
pub fn truncate(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
