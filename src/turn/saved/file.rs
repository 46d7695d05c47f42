//! What is saved, and how a turn in progress adds to it.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::backend::{Cached, Profile};
use crate::conversation::Error;
use crate::turn::client_request::ClientRequest;
use crate::turn::io::{Action, Input, ResponseHead, Seed};
use crate::turn::server_tools::JobResult;
use crate::turn::settings::Settings;
use crate::wire::WireId;

/// Format 1 held only one reply's text and the tools.
const FORMAT: u64 = 2;
/// For the request and the replies together. A stream takes some 200 bytes for each token.
const MAX_BYTES: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
pub struct SavedTurn {
    saved_turn: u64,
    /// It was too large to keep whole, so it cannot be played.
    pub is_shortened: bool,
    pub(super) wire: WireId,
    pub(super) request: Arc<String>,
    pub(super) settings: Settings,
    pub(super) cached: Cached,
    pub(super) seed: Seed,
    /// What each probe found, with the server's name.
    pub(super) profiles: Vec<(String, Profile)>,
    pub(super) rounds: Vec<SavedRound>,
    pub(super) job_results: Vec<Vec<JobResult>>,
    /// How many rounds had been sent when the client's stream had to begin without the backend's.
    pub(super) began_early: Option<usize>,
    #[serde(skip)]
    bytes: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct SavedRound {
    pub(super) head: Option<ResponseHead>,
    #[serde(with = "Body")]
    pub(super) body: Vec<u8>,
    /// `None` if the turn stopped reading first.
    pub(super) end: Option<End>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum End {
    Closed,
    LeftOpen,
    Failed(Error),
}

/// Bytes as text, where they are that.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Body {
    Text(String),
    Other { base64: String },
}

impl SavedTurn {
    pub fn new(request: &ClientRequest, settings: &Settings, cached: Cached, seed: Seed) -> Self {
        let is_shortened = request.body.len() > MAX_BYTES;
        let text = if is_shortened { Arc::default() } else { request.body.text().clone() };
        Self {
            saved_turn: FORMAT,
            is_shortened,
            wire: request.wire.id(),
            bytes: text.len(),
            request: text,
            settings: settings.clone(),
            cached,
            seed,
            profiles: Vec::new(),
            rounds: Vec::new(),
            job_results: Vec::new(),
            began_early: None,
        }
    }

    pub fn read(file: &str) -> Result<Self, String> {
        let saved: Self =
            serde_json::from_str(file).map_err(|error| format!("the saved turn cannot be read: {error}"))?;
        match saved {
            Self { saved_turn: FORMAT, is_shortened: false, .. } => Ok(saved),
            Self { saved_turn: FORMAT, .. } => {
                Err("the saved turn was shortened, so it cannot be replayed".into())
            }
            _ => Err("the turn was saved by a later release".into()),
        }
    }

    pub fn size(&self) -> usize {
        self.bytes
    }

    pub fn note_early_beginning(&mut self) {
        self.began_early.get_or_insert(self.rounds.len());
    }

    pub fn note_action(&mut self, action: &Action) {
        if let Action::Send { .. } = action {
            self.rounds.push(SavedRound::default());
        }
    }

    pub fn note_input(&mut self, input: &Input) {
        let size = input.size();
        self.is_shortened |= self.bytes + size > MAX_BYTES;
        if self.is_shortened {
            return;
        }
        self.bytes += size;
        match (input, self.rounds.last_mut()) {
            (Input::Profile(profile), _) => self.profiles.push((profile.server.name.into(), profile.clone())),
            (Input::JobResults(results), _) => self.job_results.push(results.clone()),
            (Input::Head(head), Some(round)) => round.head = Some(head.clone()),
            (Input::Chunk(bytes), Some(round)) => {
                round.body.extend_from_slice(bytes);
                round.end = None;
            }
            (Input::Body(bytes), Some(round)) => (round.body, round.end) = (bytes.clone(), Some(End::Closed)),
            (Input::End, Some(round)) => round.end = Some(End::Closed),
            (Input::WaitOver, Some(round)) => round.end = Some(End::LeftOpen),
            (Input::Failed(error), Some(round)) => round.end = Some(End::Failed(error.clone())),
            (Input::Start | Input::Resume, _) | (_, None) => {}
        }
    }
}

impl Body {
    fn serialize<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        let body = match str::from_utf8(bytes) {
            Ok(text) => Self::Text(text.into()),
            Err(_) => Self::Other { base64: BASE64_STANDARD.encode(bytes) },
        };
        Serialize::serialize(&body, serializer)
    }

    fn deserialize<'a, D: serde::Deserializer<'a>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        match Deserialize::deserialize(deserializer)? {
            Self::Text(text) => Ok(text.into()),
            Self::Other { base64 } => BASE64_STANDARD.decode(base64).map_err(serde::de::Error::custom),
        }
    }
}
