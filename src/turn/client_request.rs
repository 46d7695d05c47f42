//! A client's request, read as far as is needed to route it and to plan its turn.

use std::sync::Arc;

use super::declarations::Declarations;
use crate::conversation::{Error, Part, Request};
use crate::json::{self, Document};
use crate::wire::ClientWire;

pub struct ClientRequest {
    pub(super) wire: &'static dyn ClientWire,
    pub(super) body: Document,
    pub(super) declarations: Declarations,
}

impl ClientRequest {
    /// `body` is as [`ClientWire::normalise`] gives it.
    pub fn parse(wire: &'static dyn ClientWire, body: String) -> Result<Self, Error> {
        let text = Arc::new(body);
        let body = Document::parse(&text).ok_or_else(|| {
            Error::client(400, format!("the request is not a JSON object: {}", json::fault(&text)))
        })?;
        let mut declarations = Declarations::of(wire, &body);
        if declarations.tools.is_empty() {
            declarations.options.involves_tools = has_past_calls(&wire.read_request(&body.object()));
        }
        Ok(Self { wire, body, declarations })
    }

    pub fn wire(&self) -> &'static dyn ClientWire {
        self.wire
    }

    pub fn size(&self) -> usize {
        self.body.len()
    }

    /// The model that the client names.
    pub fn model(&self) -> &str {
        &self.declarations.options.model
    }
}

fn has_past_calls(request: &Request) -> bool {
    let mut parts = request.messages.iter().flat_map(|message| &message.parts);
    parts.any(|part| matches!(part, Part::Call(_) | Part::Result(_) | Part::Search(_)))
}
