//! The laws about a reply hold for any script, on each pair of wires. The harness itself fails a turn that does not end.

use proptest::prelude::*;
use proptest::sample::select;

use super::client::Client;
use super::harness::{Setup, Upstream};
use super::laws::{self, Case, Law};
use super::script;
use crate::turn::Retries;

const LAWS: &[Law] = &[
    laws::no_false_call,
    laws::no_call_to_complete,
    laws::no_silent_loss,
    laws::text_is_the_first_rounds,
    laws::one_ending,
    laws::no_good_ending_after_loss,
    laws::no_worse_for_retries,
    laws::no_unasked_cost,
    laws::cuts_change_nothing,
    |run| if run.played.replays_alike { Ok(()) } else { Err("the saved turn replays otherwise") },
];

fn setups() -> impl Strategy<Value = Setup> {
    let wires = (select(Client::ALL), select(&[Upstream::Same, Upstream::Chat][..]));
    let server = select(&[None, None, Some("vllm"), Some("ollama"), Some("llama-server")][..]);
    let retries = prop_oneof![1 => Just(Retries::Auto), 2 => (0..=2_usize).prop_map(Retries::Count)];
    (wires, prop::bool::weighted(0.7), retries, server).prop_map(
        |((client, upstream), is_streamed, retries, server)| Setup {
            client,
            upstream,
            is_streamed,
            is_prompt_mode: false,
            retries,
            server,
        },
    )
}

fn cases() -> impl Strategy<Value = Case> {
    let cuts = prop::collection::vec(prop_oneof![1..8_usize, 8..600_usize], 1..5);
    let sometimes = || prop::bool::weighted(0.3);
    (setups(), sometimes(), sometimes(), script::rounds(), any::<bool>(), cuts).prop_map(
        |(setup, has_image, has_format, rounds, repeats, cuts)| Case {
            setup,
            has_image,
            has_format,
            rounds,
            repeats,
            cuts,
        },
    )
}

proptest! {
    #![proptest_config(crate::seeded(2000))]

    #[test]
    fn the_laws_hold_for_any_script(case in cases()) {
        let run = case.run();
        let breaches: Vec<_> = LAWS.iter().filter_map(|law| law(&run).err()).collect();
        prop_assert!(breaches.is_empty(), "{breaches:?}: {:?}, counted {:?}", run.played.received, run.played.unmade);
    }
}
