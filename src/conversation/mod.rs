//! A request and a reply's events, in no wire's form.
//!
//! Every event can be written from these types alone, and so can a request on the wires that others are
//! translated to. The original JSON is kept, as `source` or `frame`, only so that unchanged data is
//! forwarded as it came, unknown fields included.

mod error;
mod event;
mod ids;
mod message;
mod portable;
mod reply;
mod request;
mod search;
mod tool;

pub use error::{Code, Error, ErrorKind, Overflow, Side};
pub use event::{Call, CallDelta, CallHeader, Delta, Event, Finish, Frame, MAX_CHOICES, Usage};
pub use ids::Ids;
pub use message::{
    Image, Message, Opaque, Part, PastCall, Role, Text, TextKind, ToolResult, match_results, text_of,
};
pub use portable::pair_results;
pub use reply::{Choice, Reply};
pub use request::{
    BuiltinTool, ContextSize, Dialect, Extra, Format, RawPrompt, Request, RequestSummary, SchemaFormat,
    Thinking, ThinkingControl, Unsupported,
};
pub use search::{Search, SearchAction, SearchFailure, SearchOptions, SearchRequest, Source};
pub use tool::{Tool, ToolChoice, ToolChoiceMode, ToolKind, function_name};
