//! Law 5: every field of a request reaches the backend, or the record names it.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use super::backend::answer;
use super::client::{Client, Ending};
use super::extras::{self, Extra};
use super::harness::{Setup, Upstream, play};
use super::script::{End, Fault, Part, Round};
use crate::turn::Retries;

/// More than there are fallbacks.
const MAX_REFUSALS: usize = 6;

#[derive(Clone, Debug)]
struct Case {
    setup: Setup,
    /// How many requests the backend refuses, in unknown words, before it takes one.
    refusals: usize,
    extras: Vec<Extra>,
}

fn cases(extras: &'static [Extra]) -> impl Strategy<Value = Case> {
    let upstream = select(&[Upstream::Same, Upstream::Chat, Upstream::Ollama][..]);
    let setup = (select(Client::ALL), upstream, any::<[bool; 2]>()).prop_map(
        |(client, upstream, [is_streamed, is_prompt_mode])| Setup {
            client,
            upstream,
            is_streamed,
            is_prompt_mode,
            retries: Retries::Count(0),
            server: None,
        },
    );
    let refusals = prop_oneof![Just(0), 1..=MAX_REFUSALS];
    (setup, refusals, subsequence(extras, 1..=extras.len())).prop_map(|(setup, refusals, extras)| Case {
        setup,
        refusals,
        extras,
    })
}

/// The extras that neither reached the backend nor were named.
fn lost(Case { setup, refusals, extras }: &Case) -> Vec<Extra> {
    let request = extras::request(setup.client, setup.is_streamed, extras).to_string();
    let played = play(*setup, &request, &[], |number, wire, is_streamed| {
        let reply = Round::Reply(vec![Part::Prose], End::Stop);
        let round = if number < *refusals { Round::Refusal(Fault::Unknown400) } else { reply };
        answer(&round, number, wire, is_streamed)
    });
    if let [Ending::Refusal(400, words)] = &played.received.endings[..]
        && extras.iter().any(|extra| words.contains(&extra.name()))
    {
        return Vec::new();
    }
    let is_lost = |extra: &Extra| {
        request.contains(&extra.mark())
            && !played.requests.last().is_some_and(|last| last.contains(&extra.mark()))
            && !played.left_out.iter().any(|name| name.contains(&extra.name()))
    };
    extras.iter().copied().filter(is_lost).collect()
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn a_request_that_is_taken_as_written_loses_nothing(
        fields in cases(Extra::FIELDS),
        images in cases(Extra::IMAGES),
    ) {
        let setup = Setup { upstream: Upstream::Same, is_prompt_mode: false, ..fields.setup };
        let case = Case { setup, refusals: 0, extras: [fields.extras, images.extras].concat() };
        prop_assert_eq!(lost(&case), []);
    }

    #[test]
    fn a_top_level_field_arrives_or_is_named(case in cases(&[Extra::Top])) {
        prop_assert_eq!(lost(&case), []);
    }

    #[test]
    fn a_user_or_result_image_arrives_or_is_named(case in cases(&[Extra::UserImage, Extra::ResultImage])) {
        prop_assert_eq!(lost(&case), []);
    }

    #[test]
    fn any_field_arrives_or_is_named(case in cases(Extra::FIELDS)) {
        prop_assert_eq!(lost(&case), []);
    }

    #[test]
    fn any_image_arrives_or_is_named(case in cases(Extra::IMAGES)) {
        prop_assert_eq!(lost(&case), []);
    }
}
