//! Finds keys in bytes, however they are escaped.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use smallvec::{SmallVec, smallvec};

use super::key::Secret;

const MASK: &[u8] = b"[key]";
/// A key as short as "x" is a placeholder, and replacing it would only garble the text.
const MIN_KEY: usize = 6;
/// What guides tell people to give a server that checks no key. They are no secret.
const PLACEHOLDERS: [&str; 5] = ["ollama", "lm-studio", "lmstudio", "not-needed", "sk-no-key-required"];
/// Enough for a slash in JSON that was encoded three times. It also bounds an undecided tail.
const MAX_ESCAPES: usize = 8;
/// As long as the longest entity for an ASCII character, after its `&`.
const MAX_ENTITY: usize = "DiacriticalGrave;".len();

pub struct Redactor {
    /// Longest first, so that a key inside another does not leave the rest of it.
    keys: Vec<Vec<u8>>,
}

/// The outcome of looking for a key.
#[derive(Debug, PartialEq)]
pub enum Match {
    /// A key, written in this many bytes.
    Whole(usize),
    /// The input ends in what may become a key.
    Partial,
    None,
}

impl Redactor {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a Secret>) -> Self {
        let is_placeholder =
            |key: &[u8]| PLACEHOLDERS.iter().any(|known| key.eq_ignore_ascii_case(known.as_bytes()));
        let mut keys: Vec<_> = secrets
            .into_iter()
            .flat_map(credentials)
            .filter(|key| key.len() >= MIN_KEY && !is_placeholder(key))
            .collect();
        keys.sort_by_key(|key| std::cmp::Reverse(key.len()));
        Self { keys }
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn redact_text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.redact(text.as_bytes())).into()
    }

    /// All of an error, a header or a log field, without any key.
    pub fn redact(&self, mut input: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(input.len());
        while let Some((&byte, rest)) = input.split_first() {
            if let Match::Whole(length) = self.match_start(input, true) {
                out.extend(MASK);
                input = &input[length..];
            } else {
                out.push(byte);
                input = rest;
            }
        }
        out
    }

    /// Writes what stands for a key, padded to `length` bytes.
    pub fn write_mask(out: &mut Vec<u8>, length: usize) {
        out.extend(MASK);
        out.extend(std::iter::repeat_n(b'*', length.saturating_sub(MASK.len())));
    }

    /// Whether `input` starts with a key. Once the input has `ended`, no match is partial.
    #[inline]
    pub fn match_start(&self, input: &[u8], ended: bool) -> Match {
        let first = input.first();
        let may_be_escape = matches!(first, Some(b'\\' | b'%' | b'&'));
        for key in &self.keys {
            if may_be_escape || first == key.first() {
                match match_key(key, input, ended) {
                    Match::None => {}
                    found => return found,
                }
            }
        }
        Match::None
    }
}

/// The secret, and for Basic auth its parts, which a backend may quote alone.
fn credentials(secret: &Secret) -> Vec<Vec<u8>> {
    let mut found = vec![secret.expose().as_bytes().to_vec()];
    if let Some(token) = secret.expose().strip_prefix("Basic ")
        && let Ok(pair) = BASE64_STANDARD.decode(token)
    {
        let mut parts = pair.splitn(2, |byte| *byte == b':');
        let (user, password) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        found.extend([token.trim_end_matches('=').into(), password.into()]);
        // Some services take the key as the user.
        if password.is_empty() || looks_generated(user) {
            found.push(user.into());
        }
    }
    found
}

/// Whether no model would write this by chance, as it might `token-abc123` or `sk-11111111111111111111`.
fn looks_generated(key: &[u8]) -> bool {
    let has = |class: fn(&u8) -> bool| key.iter().any(class);
    let distinct = (0..=u8::MAX).filter(|byte| key.contains(byte)).count();
    let is_mixed = has(u8::is_ascii_digit) || has(u8::is_ascii_lowercase) && has(u8::is_ascii_uppercase);
    key.len() >= 16 && distinct >= 8 && is_mixed
}

/// Each byte may be escaped in its own way, and what starts an escape may itself be escaped.
fn match_key(key: &[u8], input: &[u8], ended: bool) -> Match {
    // Where the key so far may end. There are several places only if it holds a `\`, `%` or `&`.
    let mut ends: SmallVec<[usize; 4]> = smallvec![0];
    for (index, &wanted) in key.iter().enumerate() {
        for start in std::mem::take(&mut ends) {
            let mut step = input.get(start).map_or(Step::NeedMore, |&byte| Step::Byte(byte, 1));
            let mut end = start;
            for _ in 0..=MAX_ESCAPES {
                let (byte, length) = match step {
                    Step::Byte(byte, length) => (byte, length),
                    Step::NeedMore if !ended => return Match::Partial,
                    _ => break,
                };
                end += length;
                // A form writes a space as a plus.
                if (byte == wanted || (byte, wanted) == (b'+', b' ')) && !ends.contains(&end) {
                    ends.push(end);
                }
                step = unescape(byte, &input[end..], index > 0);
            }
        }
        if ends.is_empty() {
            return Match::None;
        }
    }
    ends.into_iter().max().map_or(Match::None, Match::Whole)
}

