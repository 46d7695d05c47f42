//! The backend's events in, the client's events out. Nothing here decides whether to ask again.

mod advice;
mod choice_output;
mod frame_queue;
mod outcome;
mod reader;
mod stream;
mod tail;
mod text;
mod writer;

pub use outcome::{ChoiceReply, ErrorResponse, Interruption, Leftover, RoundOutcome};
pub use reader::{RoundReader, Sink};
pub use stream::RoundStream;
pub use tail::{ChoiceEnding, Tail};
pub use text::{ChoiceText, FinishedText};
pub use writer::{ResponseWriter, Sent};
