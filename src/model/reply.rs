//! An unstreamed reply, which is its events collected.

use super::event::{Call, Event, Finish, Usage};
use super::search::Search;
use crate::json::Json;

#[derive(Debug, Default)]
pub struct Reply {
    pub answers: Vec<Answer>,
    pub searches: Vec<Search>,
    pub usage: Option<Usage>,
    /// The backend's last body, if it is in the client's wire.
    source: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    pub choice: usize,
    pub reasoning: String,
    pub text: String,
    pub calls: Vec<Call>,
    pub finish: Option<Finish>,
    pub stop_sequence: Option<String>,
}

impl Reply {
    pub fn add(&mut self, event: &Event) {
        if event.frame.is_some() {
            self.source = Some(event.data().raw().to_owned());
        }
        for delta in &event.deltas {
            let known = self.answers.iter().position(|answer| answer.choice == delta.choice);
            let position = known.unwrap_or(self.answers.len());
            if known.is_none() {
                self.answers.push(Answer { choice: delta.choice, ..Answer::default() });
            }
            let answer = &mut self.answers[position];
            self.searches.extend_from_slice(&delta.searches);
            answer.reasoning.push_str(&delta.reasoning);
            answer.text.push_str(&delta.text);
            for piece in &delta.calls {
                answer.calls.extend(piece.head.clone().map(|head| Call { head, arguments: String::new() }));
                if let Some(call) = answer.calls.get_mut(piece.index) {
                    call.arguments.push_str(&piece.arguments);
                }
            }
            answer.finish = delta.finish.or(answer.finish);
            answer.stop_sequence = delta.stop_sequence.clone().or(answer.stop_sequence.take());
        }
        if let Some(usage) = event.usage {
            self.usage = Some(usage.or(self.usage.unwrap_or_default()));
        }
    }

    pub fn source(&self) -> Json<'_> {
        self.source.as_deref().map_or(Json::NULL, Json::new)
    }

    /// The answer on a wire that has only one.
    pub fn answer(&self) -> &Answer {
        static NONE: Answer = Answer {
            choice: 0,
            reasoning: String::new(),
            text: String::new(),
            calls: Vec::new(),
            finish: None,
            stop_sequence: None,
        };
        self.answers.first().unwrap_or(&NONE)
    }

    pub fn size(&self) -> usize {
        self.answers.iter().map(|answer| answer.text.len() + answer.reasoning.len()).sum()
    }
}
