//! Plays a saved turn through the real one.

use std::mem::take;
use std::sync::Arc;

use super::file::{End, SavedRound, SavedTurn};
use crate::backend::{BackendError, Profile, SERVERS};
use crate::conversation::{Choice, Error};
use crate::turn::client_request::ClientRequest;
use crate::turn::io::{Action, Conclusion, Input};
use crate::turn::machine::Turn;
use crate::turn::output::read_output;
use crate::turn::report::Report;
use crate::wire::CLIENT_WIRES;

/// What the client gets, and what the turn notes.
pub struct Replay {
    pub choice: Choice,
    pub error: Option<String>,
    pub report: Report,
}

impl SavedTurn {
    pub fn replay(self) -> Result<Replay, String> {
        let wire = CLIENT_WIRES
            .iter()
            .copied()
            .find(|wire| wire.id() == self.wire)
            .ok_or("no client speaks this wire")?;
        let request =
            ClientRequest::parse(wire, Arc::unwrap_or_clone(self.request)).map_err(|error| error.message)?;
        let is_streamed = request.declarations.options.is_streamed;
        let mut turn = Turn::new(request, self.settings, self.cached, self.seed);
        let (mut profiles, mut job_results) =
            (self.profiles.into_iter().map(with_server), self.job_results.into_iter());
        let (mut rounds, mut round, mut sent) = (self.rounds.into_iter(), SavedRound::default(), 0);
        let (mut input, mut out) = (Input::Start, Vec::new());
        let conclusion = loop {
            let action = turn.advance(input, &mut out);
            if let Action::Send { .. } = action {
                let end =
                    Some(End::Failed(Error::backend(502, "the saved turn has no reply for this round")));
                (round, sent) =
                    (rounds.next().unwrap_or(SavedRound { end, ..SavedRound::default() }), sent + 1);
            }
            if self.began_early == Some(sent) {
                turn.begin_early(&mut out);
            }
            let next = match action {
                Action::Probe { .. } => Some(Input::Profile(profiles.next().unwrap_or_default())),
                Action::RunJobs(_) => job_results.next().map(Input::JobResults),
                Action::Send { .. } => round.head.take().map(Input::Head),
                Action::ReadChunk(_) if !round.body.is_empty() => {
                    Some(Input::Chunk(take(&mut round.body).into()))
                }
                Action::ReadBody if matches!(round.end, Some(End::Closed)) => {
                    Some(Input::Body(take(&mut round.body)))
                }
                Action::ReadChunk(_) | Action::ReadBody => None,
                Action::Pause(_) => Some(Input::Resume),
                Action::Finish(conclusion) => break conclusion,
            };
            input = match next.or_else(|| round.end.take().map(End::into_input)) {
                Some(input) => input,
                // The client left here.
                None => break Conclusion::Output,
            };
        };
        let (choice, error) = match conclusion {
            Conclusion::Output | Conclusion::Unread => read_output(wire, is_streamed, &out),
            Conclusion::BackendError(passed) => {
                (Choice::default(), Some(BackendError::parse(passed.status, passed.body).message))
            }
            Conclusion::Error(error) => (Choice::default(), Some(error.message)),
        };
        Ok(Replay { choice, error, report: turn.take_report() })
    }
}

impl End {
    fn into_input(self) -> Input {
        match self {
            Self::Closed => Input::End,
            Self::LeftOpen => Input::WaitOver,
            Self::Failed(error) => Input::Failed(error),
        }
    }
}

fn with_server((name, profile): (String, Profile)) -> Profile {
    Profile {
        server: SERVERS.iter().copied().find(|server| server.name == name).unwrap_or(profile.server),
        ..profile
    }
}
