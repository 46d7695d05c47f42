//! A hash for names that outlive the process. The standard library's may change with any release of Rust.

use std::hash::Hasher;

use siphasher::sip::SipHasher13;

/// The same on every platform and in every version. Its key is public, so it is no defence against chosen collisions.
pub fn stable_hash(parts: &[&[u8]]) -> u64 {
    let mut hasher = SipHasher13::new();
    for part in parts {
        // With the lengths in it, where one part ends matters.
        hasher.write(&(part.len() as u64).to_le_bytes());
        hasher.write(part);
    }
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_never_changes() {
        assert_eq!(stable_hash(&[b"ab", b"c"]), 0xf0f_94cf_c92f_e732);
        assert_ne!(stable_hash(&[b"ab", b"c"]), stable_hash(&[b"a", b"bc"]));
    }
}
