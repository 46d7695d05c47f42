//! Reads and edits JSON where it lies.
//!
//! A proxy looks at a few fields of a large document and must hand on the rest untouched, numbers
//! digit for digit. So nothing here builds a tree or checks more than brackets and quotes: a value
//! is a slice of its source, and an edited object is its other members' slices plus the new ones.

mod build;
mod document;
mod ends;
mod string;
mod unfinished;
mod value;

use std::collections::BTreeMap;
use std::ops::Range;

pub(crate) use build::object;
pub use build::{EMPTY_ARRAY, EMPTY_OBJECT, Object, Raw, array};
pub use document::Document;
pub use ends::{is_escaped, string_end};
pub use string::{escape, hex, unescape, write_string};
pub use unfinished::Unfinished;
pub use value::{Json, Members};

/// Respaces JSON onto one line, with `gap` after each comma and colon, and no needless escapes.
pub fn respace(text: &str, gap: &str) -> String {
    let (mut out, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(at) = rest.bytes().position(|b| matches!(b, b'"' | b',' | b':') || b.is_ascii_whitespace())
    {
        out.push_str(&rest[..at]);
        let mut end = at + 1;
        match rest.as_bytes()[at] {
            b'"' => {
                end = string_end(rest.as_bytes(), end).map_or(rest.len(), |quote| quote + 1);
                let string = Json(&rest[at..end]);
                match string.exact_text().filter(|text| !text.is_empty()) {
                    Some(text) => write_string(&mut out, &text),
                    None => out.push_str(string.0),
                }
            }
            b',' | b':' => out.extend([&rest[at..end], gap]),
            _ => {}
        }
        rest = &rest[end..];
    }
    out + rest
}

/// Where `part` lies in `whole`, if it is a slice of it.
pub fn place(whole: &[u8], part: &str) -> Option<Range<usize>> {
    let start = part.as_ptr().addr().checked_sub(whole.as_ptr().addr())?;
    (start + part.len() <= whole.len()).then_some(start..start + part.len())
}

/// The most values that a request or a call may hold. Each takes many times its text's memory once it is read,
/// and the longest real conversations have a fifth of this.
pub const MAX_VALUES: usize = 500_000;

pub fn has_too_many_values(bytes: &[u8]) -> bool {
    let (mut at, mut values) = (0, 0);
    // Each value takes a byte, so most texts need no look at all.
    while values <= MAX_VALUES && values + bytes.len().saturating_sub(at) > MAX_VALUES {
        match bytes[at] {
            b'"' => at = string_end(bytes, at + 1).unwrap_or(bytes.len()),
            b',' | b'[' | b'{' => values += 1,
            _ => {}
        }
        at += 1;
    }
    values > MAX_VALUES
}

/// Reads a text into a tree, unless it is no JSON or has too many values.
pub fn tree(text: &str) -> Option<serde_json::Value> {
    if has_too_many_values(text.as_bytes()) { None } else { serde_json::from_str(text).ok() }
}

/// Whether two texts say the same, whatever their spacing, their escapes and the order of their keys. Numbers
/// must have the same digits.
pub fn are_equal(one: &str, other: &str) -> bool {
    fn are_equal_to_depth(one: Json, other: Json, depth: usize) -> bool {
        if one == other || depth == 0 {
            one == other
        } else if one.is_object() && other.is_object() {
            let [ours, theirs] = [one, other].map(|object| {
                object.members().map(|(key, value)| (unescape(key).0, value)).collect::<BTreeMap<_, _>>()
            });
            ours.keys().eq(theirs.keys())
                && ours
                    .values()
                    .zip(theirs.values())
                    .all(|(one, other)| are_equal_to_depth(*one, *other, depth - 1))
        } else if one.is_array() && other.is_array() {
            one.items().count() == other.items().count()
                && one
                    .items()
                    .zip(other.items())
                    .all(|(one, other)| are_equal_to_depth(one, other, depth - 1))
        } else {
            one.is_string() && other.is_string() && one.text() == other.text()
        }
    }
    are_equal_to_depth(Json::new(one), Json::new(other), 32)
}

/// Why a text is no JSON object, in words that quote none of it.
pub fn fault(text: &str) -> String {
    let error = serde_json::from_str::<serde::de::IgnoredAny>(text).err();
    error.map_or("it is another kind of value".into(), |error| error.to_string())
}

/// Whether `text` is valid JSON, which nothing else here checks.
pub fn is_valid(text: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_edit_leaves_other_members_as_written() {
        let source =
            r#"{ "n": 1.10, "big": 123456789012345678901234567890, "s": "\ud83d \"}", "a": [1, {"x": 2}] }"#;
        let edited = Object::of(Json::new(source)).with("N", "two").without(&["a"]).with("new", true);
        let expected = r#"{"n":"two","big":123456789012345678901234567890,"s":"\ud83d \"}","new":true}"#;
        assert_eq!(edited.to_string(), expected);
    }

    #[test]
    fn an_array_that_is_written_in_place_is_the_same_as_one_that_is_set() {
        for source in ["{}", r#"{"list":[]}"#, r#"{"a":1,"List":[1],"b":2}"#] {
            for items in [&[][..], &["é".into(), true.into()]] {
                let object = Object::of(Json::new(source));
                let set = object.clone().with("list", array(items.to_vec())).into_text();
                assert_eq!(object.into_text_with_array("list", items), set);
            }
        }
    }

    #[test]
    fn an_objects_size_covers_the_text_that_it_gives() {
        let padded = format!(r#"{{"a":{}1,"b":2}}"#, " ".repeat(100));
        for removed in ["b", "none"] {
            let object = Object::of(Json::new(&padded)).without(&[removed]);
            assert!(object.size() >= object.into_text().len(), "{removed}");
        }
    }

    #[test]
    fn only_whole_objects_parse() {
        for broken in
            ["", "[]", "{", r#"{"a":1"#, r#"{"a":}"#, r#"{"a":1,}"#, r#"{"a":1} x"#, r#"{a:1}"#, r#"{"a":"}"#]
        {
            assert!(Object::parse(Json::new(broken)).is_none(), "{broken}");
        }
    }

    #[test]
    fn half_a_surrogate_pair_is_not_exact_text() {
        assert_eq!(Json::new(r#""\ud83d\ude00""#).exact_text().unwrap(), "😀");
        assert_eq!(Json::new(r#""a\ud83d""#).exact_text(), None);
        assert_eq!(Json::new(r#""a\ud83d""#).text(), r"a\ud83d");
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn strings_agree_with_serde_json(text in any::<String>(), odd in "[\"\\\\\n\u{1}\u{85}\u{2028}é]{0,20}") {
            let text = odd + &text;
            let ours = Raw::from(&*text).0;
            prop_assert_eq!(ours.find(['\u{85}', '\u{2028}']), None);
            prop_assert_eq!(&serde_json::from_str::<String>(&ours).unwrap(), &text);
            let theirs = serde_json::json!({"before": [&text], "text": &text}).to_string();
            prop_assert_eq!(Json::new(&theirs).get("text").text(), text);
        }

        #[test]
        fn a_container_ends_where_serde_json_ends_it(texts in prop::collection::vec("[\"\\\\{}\\[\\]a]{0,40}a{0,150}", 0..6)) {
            let inner = serde_json::json!([{"texts": texts}, [[], {}], texts]).to_string();
            let outer = format!("[{inner},1]");
            prop_assert_eq!(Json::new(&outer).items().map(Json::raw).collect::<Vec<_>>(), [&inner, "1"]);
        }

        #[test]
        fn one_walk_over_a_list_finds_what_two_do(
            items in prop::collection::vec(r#"1|"\}"|\[\{"a":2\}\]|\{\}|\{ "b": \{"a":3\}, "a" : "\\"é\]" \}|\{"a":4,\}"#, 0..6),
        ) {
            let list = format!("[ {} ]", items.join(" , "));
            let twice: Vec<_> = Json::new(&list).items().map(|item| (item, item.pick(["a"]))).collect();
            let once: Vec<_> = Json::new(&list).items_with(|members| members.pick(["a"])).collect();
            prop_assert_eq!(twice.len(), items.len());
            prop_assert_eq!(once, twice);
        }

        #[test]
        fn no_text_panics(text in "[{}\\[\\]\",:\\\\ a1éu]{0,30}") {
            let value = Json::new(&text);
            value.members().map(|(_, value)| value).chain(value.items()).for_each(|value| drop(value.text()));
            value.items_with(Iterator::next).for_each(drop);
            respace(&text, " ");
        }
    }
}
