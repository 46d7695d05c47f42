//! Reads text as editors and shells save it: in UTF-8, or in UTF-16 with a BOM.

use std::io::Read;
use std::path::Path;

use encoding_rs::UTF_8;

/// Larger than any reply, request or settings file, and a stop for a device named by mistake.
const MAX_BYTES: u64 = 256 << 20;

pub fn read(path: &Path) -> Result<String, String> {
    let name = path.display().to_string();
    read_from(std::fs::File::open(path).map_err(|error| format!("cannot read {name}: {error}"))?, &name)
}

pub fn read_from(source: impl Read, name: &str) -> Result<String, String> {
    let mut bytes = Vec::new();
    source
        .take(MAX_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| format!("cannot read {name}: {error}"))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(format!("{name} is larger than 256 MiB"));
    }
    let (text, _, is_malformed) = UTF_8.decode(&bytes);
    // UTF-32, and UTF-16 without a BOM, decode without an error, to text with a zero in its first characters.
    if is_malformed || text.chars().take(2).any(|character| character == '\0') {
        return Err(format!("{name} is not UTF-8 text, nor UTF-16 with a byte order mark; save it as UTF-8"));
    }
    Ok(text.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bom_selects_another_encoding() {
        for bytes in [&b"ab"[..], b"\xef\xbb\xbfab", b"\xff\xfea\0b\0", b"\xfe\xff\0a\0b"] {
            assert_eq!(read_from(bytes, "f").unwrap(), "ab");
        }
        for bytes in [&b"caf\xe9"[..], b"a\0b\0", b"\0a\0b", b"\xff\xfe\0\0a\0\0\0"] {
            assert!(read_from(bytes, "f").unwrap_err().ends_with("save it as UTF-8"));
        }
    }
}
