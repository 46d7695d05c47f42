//! An unstreamed reply, which is its events collected.

use super::event::{Call, Event, Finish, Usage};
use super::search::Search;
use crate::json::Json;

#[derive(Debug, Default)]
pub struct Reply {
    pub choices: Vec<Choice>,
    pub searches: Vec<Search>,
    pub usage: Option<Usage>,
    /// The backend's last body, if it is in the client's wire.
    source: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Choice {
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
            let known = self.choices.iter().position(|choice| choice.choice == delta.choice);
            let position = known.unwrap_or(self.choices.len());
            if known.is_none() {
                self.choices.push(Choice { choice: delta.choice, ..Choice::default() });
            }
            let choice = &mut self.choices[position];
            self.searches.extend_from_slice(&delta.searches);
            choice.reasoning.push_str(&delta.reasoning);
            choice.text.push_str(&delta.text);
            for piece in &delta.calls {
                choice
                    .calls
                    .extend(piece.header.clone().map(|header| Call { header, arguments: String::new() }));
                if let Some(call) = choice.calls.get_mut(piece.index) {
                    call.arguments.push_str(&piece.arguments);
                }
            }
            choice.finish = delta.finish.or(choice.finish);
            choice.stop_sequence = delta.stop_sequence.clone().or(choice.stop_sequence.take());
        }
        if let Some(usage) = event.usage {
            self.usage = Some(usage.or(self.usage.unwrap_or_default()));
        }
    }

    pub fn source(&self) -> Json<'_> {
        self.source.as_deref().map_or(Json::NULL, Json::new)
    }

    /// The choice on a wire that has only one.
    pub fn first_choice(&self) -> &Choice {
        static NONE: Choice = Choice {
            choice: 0,
            reasoning: String::new(),
            text: String::new(),
            calls: Vec::new(),
            finish: None,
            stop_sequence: None,
        };
        self.choices.first().unwrap_or(&NONE)
    }

    pub fn size(&self) -> usize {
        self.choices.iter().map(|choice| choice.text.len() + choice.reasoning.len()).sum()
    }
}
