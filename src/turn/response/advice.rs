//! Which setting would have made a call that stayed text. It is found by reading the reply again with each.

use std::sync::Arc;

use super::text::{self, FinishedText};
use crate::extract::{Demand, Ending, Extractor, Reason, Rules, Split, Surroundings, UnknownNames, Untagged};
use crate::turn::report::{Advice, Notes};
use crate::turn::round::Round;

type Setting = fn(&mut Rules);

/// The most cautious come first.
const CHANGES: [(Advice, Setting); 4] = [
    (Advice::Strict, |rules| rules.options.untagged = Untagged::Strict),
    (Advice::Loose, |rules| rules.options.untagged = Untagged::Loose),
    (Advice::Forward, |rules| rules.options.unknown_names = UnknownNames::Forward),
    (Advice::Convert, |rules| rules.demand = Demand::Stated),
];

pub fn add(round: Round, reply: &FinishedText, ending: Ending, notes: &mut Notes) {
    let extraction = &reply.extraction;
    if extraction.has_orphan_closer && round.context.settings.tools.reasoning != Some(Split::Opened) {
        notes.add(Advice::Opened);
    }
    // The copy of the text lacks drafts and the calls that were made, and ends at the limit on held text.
    let mut reasons = extraction.rejections.iter().map(|rejection| rejection.reason);
    let can_be_tried = extraction.calls.is_empty()
        && !reply.is_abridged
        && reasons.clone().any(|reason| reason != Reason::Draft)
        && reasons.all(|reason| reason != Reason::TooLarge);
    if let Some(rules) = text::rules(round).filter(|_| can_be_tried) {
        let makes_call = |change: fn(&mut Rules)| {
            let mut changed = Rules::clone(&rules);
            change(&mut changed);
            let is_other =
                changed.options != rules.options || changed.demand != rules.demand && rules.tools.is_empty();
            is_other && has_call(round, changed, &reply.full_text, ending)
        };
        match CHANGES.into_iter().find(|(_, change)| makes_call(*change)) {
            Some((advice, _)) => notes.add(advice),
            // A higher limit might have, and the ending says so.
            None if ending == Ending::Length => {}
            None => notes.add(Advice::NoSetting),
        }
    }
}

fn has_call(round: Round, mut rules: Rules, text: &str, ending: Ending) -> bool {
    // Reasoning has been taken out of this text already.
    rules.options.split = Split::Off;
    let mut extractor = Extractor::with_rules(Arc::new(rules));
    extractor.push(text);
    !extractor
        .settle(&Surroundings { ending, has_native_calls: false, released: "", conversation: &round })
        .calls
        .is_empty()
}