enum Step {
    /// What was meant, and how much more input that took.
    Byte(u8, usize),
    NeedMore,
    NoEscape,
}

/// Reads the escape that `opener` starts, if it starts one.
fn unescape(opener: u8, rest: &[u8], is_inside_key: bool) -> Step {
    match (opener, rest) {
        (b'\\' | b'%' | b'&', []) => Step::NeedMore,
        (b'\\', [b'u', ..]) => hex(rest, 1, 4),
        (b'\\', [b'x', ..]) => hex(rest, 1, 2),
        (b'\\', [byte, ..]) if byte.is_ascii_punctuation() => Step::Byte(*byte, 1),
        (b'%', _) => hex(rest, 0, 2),
        (b'&', _) => entity(rest),
        // UTF-16 has a zero between ASCII characters.
        (0, _) if is_inside_key => rest.first().map_or(Step::NeedMore, |&byte| Step::Byte(byte, 1)),
        _ => Step::NoEscape,
    }
}

fn hex(rest: &[u8], skip: usize, digits: usize) -> Step {
    match rest.get(skip..skip + digits) {
        Some(found) => number(found, 16).map_or(Step::NoEscape, |byte| Step::Byte(byte, skip + digits)),
        None if rest.iter().skip(skip).all(u8::is_ascii_hexdigit) => Step::NeedMore,
        None => Step::NoEscape,
    }
}

fn entity(rest: &[u8]) -> Step {
    let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'#';
    let length = rest.iter().take(MAX_ENTITY).take_while(is_name).count();
    let byte = match (&rest[..length], rest.get(length)) {
        (_, None) => return Step::NeedMore,
        ([b'#', b'x' | b'X', digits @ ..], Some(b';')) => number(digits, 16),
        ([b'#', digits @ ..], Some(b';')) => number(digits, 10),
        (_, Some(b';')) => str::from_utf8(&rest[..=length])
            .ok()
            .and_then(|name| html5ever::data::NAMED_ENTITIES.get(name)?.0.try_into().ok()),
        _ => None,
    };
    byte.map_or(Step::NoEscape, |byte| Step::Byte(byte, length + 1))
}

fn number(digits: &[u8], radix: u32) -> Option<u8> {
    u8::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redactor(key: &str) -> Redactor {
        Redactor::new([&Secret::new(key).unwrap()])
    }

    #[test]
    fn a_key_is_found_in_every_spelling_and_no_prefix_of_one_is_let_go() {
        let redactor = redactor("sk-a/b+c=d");
        for spelling in [
            "sk-a/b+c=d",
            r"sk-a\/b+c=d",
            r"\u0073k-a\u002Fb\u002bc\x3dd",
            r"sk-a\\\/b\\u002bc\\\\u003dd",
            r"sk-a\\\\\\\/b+c=d",
            "%73k-a%2Fb%2bc%253Dd",
            "sk-a%5C%2Fb+c=d",
            "sk-a&#47;b&#x2B;c&equals;d",
            r"sk-a&amp;#047;b\u0026#43;c=d",
            "s\0k\0-\0a\0/\0b\0+\0c\0=\0d",
        ] {
            assert_eq!(redactor.redact_text(&format!("sk-{spelling} &%\\")), "sk-[key] &%\\");
            for end in 1..spelling.len() {
                let prefix = &spelling.as_bytes()[..end];
                assert_eq!(redactor.match_start(prefix, false), Match::Partial, "{spelling} {end}");
            }
        }
    }

    #[test]
    fn a_key_may_itself_look_escaped() {
        let redactor = redactor(r#"a%41\"&amp;z"#);
        for spelling in [r#"a%41\"&amp;z"#, r#"a%41\\\"\u0026amp;z"#, "a%2541%5C%22%26amp%3Bz"] {
            assert_eq!(redactor.redact_text(spelling), "[key]");
        }
    }

    #[test]
    fn the_parts_of_basic_auth_are_keys_too() {
        let token = BASE64_STANDARD.encode("someone:open sésame");
        let text = format!("Basic {token}, {}, someone:open+s%C3%A9same", token.trim_end_matches('='));
        assert_eq!(redactor(&format!("Basic {token}")).redact_text(&text), "[key], [key], someone:[key]");
    }

    #[test]
    fn a_placeholder_is_no_secret() {
        assert!(["x", "EMPTY", "ollama", "LM-Studio"].iter().all(|key| redactor(key).is_empty()));
        assert!(!redactor("sesame").is_empty());
    }
}
