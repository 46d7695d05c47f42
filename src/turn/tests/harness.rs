//! Plays a scripted backend against a turn. The property tests know the turn only through this file.

use std::collections::BTreeMap;

use super::backend::Answer;
use super::client::{Client, Received};
use crate::backend::{Cached, Loaded, Profile, SERVERS};
use crate::config::Config;
use crate::conversation::{Choice, Error};
use crate::json::Json;
use crate::turn::{
    Action, Api, ClientRequest, Conclusion, Input, Mode, Note, PassedError, ResponseHead, Retries, SavedTurn,
    Seed, Turn,
};
use crate::wire::WireId;

/// More requests than any turn has a reason to send, and fewer than the turn's own last resort allows.
const MAX_REQUESTS: usize = 16;
pub const WINDOW: u64 = 8192;

/// The wire in which the backend is asked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Upstream {
    Same,
    Chat,
    Ollama,
}

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub client: Client,
    pub upstream: Upstream,
    pub is_streamed: bool,
    pub is_prompt_mode: bool,
    pub retries: Retries,
    /// The name of the server, if a probe recognises it.
    pub server: Option<&'static str>,
}

#[derive(Debug, PartialEq)]
pub struct Played {
    pub requests: Vec<String>,
    pub received: Received,
    /// The report's counts of calls that stayed text or were dropped, by reason.
    pub unmade: BTreeMap<&'static str, usize>,
    /// What the report names as missing from the last request.
    pub left_out: Vec<String>,
    /// Whether the turn, saved as a file and replayed, gave the same calls, text and notes.
    pub replays_alike: bool,
}

/// `backend` is told each request's number, the name of its wire, and whether it asks for a stream. Streams come
/// in chunks of the sizes in `cuts`, over and over, or in one if there are none.
pub fn play(
    setup: Setup,
    request: &str,
    cuts: &[usize],
    mut backend: impl FnMut(usize, &str, bool) -> Answer,
) -> Played {
    let (mut turn, mut saved) = new_turn(setup, request);
    let (mut input, mut out, mut requests) = (Input::Start, Vec::new(), Vec::new());
    let (mut answer, mut sizes) = (Answer::default(), cuts.iter().copied().cycle());
    let conclusion = loop {
        saved.note_input(&input);
        let action = turn.advance(input, &mut out);
        saved.note_action(&action);
        input = match action {
            Action::Probe { .. } => Input::Profile(setup.server.map(profile).unwrap_or_default()),
            Action::Send { wire, body, .. } => {
                let text = String::from_utf8(body.to_vec()).unwrap();
                assert!(requests.len() < MAX_REQUESTS, "the turn does not end");
                let is_streamed = Json::new(&text).get("stream").raw() == "true";
                answer = backend(requests.len(), wire.id().name(), is_streamed);
                requests.push(text);
                let content_type = answer.content_type.into();
                Input::Head(ResponseHead { status: answer.status, content_type, ..ResponseHead::default() })
            }
            Action::ReadChunk(_) if !answer.body.is_empty() => {
                let size = sizes.next().unwrap_or(usize::MAX).min(answer.body.len());
                Input::Chunk(answer.body.split_to(size))
            }
            Action::ReadChunk(_) | Action::ReadBody if answer.is_reset => {
                Input::Failed(Error::backend(502, "the connection was reset"))
            }
            Action::ReadChunk(_) => Input::End,
            Action::ReadBody => Input::Body(answer.body.to_vec()),
            Action::RunJobs(_) => panic!("no web tools are set up"),
            Action::Pause(_) => Input::Resume,
            Action::Finish(conclusion) => break conclusion,
        };
    };
    let received = match conclusion {
        Conclusion::Output => setup.client.read(&out, setup.is_streamed),
        Conclusion::BackendError(PassedError { status, body, .. }) => {
            Received::refusal(status, &String::from_utf8_lossy(&body))
        }
        Conclusion::Error(error) => Received::refusal(error.status, &error.message),
        Conclusion::Unread => panic!("no answer is compressed"),
    };
    let (report, mut unmade) = (turn.take_report(), BTreeMap::new());
    for (note, count) in
        report.notes().iter().filter(|(note, _)| matches!(note, Note::Rejection(_) | Note::Dropped(_)))
    {
        *unmade.entry(note.label()).or_default() += count;
    }
    let replay = SavedTurn::read(&serde_json::to_string(&saved).unwrap()).unwrap().replay().unwrap();
    let Choice { text, reasoning, calls, .. } = replay.choice;
    let calls = Vec::from_iter(calls.into_iter().map(|call| (call.header.name, call.arguments)));
    let replays_alike = (&text, &reasoning, &calls) == (&received.text, &received.reasoning, &received.calls)
        && (replay.report.notes(), &replay.report.outcome) == (report.notes(), &report.outcome);
    Played { requests, received, unmade, replays_alike, left_out: report.left_out().to_vec() }
}

fn profile(name: &str) -> Profile {
    let server = SERVERS.iter().find(|server| server.name == name).unwrap();
    let loaded = if server.quirks.truncates_prompts() { Loaded::Window(WINDOW) } else { Loaded::Unknown };
    Profile { window: Some(WINDOW), loaded, has_vision: true, ..Profile::of(server) }
}

fn new_turn(setup: Setup, request: &str) -> (Turn, SavedTurn) {
    let request =
        ClientRequest::parse(setup.client.wire(), setup.client.normalise(request, setup.is_streamed))
            .unwrap();
    let mut settings = Config::default().settings_for(request.model());
    settings.api = match setup.upstream {
        Upstream::Same => Api::Auto,
        Upstream::Chat => Api::Fixed(WireId::Chat),
        Upstream::Ollama => Api::Fixed(WireId::Ollama),
    };
    settings.tools.mode = if setup.is_prompt_mode { Mode::Prompt } else { Mode::Auto };
    settings.tools.retries = setup.retries;
    let (cached, seed) = (Cached::default(), Seed { random: 7, time: 1000 });
    let saved = SavedTurn::new(&request, &settings, cached, seed);
    (Turn::new(request, settings, cached, seed), saved)
}
