//! A call's arguments: their types, the repairs that their schema allows, and what is still wrong with them.
//!
//! Text calls and native calls take the same path, through [`check`].

mod repair;
mod typing;
mod unfinished;

pub use unfinished::starts_wrongly;

use crate::extract::read::{json, literal};
use crate::extract::syntax::cursor::{Cursor, Stop};
use crate::extract::syntax::reason::{Reason, Repair, Repairs};
use crate::extract::syntax::value::{Members, Value};
use crate::extract::tools::{Tool, Validator, Validity};

/// Arguments as the client is to get them.
pub struct Checked {
    /// A JSON object.
    pub json: String,
    pub repairs: Repairs,
    pub validity: Validity,
}

/// Types, validates and repairs arguments that were read from text.
pub(super) fn check(
    written: Value,
    tool: Option<&Tool>,
    validator: &Validator,
    mut repairs: Repairs,
) -> Checked {
    let (typed, json, validity) = typing::best_reading(written, tool, validator);
    if typed.repeats_key() {
        repairs.insert(Repair::RepeatedKey);
    }
    gate(&typed, tool, validator, Checked { json, repairs, validity })
}

/// Validates and repairs a backend's arguments. Those that need no repair stay byte for byte as they are.
///
/// No missing brace is supplied, since no closer shows that the model had finished.
pub fn check_native(text: &str, tool: Option<&Tool>, validator: &Validator) -> Result<Checked, Reason> {
    if !(text.trim_start().starts_with('{') && crate::json::is_valid(text)) {
        let (members, repairs) = read_leniently(text, tool)?;
        return Ok(check(Value::Object(members), tool, validator, repairs));
    }
    let validity = validator.validate(text);
    let as_written = Checked { json: text.to_owned(), repairs: Repairs::default(), validity };
    if !as_written.validity.is_invalid() {
        return Ok(as_written);
    }
    match literal::whole(text) {
        Some(value) => Ok(gate(&value, tool, validator, as_written)),
        None => Ok(as_written),
    }
}

/// The law of values: a repair is kept only if the call failed before it and passes after it.
fn gate(value: &Value, tool: Option<&Tool>, validator: &Validator, as_written: Checked) -> Checked {
    let Some(tool) = tool.filter(|_| as_written.validity.is_invalid()) else { return as_written };
    match repair::passing(value, tool, validator) {
        Some((json, repairs)) => {
            Checked { json, repairs: as_written.repairs.union(repairs), validity: Validity::Valid }
        }
        None => as_written,
    }
}

fn read_leniently<'a>(text: &'a str, tool: Option<&Tool>) -> Result<(Members<'a>, Repairs), Reason> {
    let mut cursor = Cursor::ended(text.trim());
    let members = match literal::nested(&mut cursor, 1).and_then(|value| json::arguments(&mut cursor, value))
    {
        Ok(members) if cursor.rest().is_empty() => members,
        Err(Stop::Bad(reason)) => return Err(reason),
        _ => return Err(Reason::Malformed),
    };
    if tool.is_some_and(|tool| may_split_string(&members, tool, cursor.repairs)) {
        return Err(Reason::Ambiguous);
    }
    Ok((members, cursor.repairs))
}

/// In JSON that is not escaped as it should be, an unknown key after a string may be the rest of it.
pub(super) fn may_split_string(members: &Members, tool: &Tool, repairs: Repairs) -> bool {
    let is_split = |pair: &[(_, Value)]| matches!(pair[0].1, Value::String(_));
    repairs.is_sloppy_json()
        && members.windows(2).any(|pair| is_split(pair) && tool.schema().omits(&pair[1].0))
}
