//! Backends that complete a raw prompt. No client speaks to the proxy this way, so there is no encoder.

use super::chat::common as chat;
use super::fields::split_sampling;
use super::ollama::common as ollama;
use super::protocol::{BackendWire, Decoded, Decoder, WireId, Written};
use super::stream::framing::Framing;
use crate::conversation::{Delta, Dialect, Event, Request, Unsupported};
use crate::json::{Json, Object, Raw, array, object};

/// OpenAI's `/v1/completions`.
pub struct Completions;

/// Ollama's `/api/generate`, with its template switched off.
pub struct Generate;

/// The fields that both routes share, and the stop sequences.
fn base(request: &Request) -> Result<(Object<'static>, Raw<'static>), Unsupported> {
    let prompt = request.raw_prompt.as_ref().ok_or_else(|| Unsupported("messages".into()))?;
    let summary = &request.summary;
    let body = object! { "model": &*summary.model, "prompt": &*prompt.text, "stream": summary.is_streamed };
    Ok((body, array(request.stop.iter().copied().map(Raw::from).chain([prompt.end.into()]))))
}

impl BackendWire for Completions {
    fn id(&self) -> WireId {
        WireId::Completions
    }

    fn path(&self) -> &'static str {
        "/v1/completions"
    }

    fn framing(&self) -> Framing {
        Framing::Events
    }

    fn write_request(&self, request: &Request, dialect: &Dialect) -> Result<Written, Unsupported> {
        let (body, stop) = base(request)?;
        let (sampling, left_out) = split_sampling(&request.sampling, |name| name != ollama::KEEP_ALIVE);
        let body = body
            .with_all(&sampling)
            .with("stop", stop)
            // Left out, the limit is 16 tokens on this route. Null lifts it, on the servers that take null.
            .with("max_tokens", request.summary.max_tokens)
            .maybe("response_format", request.new_format().map(|format| chat::format(format, dialect)))
            .maybe("stream_options", request.summary.is_streamed.then(|| object! { "include_usage": true }));
        Ok(Written { body: body.into_text(), left_out })
    }

    fn respell<'a>(&self, name: &'a str, value: Json<'a>) -> Option<Object<'a>> {
        let name = if chat::LIMIT_KEYS.contains(&name) { "max_tokens" } else { name };
        // The prompt's own end must stay among the stop sequences.
        (name != "stop").then(|| Object::default().with(name, value))
    }

    fn decoder(&self, _: Option<u64>) -> Box<dyn Decoder> {
        Box::new(Self)
    }

    fn is_raw(&self) -> bool {
        true
    }

    fn has_small_default_limit(&self) -> bool {
        true
    }
}

impl Decoder for Completions {
    fn frame<'a>(&mut self, data: Json<'a>) -> Option<Decoded<'a>> {
        if data.raw() == chat::DONE { Some(Decoded::Event(Event::last())) } else { self.whole(data) }
    }

    fn whole<'a>(&mut self, data: Json<'a>) -> Option<Decoded<'a>> {
        let [error, choices, usage] = data.pick_whole(["error", "choices", "usage"])?;
        if !error.is_null() {
            return Some(Decoded::Error(data));
        }
        let [text, reason] =
            choices.present()?.items().next().unwrap_or_default().pick(["text", "finish_reason"]);
        let delta = Delta { text: text.text(), finish: chat::read_finish(reason), ..Delta::default() };
        Some(Decoded::Event(Event { usage: chat::read_usage(usage), ..Event::of(delta) }))
    }
}

impl BackendWire for Generate {
    fn id(&self) -> WireId {
        WireId::Generate
    }

    fn path(&self) -> &'static str {
        "/api/generate"
    }

    fn framing(&self) -> Framing {
        Framing::Lines
    }

    fn write_request(&self, request: &Request, _: &Dialect) -> Result<Written, Unsupported> {
        let (body, stop) = base(request)?;
        let (options, left_out) = ollama::options(request);
        let body = body
            .with("raw", true)
            .with("options", options.with("stop", stop))
            .maybe("format", request.new_format().map(ollama::format))
            .maybe(ollama::KEEP_ALIVE, request.sampling.get(ollama::KEEP_ALIVE).present());
        Ok(Written { body: body.into_text(), left_out })
    }

    fn respell<'a>(&self, name: &'a str, value: Json<'a>) -> Option<Object<'a>> {
        ollama::respell(name, value).filter(|_| name != "stop")
    }

    fn decoder(&self, _: Option<u64>) -> Box<dyn Decoder> {
        Box::new(Self)
    }

    fn is_raw(&self) -> bool {
        true
    }
}

impl Decoder for Generate {
    fn frame<'a>(&mut self, data: Json<'a>) -> Option<Decoded<'a>> {
        let [error, text, done, reason] = data.pick_whole(["error", "response", "done", "done_reason"])?;
        if !error.is_null() {
            return Some(Decoded::Error(data));
        }
        let delta =
            Delta { text: text.present()?.text(), finish: chat::read_finish(reason), ..Delta::default() };
        Some(Decoded::Event(Event {
            usage: ollama::read_usage(data),
            is_last: done.is_true(),
            ..Event::of(delta)
        }))
    }

    fn whole<'a>(&mut self, body: Json<'a>) -> Option<Decoded<'a>> {
        self.frame(body)
    }
}
