//! The encoder for an unstreamed reply, on any wire: it gathers the events and writes once.

use super::{Call, Encoder, Event, Finish, Search, Setup, Usage, Wire};
use crate::json::Json;

/// An unstreamed reply, over all of its rounds.
#[derive(Default)]
pub struct Whole {
    /// The bodies that the backend sent in the client's wire.
    sources: Vec<String>,
    pub choices: Vec<Answer>,
    pub searches: Vec<Search>,
    pub usage: Option<Usage>,
}

#[derive(Default)]
pub struct Answer {
    pub index: usize,
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<Call>,
    pub finish: Option<Finish>,
}

impl Whole {
    pub(super) fn source(&self) -> Json<'_> {
        self.sources.last().map_or(Json::NULL, |body| Json::new(body))
    }

    /// The reasoning of earlier rounds: the entries of their `list` whose type holds `word`.
    pub(super) fn earlier_thoughts<'a>(
        &'a self,
        list: &'a str,
        word: &'a str,
    ) -> impl Iterator<Item = Json<'a>> {
        let earlier = self.sources.split_last().map_or(&[][..], |(_, earlier)| earlier);
        let entries = earlier.iter().flat_map(move |body| Json::new(body).get(list).items());
        entries.filter(move |entry| entry.get("type").word().contains(word))
    }

    /// The answer on a wire that has only one.
    pub(super) fn answer(&self) -> &Answer {
        static NONE: Answer = Answer {
            index: 0,
            text: String::new(),
            reasoning: String::new(),
            calls: Vec::new(),
            finish: None,
        };
        self.choices.first().unwrap_or(&NONE)
    }
}

pub struct Collector {
    wire: &'static dyn Wire,
    setup: Setup,
    whole: Whole,
}

impl Collector {
    pub fn new(wire: &'static dyn Wire, setup: Setup) -> Self {
        Self { wire, setup, whole: Whole::default() }
    }
}

impl Encoder for Collector {
    fn event(&mut self, event: &Event, out: &mut Vec<u8>) {
        if let Some(bytes) = event.original().filter(|_| event.is_last && !self.setup.is_rewritten) {
            return out.extend_from_slice(bytes);
        }
        let whole = &mut self.whole;
        whole.sources.extend(event.source.map(|frame| frame.data.raw().to_owned()));
        for (position, delta) in event.deltas.iter().enumerate() {
            if position == whole.choices.len() {
                whole.choices.push(Answer { index: delta.choice, ..Answer::default() });
            }
            let answer = &mut whole.choices[position];
            answer.text.push_str(&delta.text);
            answer.reasoning.push_str(&delta.reasoning);
            answer.calls.extend_from_slice(&delta.calls);
            answer.finish = delta.finish;
        }
        whole.usage = event.usage.or(whole.usage);
        if event.is_last {
            out.append(&mut self.wire.whole(whole, &self.setup).into_bytes());
        }
    }

    fn next_round(&mut self) {
        self.setup.is_rewritten = true;
    }

    fn search(&mut self, search: &Search, _: &mut Vec<u8>) {
        self.whole.searches.push(search.clone());
    }

    fn heartbeat(&mut self, _: &mut Vec<u8>) {}

    fn error(&mut self, message: &str, _: Json, out: &mut Vec<u8>) {
        out.append(&mut self.wire.error(502, message).into_bytes());
    }

    fn kept_bytes(&self) -> usize {
        self.whole.choices.iter().map(|answer| answer.text.len() + answer.reasoning.len()).sum()
    }
}
