//! Tells a call from a copy of one that the model was shown.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashSet;

use super::gutters::{LONGEST_GUTTER, without_gutters};
use crate::extract::read::literal;
use crate::extract::rules::{Parsed, Rules};
use crate::extract::scanner::findings::Found;
use crate::extract::scanner::shown::calls_in;
use crate::extract::syntax::formats::Form;
use crate::extract::syntax::value::Value;
use crate::json;

/// The most bytes searched for copies in one reply. Calls left unchecked stay text.
const SEARCH_BUDGET: usize = 1 << 31;
/// Parsing a byte costs about as much as searching this many.
const PARSING_COST: usize = 16;
/// Results are often JSON with a file as a string in it, and some clients encode that again.
const ENCODINGS: usize = 2;
/// How many of a call's words are looked for before a text is read for it.
const KEY_WORDS: usize = 6;

/// What the extractor may ask about the request, once the reply has ended.
pub trait Conversation {
    /// A quick test. It may say yes wrongly, but says no only if none of the [`sources`](Self::sources) has this word.
    fn may_hold(&self, word: &str) -> bool;

    fn sources(&self) -> Sources;

    /// Whether the system text or a past call names this tool.
    fn names_tool(&self, name: &str) -> bool;
}

/// Text from the conversation that a call may merely be a copy of.
#[derive(Default)]
pub struct Sources {
    /// Tool results and documents.
    pub results: Vec<String>,
    pub user_messages: Vec<String>,
}

/// A conversation of which only the results are known.
impl Conversation for &[&str] {
    fn may_hold(&self, _: &str) -> bool {
        !self.is_empty()
    }

    fn sources(&self) -> Sources {
        Sources {
            results: self.iter().map(|result| (*result).to_owned()).collect(),
            user_messages: Vec::new(),
        }
    }

    fn names_tool(&self, _: &str) -> bool {
        false
    }
}

pub struct Copies<'a> {
    conversation: &'a dyn Conversation,
    rules: &'a Rules,
    /// Read only if a call's words are all in the conversation. Results come first.
    sources: OnceCell<Vec<Source>>,
    budget: usize,
}

struct Source {
    text: String,
    is_from_user: bool,
    /// The fingerprints of the calls that stand in it.
    calls: OnceCell<HashSet<String>>,
}

/// What is looked for.
struct Wanted<'w> {
    words: Vec<&'w str>,
    /// Its name and arguments, unless it could not be read.
    call: Option<(&'w str, &'w Value<'w>)>,
    /// The call as the model wrote it, or nothing.
    text: &'w str,
    in_user_messages: bool,
}

impl<'a> Copies<'a> {
    pub fn new(conversation: &'a dyn Conversation, rules: &'a Rules) -> Self {
        Self { conversation, rules, sources: OnceCell::new(), budget: SEARCH_BUDGET }
    }

    pub fn has_given_up(&self) -> bool {
        self.budget == 0
    }

    pub(super) fn include(&mut self, found: &Found) -> bool {
        found.calls.iter().any(|call| self.include_call(call, &found.source, found.is_tentative()))
    }

    pub(super) fn include_call(&mut self, call: &Parsed, text: &str, is_untagged: bool) -> bool {
        self.find(&Wanted {
            words: key_words(&call.arguments),
            call: Some((&call.name, &call.arguments)),
            text,
            in_user_messages: is_untagged,
        })
    }

    /// Whether a call that the backend has parsed stands in a result.
    pub fn include_native(&mut self, name: &str, arguments: &str) -> bool {
        let Some(arguments) = literal::whole(arguments) else { return false };
        let call = Some((name, &arguments));
        self.find(&Wanted { words: key_words(&arguments), call, text: "", in_user_messages: false })
            && !self.has_given_up()
    }

    /// Whether a call that could not be read stands anywhere in the conversation.
    pub(super) fn include_unreadable(&mut self, text: &str) -> bool {
        let words = words_of(text).take(KEY_WORDS).collect();
        self.find(&Wanted { words, call: None, text, in_user_messages: true })
    }

    fn find(&mut self, wanted: &Wanted) -> bool {
        if self.sources.get().is_none() && !wanted.words.iter().all(|word| self.conversation.may_hold(word)) {
            return false;
        }
        let lines: Vec<_> = unfenced(wanted.text).lines().map(str::trim).collect();
        let sources = self.sources.get_or_init(|| read_sources(self.conversation));
        for source in sources.iter().filter(|source| wanted.in_user_messages || !source.is_from_user) {
            self.budget = self.budget.saturating_sub(source.text.len() + 64);
            let has = |word: &&str| memchr::memmem::find(source.text.as_bytes(), word.as_bytes()).is_some();
            if self.budget == 0
                || wanted.words.iter().all(has) && source.holds(wanted, &lines, self.rules, &mut self.budget)
            {
                return true;
            }
        }
        false
    }
}

fn read_sources(conversation: &dyn Conversation) -> Vec<Source> {
    let Sources { results, user_messages } = conversation.sources();
    let source = |text, is_from_user| Source { text, is_from_user, calls: OnceCell::new() };
    let results = results.into_iter().map(|text| source(text, false));
    results.chain(user_messages.into_iter().map(|text| source(text, true))).collect()
}

