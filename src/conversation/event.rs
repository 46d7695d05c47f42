//! What one frame of a stream, or one whole reply, says.

use std::borrow::Cow;

use smallvec::{SmallVec, smallvec};

use super::search::Search;
use super::tool::ToolKind;
use crate::json::Json;

/// OpenAI's limit on `n`. Choices past it pass unread.
pub const MAX_CHOICES: usize = 128;

#[derive(Clone, Debug, Default)]
pub struct Event<'a> {
    /// One for each choice that the event speaks of.
    pub deltas: SmallVec<[Delta<'a>; 1]>,
    pub usage: Option<Usage>,
    /// This ends the reply.
    pub is_last: bool,
    /// The backend's frame, if it is in the client's wire.
    pub frame: Option<Frame<'a>>,
    /// The event no longer says what its frame says.
    pub is_edited: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Frame<'a> {
    pub bytes: Cow<'a, [u8]>,
    /// The JSON in it. It is not looked for in a frame that only repeats the last with another token.
    pub data: Option<Cow<'a, str>>,
    /// Such a frame's sequence number, on the wire that has them.
    pub sequence: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct Delta<'a> {
    pub choice: usize,
    /// The searches that the proxy has just run.
    pub searches: Vec<Search>,
    pub reasoning: Cow<'a, str>,
    pub text: Cow<'a, str>,
    /// Words in which the model declines, on the wire that keeps them apart.
    pub refusal: Cow<'a, str>,
    pub calls: Vec<CallDelta<'a>>,
    /// The backend says that no more of the latest call will come.
    pub ends_call: bool,
    pub finish: Option<Finish>,
    /// The stop sequence that ended the choice, where the backend says.
    pub stop_sequence: Option<String>,
}

/// A call, or a piece of one.
#[derive(Clone, Debug, Default)]
pub struct CallDelta<'a> {
    /// Calls are counted from 0 within their choice.
    pub index: usize,
    /// Set on a call's first piece.
    pub header: Option<CallHeader>,
    pub arguments: Cow<'a, str>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CallHeader {
    pub id: String,
    pub name: String,
    pub namespace: Option<String>,
    pub kind: ToolKind,
    /// A native call as its backend began it, for the fields that only that backend knows.
    pub source: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Call {
    pub header: CallHeader,
    /// A JSON object, or a custom tool's free text.
    pub arguments: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finish {
    Stop,
    Length,
    Calls,
    /// A content filter stopped the reply.
    Filtered,
    /// The backend gave up on the reply.
    Aborted,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// All of the prompt, cached or not.
    pub input: Option<u64>,
    pub cached: Option<u64>,
    /// All of the reply, reasoning included.
    pub output: Option<u64>,
    pub reasoning: Option<u64>,
}

impl<'a> Event<'a> {
    pub fn of(delta: Delta<'a>) -> Self {
        Self { deltas: smallvec![delta], ..Self::default() }
    }

    pub fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::of(Delta { text: text.into(), ..Delta::default() })
    }

    pub fn last() -> Self {
        Self { is_last: true, ..Self::default() }
    }

    /// The JSON of its frame, or null.
    pub fn data(&self) -> Json<'_> {
        self.frame.as_ref().map_or(Json::NULL, Frame::json)
    }

    /// The backend's bytes, if they still say what the event says.
    pub fn original(&self) -> Option<&[u8]> {
        if self.is_edited { None } else { self.frame.as_ref().map(|frame| &*frame.bytes) }
    }

    /// Whether its frame is the one before it again, with another token.
    pub fn repeats_frame(&self) -> bool {
        self.frame.as_ref().is_some_and(|frame| frame.data.is_none())
    }

    pub fn into_owned(self) -> Event<'static> {
        Event {
            deltas: self.deltas.into_iter().map(Delta::into_owned).collect(),
            frame: self.frame.as_ref().map(Frame::to_owned),
            usage: self.usage,
            is_last: self.is_last,
            is_edited: self.is_edited,
        }
    }
}

impl Frame<'_> {
    pub fn json(&self) -> Json<'_> {
        if let Some(data) = &self.data {
            return Json::new(data);
        }
        let text = str::from_utf8(&self.bytes).unwrap_or_default();
        Json::new(text.lines().find_map(|line| line.strip_prefix("data:")).unwrap_or(text))
    }

    pub fn to_owned(&self) -> Frame<'static> {
        let data = self.data.as_ref().map(|data| data.to_string().into());
        Frame { bytes: self.bytes.to_vec().into(), data, sequence: self.sequence }
    }
}

impl Delta<'_> {
    /// Whether the model has written anything in it.
    pub fn has_output(&self) -> bool {
        !(self.text.is_empty() && self.reasoning.is_empty() && self.calls.is_empty())
    }

    fn into_owned(self) -> Delta<'static> {
        let own = |text: Cow<str>| Cow::Owned(text.into_owned());
        let call = |call: CallDelta| CallDelta {
            index: call.index,
            header: call.header,
            arguments: own(call.arguments),
        };
        Delta {
            choice: self.choice,
            searches: self.searches,
            reasoning: own(self.reasoning),
            text: own(self.text),
            refusal: own(self.refusal),
            calls: self.calls.into_iter().map(call).collect(),
            ends_call: self.ends_call,
            finish: self.finish,
            stop_sequence: self.stop_sequence,
        }
    }
}

impl Finish {
    /// Whether something other than the model or a token limit ended the reply.
    pub fn is_forced_stop(self) -> bool {
        matches!(self, Self::Filtered | Self::Aborted)
    }
}

impl Call {
    pub fn into_delta(self, index: usize) -> CallDelta<'static> {
        CallDelta { index, header: Some(self.header), arguments: self.arguments.into() }
    }
}

impl Usage {
    /// These counts, and `earlier` ones where there are none.
    pub fn or(self, earlier: Self) -> Self {
        Self {
            input: self.input.or(earlier.input),
            cached: self.cached.or(earlier.cached),
            output: self.output.or(earlier.output),
            reasoning: self.reasoning.or(earlier.reasoning),
        }
    }

    pub fn present(self) -> Option<Self> {
        self.input.or(self.output).map(|_| self)
    }

    pub fn total(self) -> u64 {
        self.input.unwrap_or(0).saturating_add(self.output.unwrap_or(0))
    }

    pub fn uncached(self) -> Option<u64> {
        self.input.map(|input| input.saturating_sub(self.cached.unwrap_or(0)))
    }
}
