//! The laws about a reply hold for any script, on each pair of wires.

use proptest::prelude::*;
use proptest::sample::select;

use super::client::Client;
use super::harness::{Setup, Upstream};
use super::laws::{self, Case, Law};
use super::script::{self, End, Fault, Part, Quality, Round, Size};

const LAWS: &[Law] = &[
    laws::no_false_call,
    laws::no_call_to_complete,
    laws::no_silent_loss,
    laws::text_is_the_first_rounds,
    laws::one_ending,
    laws::no_good_ending_after_loss,
    laws::no_worse_for_retries,
    laws::cuts_change_nothing,
];

/// What is hard to get right. Each has a test of its own, so that a breach in one does not hide the others.
#[derive(Clone, Copy, PartialEq)]
enum Hazard {
    EarlyFinish,
    ParserErrorInStream,
    CallAfterCutCall,
    BreakInLongCall,
    UnreadableNativeCall,
}

impl Hazard {
    const ALL: &[Self] = &[
        Self::EarlyFinish,
        Self::ParserErrorInStream,
        Self::CallAfterCutCall,
        Self::BreakInLongCall,
        Self::UnreadableNativeCall,
    ];

    fn is_in(self, round: &Round, setup: Setup) -> bool {
        let Round::Reply(parts, end) = round else { return false };
        let has = |is_it: fn(&Part) -> bool| parts.iter().any(is_it);
        match self {
            Self::EarlyFinish => {
                let is_chat = setup.client == Client::Chat || setup.upstream == Upstream::Chat;
                setup.is_streamed && is_chat && has(|part| part.is_finish())
            }
            Self::ParserErrorInStream => {
                setup.is_streamed && setup.retries > 0 && *end == End::Error(Fault::Parser)
            }
            Self::CallAfterCutCall => {
                let natives = parts.iter().filter(|part| part.is_native());
                natives.rev().skip(1).any(|call| call.quality() == Some(Quality::Cut))
            }
            Self::BreakInLongCall => {
                let is_broken = setup.is_streamed && !matches!(end, End::Stop | End::Length);
                is_broken && has(|part| matches!(part, Part::NativeCall(Quality::Cut, Size::Long, _)))
            }
            Self::UnreadableNativeCall => {
                has(|part| matches!(part, Part::NativeCall(Quality::Unreadable, ..)))
            }
        }
    }
}

fn cases() -> impl Strategy<Value = Case> {
    let wires = (select(Client::ALL), select(&[Upstream::Same, Upstream::Chat][..]));
    let setup = (wires, prop::bool::weighted(0.7), 0..=2_usize).prop_map(
        |((client, upstream), is_streamed, retries)| Setup {
            client,
            upstream,
            is_streamed,
            is_prompt_mode: false,
            retries,
        },
    );
    let cuts = prop::collection::vec(prop_oneof![1..8_usize, 8..600_usize], 1..5);
    (setup, script::rounds(), cuts).prop_map(|(setup, rounds, cuts)| Case { setup, rounds, cuts })
}

/// The cases that have these hazards and no other.
fn cases_with(hazards: &'static [Hazard]) -> impl Strategy<Value = Case> {
    cases().prop_filter("other hazards", |case| {
        let has = |hazard: &Hazard| case.rounds.iter().any(|round| hazard.is_in(round, case.setup));
        Hazard::ALL.iter().all(|hazard| has(hazard) == hazards.contains(hazard))
    })
}

fn check(case: Case) -> Result<(), TestCaseError> {
    let run = case.run();
    let breaches: Vec<_> = LAWS.iter().filter_map(|law| law(&run).err()).collect();
    prop_assert!(
        breaches.is_empty(),
        "{breaches:?}: {:?}, counted {:?}",
        run.played.received,
        run.played.unmade
    );
    Ok(())
}

proptest! {
    #![proptest_config(crate::seeded(800))]

    #[test]
    fn the_laws_hold_without_hazards(case in cases_with(&[])) {
        check(case)?;
    }

    #[test]
    fn the_laws_hold_for_any_script(case in cases()) {
        check(case)?;
    }
}

proptest! {
    #![proptest_config(crate::seeded(150))]

    #[test]
    fn the_laws_hold_after_an_early_finish_reason(case in cases_with(&[Hazard::EarlyFinish])) {
        check(case)?;
    }

    #[test]
    fn the_laws_hold_after_a_parser_error_in_a_stream(case in cases_with(&[Hazard::ParserErrorInStream])) {
        check(case)?;
    }

    #[test]
    fn the_laws_hold_for_a_call_after_a_cut_one(case in cases_with(&[Hazard::CallAfterCutCall])) {
        check(case)?;
    }

    #[test]
    fn the_laws_hold_when_a_stream_breaks_in_a_long_call(case in cases_with(&[Hazard::BreakInLongCall])) {
        check(case)?;
    }

    #[test]
    fn the_laws_hold_for_an_unreadable_native_call(case in cases_with(&[Hazard::UnreadableNativeCall])) {
        check(case)?;
    }
}