impl Source {
    fn holds(&self, wanted: &Wanted, lines: &[&str], rules: &Rules, budget: &mut usize) -> bool {
        let decodings = decodings(&self.text);
        if decodings.iter().any(|text| holds(text, lines, budget)) {
            return true;
        }
        let mut readings = decodings.iter().flat_map(|text| without_gutters(text));
        let Some((name, arguments)) = wanted.call else {
            let squeezed = |text: &str| text.split_whitespace().collect::<String>();
            let attempt = squeezed(wanted.text);
            return readings.any(|text| squeezed(&text).contains(&attempt));
        };
        let calls = self.calls.get_or_init(|| {
            let mut calls = HashSet::new();
            for text in readings {
                *budget = budget.saturating_sub(text.len() * PARSING_COST);
                // A name and its arguments with no marker at all are as likely to be source code.
                for block in calls_in(&text, rules).filter(|block| block.form <= Form::Untagged) {
                    calls.extend(block.calls.iter().map(|call| fingerprint(&call.name, &call.arguments)));
                }
            }
            calls
        });
        if calls.is_empty() {
            return false;
        }
        // Made only now, since it copies the arguments and few calls get this far.
        let wanted_call = fingerprint(name, arguments);
        *budget = budget.saturating_sub(wanted_call.len() * PARSING_COST);
        calls.contains(&wanted_call)
    }
}

/// The text as it is, and with each layer of JSON escapes and of HTML entities taken off.
fn decodings(text: &str) -> Vec<Cow<'_, str>> {
    let mut decodings = vec![Cow::Borrowed(text)];
    while decodings.len() <= ENCODINGS
        && let Some(last) = decodings.last().filter(|last| last.contains('\\'))
    {
        decodings.push(json::unescape(last).0.into_owned().into());
    }
    let without_entities = |text: &Cow<str>| match html_escape::decode_html_entities(text) {
        Cow::Owned(decoded) => Some(Cow::Owned(decoded)),
        Cow::Borrowed(_) => None,
    };
    let decoded: Vec<_> = decodings.iter().filter_map(without_entities).collect();
    decodings.extend(decoded);
    decodings
}

/// What two spellings of one call have in common: no format, no types, no blanks and no order of keys.
fn fingerprint(name: &str, arguments: &Value) -> String {
    fn of(value: &Value, depth: usize) -> String {
        match value {
            Value::Object(members) => {
                let mut parts: Vec<_> =
                    members.iter().map(|(key, value)| format!("{key}={}", of(value, depth + 1))).collect();
                parts.sort();
                format!("{{{}}}", parts.join(","))
            }
            Value::Array(items) => {
                format!("[{}]", items.iter().map(|item| of(item, depth + 1)).collect::<Vec<_>>().join(","))
            }
            Value::String(text) | Value::Raw(text, _) => match literal::whole_at(text, depth + 1) {
                Some(inner) if inner.text().is_none() => of(&inner, depth + 1),
                _ => text.split_whitespace().collect(),
            },
            scalar => scalar.to_json(),
        }
    }
    [name, &of(arguments, 0)].concat()
}

/// A few words that any spelling of these arguments has.
fn key_words<'v>(arguments: &'v Value) -> Vec<&'v str> {
    let Value::Object(members) = arguments else { return Vec::new() };
    let texts = members.iter().flat_map(|(key, value)| [value.text().unwrap_or_default(), key]);
    texts.flat_map(|text| words_of(text).take(2)).take(KEY_WORDS).collect()
}

/// Encoders leave such words as they are.
fn words_of(text: &str) -> impl Iterator<Item = &str> {
    text.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| (4..64).contains(&word.len()))
}

/// Whether `text` holds these trimmed lines, whatever a reading tool has put in front of each.
fn holds(text: &str, lines: &[&str], budget: &mut usize) -> bool {
    *budget = budget.saturating_sub(text.len() + 64);
    let Some((first, later)) = lines.split_first() else { return false };
    for at in memchr::memmem::find_iter(text.as_bytes(), first.as_bytes()) {
        let mut rest = &text[at + first.len()..];
        let mut continues = |line: &&str| {
            let after = after_line(rest, line);
            *budget = budget.saturating_sub(line.len() + LONGEST_GUTTER);
            after.inspect(|after| rest = after).is_some()
        };
        if later.iter().filter(|line| !line.is_empty()).all(&mut continues) || *budget == 0 {
            return true;
        }
    }
    false
}

/// What follows `line` in `text`, if only blanks, line ends and line numbers come before it.
fn after_line<'a>(text: &'a str, line: &str) -> Option<&'a str> {
    let window = &text.as_bytes()[..text.len().min(LONGEST_GUTTER + line.len())];
    let is_gutter = |before: &str| {
        // A gutter ends in a number or a mark, and is not fused to the text.
        let mut lines = before.split('\n').map(str::trim_end);
        lines.next().is_some_and(str::is_empty)
            && !before.ends_with(char::is_alphanumeric)
            && lines.all(|gutter| !gutter.ends_with(char::is_alphabetic) && !gutter.contains(['<', '{', '"']))
    };
    let at = memchr::memmem::find_iter(window, line.as_bytes()).find(|at| is_gutter(&text[..*at]))?;
    Some(&text[at + line.len()..])
}

/// A call without the fence that the model may have put around it while copying.
fn unfenced(source: &str) -> &str {
    let is_mark = |c: char| c == '`' || c == '~';
    let inner = source.trim().strip_prefix(is_mark).map(|rest| rest.trim_matches(is_mark));
    inner.map_or(source, |inner| inner.split_once('\n').map_or(inner, |(_, body)| body)).trim()
}
