//! Finds the backend and the model, where the user has named none.

use std::io::{BufRead, IsTerminal};
use std::time::Duration;

use futures_util::future::join_all;

use crate::backend::is_same_model;
use crate::cli::embedded::backend_at;
use crate::cli::{models, say};
use crate::config::Upstream;
use crate::proxy::{ListError, Proxy, State, Survey};

const USUAL_PORTS: [(&str, u16); 4] =
    [("Ollama", 11434), ("llama-server", 8080), ("LM Studio", 1234), ("vLLM", 8000)];

/// The first backend at `OLLAMA_HOST` or a usual port that has a model, or else the first at all.
pub async fn backend() -> Result<Upstream, String> {
    let ollama = std::env::var("OLLAMA_HOST").ok().and_then(|host| Upstream::parse(&host).ok());
    let places: Vec<_> =
        ollama.into_iter().chain(USUAL_PORTS.map(|(_, port)| Upstream::local(port))).collect();
    let answers = join_all(places.iter().cloned().map(has_models)).await;
    let first = |wanted| answers.iter().position(|answer| *answer == Some(wanted));
    let usual = USUAL_PORTS.map(|(name, port)| format!("{name} on {port}")).join(", ");
    let found = first(true).or(first(false));
    found.map(|position| places[position].clone()).ok_or(format!(
        "no backend answers on this machine ({usual}); start one, or give its URL with --upstream"
    ))
}

/// `None` unless it answers as a backend does. Two of these ports are any web server's too.
async fn has_models(upstream: Upstream) -> Option<bool> {
    let backend = backend_at(upstream).ok()?;
    match tokio::time::timeout(Duration::from_secs(3), backend.models(&Default::default(), models::QUICK))
        .await
        .ok()?
    {
        Ok(listed) => Some(listed.iter().any(|model| models::is_for_chat(&model.name))),
        Err(ListError::Refused { status, is_api_error: true }) if matches!(status.as_u16(), 401 | 503) => {
            Some(false)
        }
        Err(_) => None,
    }
}

/// Fails unless `name` leads to a model that its backend has.
pub fn check_model(proxy: &Proxy, surveys: &[Survey], name: &str) -> Result<(), String> {
    let survey = models::check_model(proxy, surveys, name)?;
    let (sent, listed) = (proxy.config.models.route(name).sent, survey.names());
    let usable = models::names(proxy, surveys)?.unwrap_or_default();
    let has = |names: &[String], name: &str| names.iter().any(|model| is_same_model(model, name));
    if survey.state != State::Answering || has(&usable, name) || sent.is_some_and(|sent| has(&listed, &sent))
    {
        return Ok(());
    }
    let others = if usable.is_empty() {
        String::new()
    } else {
        format!(", or choose from {}", models::listed(&usable))
    };
    Err(format!("{}: the backend has no model {name}; pull or load it{others}", proxy.backend_for(name).name))
}

pub async fn model(proxy: &Proxy, surveys: &[Survey]) -> Result<String, String> {
    let listed = models::names(proxy, surveys)?;
    let no_list = || {
        format!(
            "the backend at {} {}, or name a model with --model",
            proxy.upstream().name,
            surveys[0].sentence()
        )
    };
    let mut models = listed.ok_or_else(no_list)?;
    models.retain(|model| models::is_for_chat(model));
    match &models[..] {
        [] => return Err("the backend has no model; pull or load one, as with `ollama pull qwen3`".into()),
        [only] => return Ok(only.clone()),
        _ => {}
    }
    let mut loaded = join_all(proxy.backends.iter().map(|backend| backend.loaded_models())).await.concat();
    loaded.retain(|model| models.iter().any(|usable| is_same_model(usable, model)));
    match &loaded[..] {
        [only] => Ok(only.clone()),
        _ if std::io::stdin().is_terminal() && std::io::stderr().is_terminal() => ask(&models),
        _ => Err(format!("name one of the backend's models with --model: {}", models.join(", "))),
    }
}

fn ask(models: &[String]) -> Result<String, String> {
    models.iter().zip(1..).for_each(|(model, number)| say(format!("{number:>3}  {model}")));
    loop {
        say(format!("Which model? Type its name, or a number from 1 to {}.", models.len()));
        let answer =
            std::io::stdin().lock().lines().next().and_then(Result::ok).ok_or("no model was chosen")?;
        let by_number =
            answer.trim().parse::<usize>().ok().and_then(|number| models.get(number.checked_sub(1)?));
        if let Some(model) =
            by_number.or_else(|| models.iter().find(|model| is_same_model(model, answer.trim())))
        {
            return Ok(model.clone());
        }
    }
}
