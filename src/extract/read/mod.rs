//! Payload readers: plain functions from text to the calls written in it.
//!
//! A reader answers [`Stop::Prose`](super::syntax::cursor::Stop) until it has seen enough to know that the
//! payload is its own kind, so that the next format with the same opener gets its turn.

pub mod block;
pub mod elements;
pub mod gemma;
pub mod header;
pub mod json;
pub mod leftovers;
pub mod literal;
pub mod place;
pub mod pythonic;
pub mod string;
pub mod tool_element;
pub mod xml;

use std::borrow::Cow;
use std::ops::Range;

use crate::extract::syntax::value::{Members, Value};

/// A call as written, before its name is matched and its values are typed.
#[derive(Debug)]
pub struct Written<'a> {
    pub name: Cow<'a, str>,
    /// `None` where a JSON call has no key for them.
    pub arguments: Option<Members<'a>>,
    pub id: Option<&'a str>,
    /// Its own text, if it is one of a list.
    pub span: Range<usize>,
    /// The keys beside a JSON call's name that a tool could also have as parameters. A container is left empty.
    pub beside: Vec<(Cow<'a, str>, Value<'a>)>,
}

impl<'a> Written<'a> {
    fn new(name: impl Into<Cow<'a, str>>, arguments: Members<'a>) -> Self {
        Self { name: name.into(), arguments: Some(arguments), id: None, span: 0..0, beside: Vec::new() }
    }
}
