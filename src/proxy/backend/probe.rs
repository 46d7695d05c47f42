//! Asks the backend the questions that tell servers apart. A failed probe fails nothing.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use http::HeaderMap;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use parking_lot::Mutex;

use super::client::Client;
use crate::backend::{self, Detection, ErrorClass, Expiring, Loaded, Probe, ProbeResponse, Profile, SERVERS};
use crate::json::{Json, object};
use crate::proxy::headers::{self, API_KEY};

const TIMEOUT: Duration = Duration::from_secs(3);
/// For a server that loads the model before it answers. The request would wait for that anyway.
const LOAD_TIMEOUT: Duration = Duration::from_secs(600);
/// A local model can be replaced under its name at any time, and asking again is cheap.
const KNOWN_FOR: Duration = Duration::from_secs(60);
/// A hosted service changes rarely, and each probe is a round trip.
const UNKNOWN_FOR: Duration = Duration::from_secs(600);
const RECALLED_FOR: Duration = Duration::from_secs(3600);
/// After this many refused probes, the same credentials go unprobed for [`KNOWN_FOR`].
const MAX_REFUSALS: u32 = 4;
const MAX_UNDER_WAY: usize = 256;

pub struct Probes {
    client: Client,
    state: Arc<Mutex<State>>,
    /// Keeps credentials out of the keys.
    hasher: RandomState,
}

#[derive(Default)]
struct State {
    answers: Expiring<Profile>,
    /// The same, kept longer, for when a probe is inconclusive.
    earlier: Expiring<Profile>,
    /// These two are by question: a model, and the credentials that it is asked about with.
    refusals: Expiring<u32>,
    under_way: HashMap<String, Shared<BoxFuture<'static, Profile>>>,
}

/// Why a probe showed nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ProbeError {
    /// Every question got an answer or "no such route", so the server is one that we do not know.
    None,
    /// A question was refused, as a gateway refuses the paths that it does not serve.
    Refused,
    /// The backend was down or busy, or lacks the model, which may soon change.
    Passing,
}

impl Probes {
    pub fn new(client: Client) -> Self {
        Self { client, state: Arc::default(), hasher: RandomState::new() }
    }

    pub async fn profile(&self, model: &str, headers: &HeaderMap) -> Profile {
        let known = self.state.lock().answers.get(model, Instant::now());
        match known {
            // The last request has probably loaded it.
            Some(mut profile) if profile.loaded == Loaded::Unlisted => {
                if let Some(tokens) = self.loaded_window(model.to_owned(), headers).await {
                    profile.loaded = Loaded::Window(tokens);
                    self.state.lock().answers.insert(model, profile.clone(), Instant::now() + KNOWN_FOR);
                }
                profile
            }
            Some(profile) => profile,
            None => self.join(model, headers).await,
        }
    }

    /// What was last found out about a model, without asking.
    pub fn known(&self, model: &str) -> Option<Profile> {
        let (mut state, now) = (self.state.lock(), Instant::now());
        state.answers.get(model, now).or_else(|| state.earlier.get(model, now))
    }

    /// The probe for this question, started now unless one is under way.
    fn join(&self, model: &str, headers: &HeaderMap) -> Shared<BoxFuture<'static, Profile>> {
        let credentials = self.hasher.hash_one([AUTHORIZATION, API_KEY].map(|name| headers.get(name)));
        let (question, now, mut state) =
            (format!("{credentials:x} {model}"), Instant::now(), self.state.lock());
        let is_full = state.under_way.len() >= MAX_UNDER_WAY && !state.under_way.contains_key(&question);
        if is_full || state.refusals.get(&question, now) >= Some(MAX_REFUSALS) {
            return std::future::ready(state.earlier.get(model, now).unwrap_or_default()).boxed().shared();
        }
        let start = || {
            let (mut prober, shared) = (self.prober(headers), self.state.clone());
            let (question, model) = (question.clone(), model.to_owned());
            // It runs apart from the request, so that it ends even if that client leaves.
            let task = tokio::spawn(async move {
                let found = prober.identify(&model).await;
                shared.lock().record(&question, &model, found)
            });
            task.map(Result::unwrap_or_default).boxed().shared()
        };
        state.under_way.entry(question.clone()).or_insert_with(start).clone()
    }

    fn prober(&self, headers: &HeaderMap) -> Prober {
        let mut headers = headers.clone();
        headers.remove(CONTENT_TYPE);
        headers::use_bearer(&mut headers);
        Prober { client: self.client.clone(), headers, error: ProbeError::None, not_found: String::new() }
    }

    /// The window that a server which cuts prompts has the model loaded with.
    pub fn loaded_window(
        &self,
        model: String,
        headers: &HeaderMap,
    ) -> impl Future<Output = Option<u64>> + use<> {
        let mut prober = self.prober(headers);
        async move { prober.loaded(&model).await.window() }
    }
}

