//! Reads text as editors and shells save it: with or without a BOM, in UTF-8 or UTF-16.

use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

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
    if bytes.starts_with(b"\xff\xfe\0\0") || bytes.starts_with(b"\0\0") {
        return Err(format!("{name} is not UTF-8 or UTF-16 text; save it as UTF-8"));
    }
    let (encoding, bom) = Encoding::for_bom(&bytes).unwrap_or(match bytes[..] {
        [1..=255, 0, ..] => (UTF_16LE, 0),
        [0, 1..=255, ..] => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    });
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[bom..]);
    text.map(Into::into).ok_or_else(|| format!("{name} is not UTF-8 or UTF-16 text; save it as UTF-8"))
}
