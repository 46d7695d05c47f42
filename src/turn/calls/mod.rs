//! Calls, native or written as text: put together, repaired, validated and made ready for the client.

mod buffer;
mod collect;
mod deliver;
mod release;
mod repeats;
mod validate;

pub use buffer::CallBuffer;
pub use collect::{RoundCalls, collect};
pub use deliver::{deliver, report_sent};
pub use release::{CallState, Release, release};
pub use validate::CheckedCall;
