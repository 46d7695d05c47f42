//! The size of text that a client, a model or a backend can make as long as it likes.

/// At most the first `bytes` bytes, in whole characters.
pub fn truncate(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// About how many tokens a model reads in it, erring on the high side. Most tokenizers give each digit its own.
pub fn estimate_tokens(text: &str) -> usize {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    digits + ((text.len() - digits) * 2).div_ceil(7)
}
