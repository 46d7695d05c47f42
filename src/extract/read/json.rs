//! Calls whose name is inside the JSON.

use std::borrow::Cow;

use super::Written;
use super::literal;
use super::place::{Place, Syntax};
use crate::extract::syntax::cursor::{Cursor, Read, Stop};
use crate::extract::syntax::reason::{Reason, Repair};
use crate::extract::syntax::value::{Members, Value};
use crate::extract::tools::Tools;

const NAME_KEYS: [&str; 5] = ["name", "tool_name", "tool_call", "function", "tool"];
pub const ARGUMENT_KEYS: [&str; 5] = ["arguments", "parameters", "input", "args", "params"];
const NESTING_KEYS: [&str; 4] = ["function", "tool_call", "function_call", "tool_calls"];
const LABEL_KEYS: [&str; 4] = ["id", "tool_call_id", "call_id", "type"];

/// Reads the call, or list of calls, after an opener.
pub fn tagged<'a>(cursor: &mut Cursor<'a>) -> Read<Vec<Written<'a>>> {
    let start = *cursor;
    let mut reader = Reader::new(None);
    match reader.payload(cursor) {
        Err(Stop::Bad(reason @ (Reason::NoName | Reason::StrayKey | Reason::BadArguments))) => {
            // Go on to the payload's end, so that a marker in a later string is still data.
            *cursor = start;
            match literal::value(cursor, Place::top(Syntax::Json)) {
                Err(stop @ (Stop::More | Stop::Bad(Reason::CutOff))) => Err(stop),
                _ => Err(Stop::Bad(reason)),
            }
        }
        result => result.map(|()| reader.calls),
    }
}

/// Reads JSON that nothing marks as a call, and lets go of any other JSON at its first odd key.
pub fn untagged<'a>(cursor: &mut Cursor<'a>, tools: &Tools) -> Read<Vec<Written<'a>>> {
    let mut reader = Reader::new(Some(tools));
    match reader.payload(cursor) {
        Err(Stop::Bad(_)) if !reader.looks_like_call => Err(Stop::Prose),
        result => result.map(|()| reader.calls),
    }
}

/// Reads `[{"NAME": ARGUMENTS}]`.
pub fn keyed<'a>(cursor: &mut Cursor<'a>) -> Read<Vec<Written<'a>>> {
    starts(cursor)?;
    let entries = match literal::value(cursor, Place::top(Syntax::Json))? {
        Value::Array(items) if !items.is_empty() => items,
        value => vec![value],
    };
    let call = |entry| match entry {
        Value::Object(mut members) if members.len() == 1 => {
            let (name, value) = members.remove(0);
            Ok(Written::new(name, arguments(cursor, value)?))
        }
        _ => Err(Stop::Bad(Reason::NoName)),
    };
    entries.into_iter().map(call).collect()
}

/// The named values that `value` holds or encodes.
pub fn arguments<'a>(cursor: &mut Cursor<'a>, value: Value<'a>) -> Read<Members<'a>> {
    match value {
        Value::Object(members) => Ok(members),
        Value::Null => Ok(Vec::new()),
        Value::String(text) => {
            cursor.repair(Repair::EncodedArguments);
            match literal::whole(&text).map(Value::into_owned) {
                Some(Value::Object(members)) => Ok(members),
                _ if text.trim().is_empty() => Ok(Vec::new()),
                _ => Err(Stop::Bad(Reason::BadArguments)),
            }
        }
        _ => Err(Stop::Bad(Reason::BadArguments)),
    }
}

/// Whether these members are a whole call, so that a word before them is not its name.
pub fn is_call(members: &Members) -> bool {
    let has = |keys: &[&str]| members.iter().any(|(key, _)| keys.contains(&&**key));
    has(&NAME_KEYS) && has(&ARGUMENT_KEYS)
}

/// Reads `"name="NAME"` and its like, where a model has blended the JSON and XML spellings.
fn blended_name<'a>(cursor: &mut Cursor<'a>) -> Read<Option<&'a str>> {
    let mut ahead = *cursor;
    if !(ahead.eat_byte(b'"')? && NAME_KEYS.contains(&ahead.word("_")?) && ahead.eat_any(&["=", "\" = "])?) {
        return Ok(None);
    }
    ahead.eat_byte(b'"')?;
    let name = ahead.name()?;
    if !name.starts_with(char::is_alphabetic) || !ahead.eat_byte(b'"')? || ahead.sees(" :")? {
        return Ok(None);
    }
    *cursor = ahead;
    cursor.repair(Repair::EqualsSign);
    Ok(Some(name))
}

