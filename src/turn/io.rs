//! What passes between a turn and its driver.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::server_tools::{Job, JobResult};
use crate::backend::Profile;
use crate::conversation::Error;
use crate::wire::BackendWire;

/// What a turn takes from its caller in place of a clock and a random generator.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Seed {
    pub random: u64,
    /// Seconds since 1970.
    pub time: u64,
}

/// What the driver is to do next. Each names the inputs that answer it, and [`Input::Failed`] answers any.
pub enum Action {
    /// Find out what the backend is: [`Input::Profile`].
    Probe {
        model: String,
    },
    /// Post this: [`Input::Head`]. `is_translated` says that the wire is not the client's.
    Send {
        wire: &'static dyn BackendWire,
        body: Bytes,
        is_translated: bool,
    },
    /// Read the next piece of the response: [`Input::Chunk`] or [`Input::End`].
    ReadChunk(Wait),
    /// Read the whole response: [`Input::Body`].
    ReadBody,
    /// Run these: [`Input::JobResults`].
    RunJobs(Vec<Job>),
    /// Let the output so far reach the client: [`Input::Resume`].
    Pause(Duration),
    Finish(Conclusion),
}

/// How long the rest of a streamed response is worth waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// The model is still writing, so only the idle timeout applies.
    ForReply,
    /// The reply is complete. Once this time has passed, the driver gives [`Input::WaitOver`].
    ForEnd(Duration),
    AsBefore,
}

pub enum Input {
    /// The first input.
    Start,
    Profile(Profile),
    Head(ResponseHead),
    Chunk(Bytes),
    End,
    /// The time that [`Wait::ForEnd`] allowed has passed.
    WaitOver,
    Body(Vec<u8>),
    /// In the order of their jobs.
    JobResults(Vec<JobResult>),
    Resume,
    Failed(Error),
}

impl Input {
    /// How many bytes it brings.
    pub fn size(&self) -> usize {
        match self {
            Self::Chunk(bytes) => bytes.len(),
            Self::Body(bytes) => bytes.len(),
            Self::JobResults(results) => {
                results.iter().flatten().flatten().map(|source| source.text.len()).sum()
            }
            _ => 0,
        }
    }
}

/// The start of a backend's response.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ResponseHead {
    pub status: u16,
    pub content_type: String,
    pub has_length: bool,
    pub is_compressed: bool,
}

/// What the client gets. Once its reply is a stream that has begun, this can only be the output.
pub enum Conclusion {
    /// The turn's output, under the headers of the backend's last successful response.
    Output,
    /// The backend's last response, which has not been read, as it comes.
    Unread,
    BackendError(PassedError),
    Error(Error),
}

/// A backend's error response, as the client is to get it.
#[derive(Debug, PartialEq, Eq)]
pub struct PassedError {
    /// Which of the backend's responses gives the headers, counted from 0.
    pub response: usize,
    pub status: u16,
    pub body: Vec<u8>,
    /// The body has been written afresh, in the client's wire.
    pub has_new_body: bool,
}

/// What a turn in progress is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Waiting,
    Reasoning,
    Writing,
    Holding,
    Retrying,
    Searching,
}

impl Activity {
    pub const ALL: [Self; 6] =
        [Self::Waiting, Self::Reasoning, Self::Writing, Self::Holding, Self::Retrying, Self::Searching];

    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Reasoning => "reasoning",
            Self::Writing => "writing",
            Self::Holding => "holding",
            Self::Retrying => "asking_again",
            Self::Searching => "searching",
        }
    }
}