impl State {
    fn record(&mut self, question: &str, model: &str, found: Result<Profile, ProbeError>) -> Profile {
        let now = Instant::now();
        self.under_way.remove(question);
        match found {
            Ok(profile) => {
                let life = if profile.is_recognised() { KNOWN_FOR } else { UNKNOWN_FOR };
                self.answers.insert(model, profile.clone(), now + life);
                self.earlier.insert(model, profile.clone(), now + RECALLED_FOR);
                profile
            }
            Err(error) => {
                if error == ProbeError::Refused {
                    let count = self.refusals.get(question, now).unwrap_or(0);
                    self.refusals.insert(question, count + 1, now + KNOWN_FOR);
                }
                // A backend that is busy is most likely still what it last was.
                self.earlier.get(model, now).unwrap_or_default()
            }
        }
    }
}

struct Prober {
    client: Client,
    headers: HeaderMap,
    error: ProbeError,
    not_found: String,
}

impl Prober {
    async fn identify(&mut self, model: &str) -> Result<Profile, ProbeError> {
        for probe in Probe::ALL {
            let json = (probe == Probe::Show).then(|| object! { "model": model }.to_string());
            let response = self.ask(probe.path(), json, TIMEOUT).await.inspect_err(|_| {
                tracing::warn!(model, "the backend did not say in time whether it takes tools");
            });
            let mut found = response?.and_then(|body| self.recognise(probe, &body, model));
            if let Some(Detection::AskAgain(target)) = &found {
                let response = self.ask(target, None, LOAD_TIMEOUT).await?;
                found = response.and_then(|body| self.recognise(probe, &body, model));
            }
            if let Some(Detection::Known(mut profile)) = found {
                if profile.server.quirks.truncates_prompts() && !profile.is_remote {
                    profile.loaded = self.loaded(model).await;
                }
                if let Some((route, read)) = profile.server.window_probe
                    && let Ok(Some(body)) = self.ask(route, None, TIMEOUT).await
                {
                    profile.window = read(Json::new(&body), model).or(profile.window);
                }
                return Ok(profile);
            }
        }
        if self.error == ProbeError::None { Ok(Profile::default()) } else { Err(self.error) }
    }

    async fn loaded(&mut self, model: &str) -> Loaded {
        match self.ask(backend::RUNNING_MODELS, None, TIMEOUT).await {
            Ok(Some(running)) => backend::loaded(Json::new(&running), model),
            _ => Loaded::Unknown,
        }
    }

    fn recognise(&self, probe: Probe, body: &str, model: &str) -> Option<Detection> {
        let response = ProbeResponse { body: Json::new(body), model, not_found: &self.not_found };
        let fingerprints = SERVERS.iter().flat_map(|server| server.fingerprints);
        fingerprints.filter(|(asked, _)| *asked == probe).find_map(|(_, sign)| sign(&response))
    }

    /// The body of a successful response. A backend that keeps us waiting is asked no more.
    async fn ask(
        &mut self,
        target: &str,
        json: Option<String>,
        limit: Duration,
    ) -> Result<Option<String>, ProbeError> {
        let (status, body) = match self.client.fetch(target, self.headers.clone(), json, limit).await {
            Ok((status, body)) => (status.as_u16(), body),
            Err(error) if error.status == 504 => return Err(ProbeError::Passing),
            Err(_) => (503, String::new()),
        };
        self.error = self.error.max(match status {
            200 => return Ok(Some(body)),
            300..400 => ProbeError::None,
            _ if backend::classify(status, body.as_bytes()) == ErrorClass::MissingRoute => {
                self.not_found = body.trim().to_owned();
                ProbeError::None
            }
            404 | 503 => ProbeError::Passing,
            _ => ProbeError::Refused,
        });
        Ok(None)
    }
}
