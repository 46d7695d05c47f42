//! Backends that complete a raw prompt. No client speaks to the proxy this way, so there is no encoder.

use super::{Decoder, Delta, Event, Finish, Format, Framing, Protocol, Setup, Usage, View, chat, ollama};
use crate::json::{self, Json, Object, array, object};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RawApi {
    /// OpenAI's `/v1/completions`.
    Completions,
    /// Ollama's `/api/generate`, with its template switched off.
    Generate,
}

impl RawApi {
    /// The request to complete `prompt` up to `end`. `format` overrides the view's.
    pub fn request(
        self,
        view: &View,
        format: Option<Format>,
        sampling: Object,
        prompt: &str,
        end: &str,
    ) -> String {
        let format = format.or(view.format);
        let given = sampling.get("stop");
        let stops = given.items().chain(given.is_string().then_some(given)).map(json::Raw::from);
        let stops = array(stops.chain([end.into()]));
        let sampling = sampling.with("stop", stops);
        let request = match self {
            Self::Completions => {
                let usage = view.is_streamed.then(|| object! { "include_usage": true });
                // Left out, the limit is 16 tokens on this route. Null lifts it.
                let sampling = sampling.without(&["keep_alive"]).or("max_tokens", Json::NULL);
                sampling
                    .maybe("response_format", format.map(Format::response_format))
                    .maybe("stream_options", usage)
            }
            Self::Generate => {
                let options = sampling.clone().without(&["max_tokens", "keep_alive"]);
                let options = options.maybe("num_predict", sampling.get("max_tokens").present());
                let request =
                    object! { "raw": true, "options": options }.maybe("format", format.map(ollama::format));
                let keep_alive = sampling
                    .get("keep_alive")
                    .present()
                    .map(|value| json::Raw(value.raw().to_owned().into()));
                request.maybe("keep_alive", keep_alive)
            }
        };
        request
            .with("model", &*view.model)
            .with("prompt", prompt)
            .with("stream", view.is_streamed)
            .to_string()
    }
}

impl Protocol for RawApi {
    fn path(&self) -> &'static str {
        match self {
            Self::Completions => "/v1/completions",
            Self::Generate => "/api/generate",
        }
    }

    fn framing(&self) -> Framing {
        match self {
            Self::Completions => Framing::Events,
            Self::Generate => Framing::Lines,
        }
    }

    fn decoder(&self, _: &Setup) -> Box<dyn Decoder> {
        Box::new(RawDecoder { api: *self, finish: None, usage: None })
    }
}

/// Keeps the finish reason back until the counts have come, since most wires send both at once.
struct RawDecoder {
    api: RawApi,
    finish: Option<Finish>,
    usage: Option<Usage>,
}

impl RawDecoder {
    fn ending<'a>(&self, text: Json<'a>) -> Event<'a> {
        let delta =
            Delta { text: text.text(), finish: self.finish.or(Some(Finish::Length)), ..Delta::default() };
        Event { usage: self.usage, is_last: true, ..Event::of(delta) }
    }

    fn read<'a>(&mut self, data: Json<'a>, is_whole: bool) -> Option<Event<'a>> {
        let [error, choices, usage, response, done, reason] =
            data.pick_whole(["error", "choices", "usage", "response", "done", "done_reason"])?;
        if !error.is_null() {
            return Some(Event::failure(data));
        }
        let (text, reason, usage) = match self.api {
            RawApi::Completions => {
                let choice = choices.present()?.items().next().unwrap_or_default();
                (choice.get("text"), choice.get("finish_reason"), Usage::read(usage, chat::USAGE))
            }
            RawApi::Generate => (response.present()?, reason, Usage::read(data, ollama::USAGE)),
        };
        self.finish = chat::finish(reason).or(self.finish);
        self.usage = usage.or(self.usage);
        let is_complete = self.finish.is_some() && usage.is_some();
        Some(if is_whole || is_complete || done.is_true() {
            self.ending(text)
        } else {
            Event::text(text.text())
        })
    }
}

impl Decoder for RawDecoder {
    fn frame<'a>(&mut self, data: Json<'a>) -> Option<Event<'a>> {
        if data.raw() == chat::DONE { Some(self.ending(Json::NULL)) } else { self.read(data, false) }
    }

    fn whole<'a>(&mut self, body: Json<'a>) -> Option<Event<'a>> {
        self.read(body, true)
    }

    fn end(&mut self) -> Option<Event<'static>> {
        self.finish.map(|_| self.ending(Json::NULL))
    }
}