fn starts(cursor: &Cursor) -> Read<()> {
    if cursor.sees_any(&["{", "[ {", "[ ]"])? { Ok(()) } else { Err(Stop::Prose) }
}

struct Reader<'a, 't> {
    /// Given where every name must be declared.
    tools: Option<&'t Tools>,
    calls: Vec<Written<'a>>,
    /// A name and an arguments key have been seen together.
    looks_like_call: bool,
}

/// The keys of one object, so far.
#[derive(Default)]
struct Entry<'a> {
    name: Option<Cow<'a, str>>,
    has_arguments_key: bool,
    arguments: Option<Members<'a>>,
    beside: Members<'a>,
    is_envelope: bool,
}

impl<'a, 't> Reader<'a, 't> {
    fn new(tools: Option<&'t Tools>) -> Self {
        Self { tools, calls: Vec::new(), looks_like_call: false }
    }

    fn payload(&mut self, cursor: &mut Cursor<'a>) -> Read<()> {
        starts(cursor)?;
        self.one_or_many(cursor, Place::top(Syntax::Json))
    }

    fn one_or_many(&mut self, cursor: &mut Cursor<'a>, place: Place) -> Read<()> {
        if cursor.need()? != b'[' {
            return self.object(cursor, place);
        }
        let before = self.calls.len();
        literal::list(cursor, place, b']', |cursor, place| self.object(cursor, place))?;
        if self.calls.len() > before { Ok(()) } else { Err(Stop::Bad(Reason::NoName)) }
    }

    fn object(&mut self, cursor: &mut Cursor<'a>, place: Place) -> Read<()> {
        if cursor.need()? != b'{' {
            return Err(Stop::Bad(Reason::NoName));
        }
        let (start, earlier_calls, mut entry) = (cursor.at, self.calls.len(), Entry::default());
        literal::list(cursor, place, b'}', |cursor, place| self.member(cursor, place, &mut entry))?;
        match entry {
            Entry { is_envelope: true, name: None, arguments: None, beside, .. } => {
                if let [only] = &mut self.calls[earlier_calls..] {
                    only.beside.extend(beside);
                }
                Ok(())
            }
            Entry { is_envelope: true, .. } => Err(Stop::Bad(Reason::StrayKey)),
            Entry { name: None, .. } => Err(Stop::Bad(Reason::NoName)),
            Entry { name: Some(name), arguments, beside, .. } => {
                self.calls.push(Written { name, arguments, id: None, span: start..cursor.at, beside });
                Ok(())
            }
        }
    }

    fn member(&mut self, cursor: &mut Cursor<'a>, place: Place, entry: &mut Entry<'a>) -> Read<()> {
        if let Some(name) = blended_name(cursor)? {
            if entry.name.replace(name.into()).is_some() {
                return Err(Stop::Bad(Reason::NoName));
            }
            return self.check_name(entry);
        }
        let key = literal::key(cursor, place)?;
        let is_container = matches!(cursor.need()?, b'{' | b'[');
        if is_container && NESTING_KEYS.contains(&&*key) && !entry.is_envelope {
            entry.is_envelope = true;
            self.one_or_many(cursor, place)
        } else if !is_container && NAME_KEYS.contains(&&*key) {
            match literal::value(cursor, place)? {
                Value::String(name) if entry.name.is_none() => entry.name = Some(name),
                _ => return Err(Stop::Bad(Reason::NoName)),
            }
            self.check_name(entry)
        } else if ARGUMENT_KEYS.contains(&&*key) && !entry.has_arguments_key {
            entry.has_arguments_key = true;
            self.check_name(entry)?;
            let value = literal::value(cursor, place)?;
            if key != "arguments" {
                cursor.repair(Repair::ArgumentsAlias);
                let is_object = matches!(value, Value::Object(_));
                entry.beside.push((key, if is_object { Value::Object(Vec::new()) } else { value.clone() }));
            }
            entry.arguments = Some(arguments(cursor, value)?);
            Ok(())
        } else if !is_container
            && LABEL_KEYS.contains(&&*key)
            && entry.beside.iter().all(|seen| seen.0 != key)
        {
            entry.beside.push((key, literal::value(cursor, place)?));
            Ok(())
        } else {
            Err(Stop::Bad(Reason::StrayKey))
        }
    }

    /// Waits for the arguments key, which tells a call to an unknown tool from a record with a name.
    fn check_name(&mut self, entry: &Entry) -> Read<()> {
        let (Some(name), true) = (&entry.name, entry.has_arguments_key) else { return Ok(()) };
        self.looks_like_call = true;
        match self.tools {
            Some(tools) if tools.find(name).is_none() => Err(Stop::Bad(Reason::Undeclared)),
            _ => Ok(()),
        }
    }
}
