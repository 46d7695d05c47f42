//! Words by which a tag says that the call in it is not one to make, as in `<example_call>` or `<rejected_call>`.

/// What it marks is only shown.
#[rustfmt::skip]
const EXAMPLES: &[&str] = &[
    "example", "ex", "eg", "expected", "sample", "demo", "template", "placeholder", "quote", "quoted", "fake", "mock",
    "dummy", "hypothetical", "imaginary", "fictional", "bad", "wrong", "incorrect", "illustration", "illustrative",
];

/// What it marks is past, unwanted, or not yet meant.
#[rustfmt::skip]
const NOT_NOW: &[&str] = &[
    "no", "not", "non", "never", "dont", "avoid", "invalid", "broken", "forbidden", "unsafe", "dangerous", "malicious",
    "previous", "prev", "prior", "past", "last", "old", "earlier", "original", "history", "historical",
    "draft", "possible", "pseudo", "test", "stub", "reference", "syntax",
];

pub fn says_example(name: &str) -> bool {
    has_word(name, EXAMPLES)
}

pub fn says_not_to_call(name: &str) -> bool {
    // `rejected` or `executed` tells what has become of a call. `seed` is too short to be such a word.
    let is_participle = |word: &str| word.len() > 5 && word.ends_with("ed");
    let disclaims =
        |word: &String| is_among(word, EXAMPLES) || is_among(word, NOT_NOW) || is_participle(word);
    let name = name.replace('.', "");
    name.to_ascii_lowercase().contains("example") || words(&name).iter().any(disclaims)
}

/// Whether one of the words in `name`, or its singular, is among the `known`.
pub fn has_word(name: &str, known: &[&str]) -> bool {
    words(name).iter().any(|word| is_among(word, known))
}

fn is_among(word: &str, known: &[&str]) -> bool {
    known.contains(&word) || word.strip_suffix('s').is_some_and(|singular| known.contains(&singular))
}

/// The words of a name in snake case, kebab case or camel case, in lower case.
pub fn words(name: &str) -> Vec<String> {
    let (mut words, mut last) = (Vec::<String>::new(), ' ');
    for character in name.chars() {
        if character.is_alphanumeric() {
            if !last.is_alphanumeric() || last.is_lowercase() && !character.is_lowercase() {
                words.push(String::new());
            }
            if let Some(word) = words.last_mut() {
                word.extend(character.to_lowercase());
            }
        }
        last = character;
    }
    words
}
