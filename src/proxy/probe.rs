//! Finds out what the backend is and whether a model takes tools. A failed probe fails nothing.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use http::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use http::{HeaderMap, StatusCode};

use super::Client;
use super::headers::API_KEY;
use crate::json::{Json, object};
use crate::turn::{Backend, Kind};

const TIMEOUT: Duration = Duration::from_secs(3);
/// A local model can be replaced under its name at any time, and asking again is cheap.
const KNOWN_FOR: Duration = Duration::from_secs(60);
/// A hosted service changes rarely, and each probe is a round trip.
const UNKNOWN_FOR: Duration = Duration::from_secs(600);
const RECALLED_FOR: Duration = Duration::from_secs(3600);
const MOST_MODELS: usize = 256;

pub struct Probes {
    client: Client,
    state: Arc<Mutex<State>>,
}

/// A model and the credentials that it is asked about with.
type Question = (String, [Option<HeaderValue>; 2]);

#[derive(Default)]
struct State {
    answers: Expiring<Backend>,
    /// The same, kept longer, for when a probe is inconclusive.
    earlier: Expiring<Backend>,
    refusals: Expiring<()>,
    under_way: HashMap<Question, Shared<BoxFuture<'static, Backend>>>,
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Probes {
    pub fn new(client: Client) -> Self {
        Self { client, state: Arc::default() }
    }

    pub async fn backend(&self, model: &str, headers: &HeaderMap) -> Backend {
        let known = lock(&self.state).answers.get(model);
        let mut backend = match known {
            Some(backend) => backend,
            None => self.join(model, headers).await,
        };
        backend.lacks_tools |= lock(&self.state).refusals.get(model).is_some();
        backend
    }

    /// The probe for this question, started now unless one is under way.
    fn join(&self, model: &str, headers: &HeaderMap) -> Shared<BoxFuture<'static, Backend>> {
        const CREDENTIALS: [HeaderName; 2] = [http::header::AUTHORIZATION, API_KEY];
        let question = (model.to_owned(), CREDENTIALS.map(|name| headers.get(name).cloned()));
        let mut state = lock(&self.state);
        if state.under_way.len() >= MOST_MODELS && !state.under_way.contains_key(&question) {
            return std::future::ready(Backend::default()).boxed().shared();
        }
        let start = || {
            let (mut asking, shared, question) = (self.asking(headers), self.state.clone(), question.clone());
            // It runs apart from the request, so that it ends even if that client leaves.
            let task = tokio::spawn(async move {
                let answer = tokio::time::timeout(TIMEOUT, asking.identify(&question.0)).await;
                let mut state = lock(&shared);
                state.under_way.remove(&question);
                let model = &*question.0;
                if answer.is_err() {
                    tracing::warn!(model, "the backend did not say in time whether it takes tools");
                }
                // A backend that is busy is most likely still what it last was.
                let Ok((backend, true)) = answer else { return state.earlier.get(model).unwrap_or_default() };
                let life = if backend.kind == Kind::Unknown { UNKNOWN_FOR } else { KNOWN_FOR };
                state.answers.insert(model, backend.clone(), life);
                state.earlier.insert(model, backend.clone(), RECALLED_FOR);
                backend
            });
            task.map(Result::unwrap_or_default).boxed().shared()
        };
        state.under_way.entry(question.clone()).or_insert_with(start).clone()
    }

    fn asking(&self, headers: &HeaderMap) -> Asking {
        let mut headers = headers.clone();
        headers.remove(CONTENT_TYPE);
        Asking { client: self.client.clone(), headers, is_definite: true }
    }

    pub fn remember_refusal(&self, model: &str) {
        lock(&self.state).refusals.insert(model, (), UNKNOWN_FOR);
    }

    /// The context size that Ollama has the model loaded with.
    pub fn loaded_context(
        &self,
        model: String,
        headers: &HeaderMap,
    ) -> impl Future<Output = Option<u64>> + use<> {
        let mut asking = self.asking(headers);
        async move {
            let loaded = asking.ask("/api/ps", None).await?;
            let is_it = |entry: &Json| {
                entry.get("name").text().trim_end_matches(":latest") == model.trim_end_matches(":latest")
            };
            Json::new(&loaded).get("models").items().find(is_it)?.get("context_length").number()
        }
    }
}

