//! A request and a reply's events, in no wire's spelling.
//!
//! The model is complete: any wire can be written from it alone. Its values also keep the JSON that
//! they were read from, as `source` or `frame`, so that on the same wire they go out as they came,
//! unknown fields included.

mod error;
mod event;
mod ids;
mod message;
mod portable;
mod reply;
mod report;
mod request;
mod search;
mod tool;

pub use error::{Code, Error, ErrorKind, Overflow};
pub use event::{Call, CallDelta, CallHeader, Delta, Event, Finish, Frame, MAX_CHOICES, Usage};
pub use ids::Ids;
pub use message::{Image, Message, Opaque, Part, PastCall, Role, Text, ToolResult, match_results, text_of};
pub use portable::in_turns;
pub use reply::{Choice, Reply};
pub use report::Report;
pub use request::{
    BuiltinTool, Dialect, Extra, Format, RawPrompt, Request, RequestSummary, SchemaFormat, Thinking,
    ThinkingControl, Unsupported,
};
pub use search::{Search, SearchAction, SearchFailure, SearchOptions, SearchRequest, Source};
pub use tool::{Tool, ToolChoice, ToolChoiceMode, ToolKind, function_name};