struct Asking {
    client: Client,
    headers: HeaderMap,
    /// Every question so far got a 200 or "no such route".
    is_definite: bool,
}

impl Asking {
    /// What the backend is, and whether that may be remembered.
    async fn identify(&mut self, model: &str) -> (Backend, bool) {
        // llama-server comes first, since some of its builds also imitate Ollama's route.
        if let Some(backend) = self.llama_server(model).await {
            return (backend, true);
        }
        let show = self.ask("/api/show", Some(object! { "model": model }.to_string())).await;
        if let Some(backend) = show.and_then(|show| ollama(Json::new(&show))) {
            return (backend, true);
        }
        let models = self.ask("/v1/models", None).await.unwrap_or_default();
        let is_python = |entry: Json| entry.get("owned_by").is("me") && entry.get("permissions").is_array();
        if Json::new(&models).get("data").items().any(is_python) {
            return (Backend { kind: Kind::LlamaCppPython, lacks_tools: true, ..Backend::default() }, true);
        }
        (Backend::default(), self.is_definite)
    }

    async fn llama_server(&mut self, model: &str) -> Option<Backend> {
        let mut props = self.ask("/props", None).await?;
        if Json::new(&props).get("role").is("router") {
            let model = percent_encoding::utf8_percent_encode(model, percent_encoding::NON_ALPHANUMERIC);
            props = self.ask(&format!("/props?model={model}"), None).await?;
        }
        let [caps, template, settings] =
            Json::new(&props).pick(["chat_template_caps", "chat_template", "default_generation_settings"]);
        caps.or(template).or(settings).present()?;
        let lacks_tools = match caps.present() {
            Some(caps) => caps
                .pick(["supports_tools", "supports_tool_calls"])
                .iter()
                .any(|supports| supports.is_false()),
            None => template.is_string() && !template.raw().contains("tools"),
        };
        Some(Backend { kind: Kind::LlamaServer, lacks_tools, ..Backend::default() })
    }

    async fn ask(&mut self, target: &str, json: Option<String>) -> Option<String> {
        let answer = self.client.fetch(target, self.headers.clone(), json, TIMEOUT).await;
        self.is_definite &= answer.as_ref().is_ok_and(|(status, body)| match status.as_u16() {
            // Ollama says this of a model that may be pulled a moment later.
            404 => !Json::new(body).get("error").text().starts_with("model "),
            status => matches!(status, 200 | 300..400 | 405 | 501),
        });
        answer.ok().filter(|(status, _)| *status == StatusCode::OK).map(|(_, body)| body)
    }
}

fn ollama(show: Json) -> Option<Backend> {
    let [capabilities, template, modelfile, system, parameters] =
        show.pick(["capabilities", "template", "modelfile", "system", "parameters"]);
    capabilities.or(template).or(modelfile).present()?;
    let context = |line: &str| line.strip_prefix("num_ctx")?.trim().parse().ok();
    Some(Backend {
        kind: Kind::Ollama,
        lacks_tools: capabilities.is_array()
            && !capabilities.items().any(|capability| capability.is("tools")),
        system: Some(system.text()).filter(|system| !system.is_empty()).map(Into::into),
        context_tokens: parameters.text().lines().find_map(context),
    })
}

/// A value for each model, bounded in number and in age.
struct Expiring<T>(HashMap<String, (T, Instant)>);

impl<T> Default for Expiring<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: Clone> Expiring<T> {
    fn get(&self, model: &str) -> Option<T> {
        self.0.get(model).filter(|(_, until)| Instant::now() < *until).map(|(value, _)| value.clone())
    }

    fn insert(&mut self, model: &str, value: T, life: Duration) {
        if self.0.len() >= MOST_MODELS {
            let soonest = self.0.values().map(|(_, until)| *until).min();
            self.0.retain(|_, (_, until)| Some(*until) != soonest);
        }
        self.0.insert(model.to_owned(), (value, Instant::now() + life));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_are_bounded_in_number_and_age() {
        let mut answers = Expiring::default();
        answers.insert("old", (), Duration::ZERO);
        assert_eq!(answers.get("old"), None);
        (0..2 * MOST_MODELS).for_each(|number| answers.insert(&number.to_string(), (), KNOWN_FOR));
        assert!(answers.0.len() <= MOST_MODELS && answers.get(&(2 * MOST_MODELS - 1).to_string()).is_some());
    }
}
