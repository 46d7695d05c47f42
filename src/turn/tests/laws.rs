//! The laws about a reply, judged from the script's marks and what the client received.

use serde_json::Value;

use super::backend::answer;
use super::client::{Client, Ending, FORMAT_KEY, TOOL};
use super::extras::{self, Extra};
use super::harness::{Played, Setup, Upstream, play};
use super::script::{End, Fault, Marked, Part, Quality, Round};
use crate::prompt::PARSER_FAILED;
use crate::turn::Retries;

#[derive(Clone, Debug)]
pub struct Case {
    pub setup: Setup,
    pub has_image: bool,
    pub has_format: bool,
    pub rounds: Vec<Round>,
    /// After the last round the backend starts again with the first. If not, it is unavailable.
    pub repeats: bool,
    pub cuts: Vec<usize>,
}

pub struct Run {
    case: Case,
    pub played: Played,
    /// For each request, the text and calls that were in the backend's answer.
    written: Vec<Vec<Marked>>,
}

pub type Verdict = Result<(), &'static str>;
pub type Law = fn(&Run) -> Verdict;

impl Case {
    pub fn run(self) -> Run {
        let mut written = Vec::new();
        let played = play(self.setup, &self.request(), &self.cuts, |number, wire, is_streamed| {
            let round = self.round(number);
            let answer = answer(round, number, wire, is_streamed);
            // An answer that fails may never come to a part.
            let body = String::from_utf8_lossy(&answer.body);
            let is_written = |marked: &Marked| marked.part != Part::Reasoning && body.contains(&marked.mark);
            written.push(round.marked(number).into_iter().filter(is_written).collect());
            answer
        });
        Run { case: self, played, written }
    }

    fn request(&self) -> String {
        let Setup { client, is_streamed, .. } = self.setup;
        let mut request = match self.has_image {
            true => extras::request(client, is_streamed, &[Extra::UserImage]),
            false => client.request(is_streamed),
        };
        client.add_limit(&mut request);
        if self.has_format {
            client.add_format(&mut request);
        }
        request.to_string()
    }

    fn round(&self, number: usize) -> &Round {
        let position = if self.repeats { number % self.rounds.len() } else { number };
        self.rounds.get(position).unwrap_or(&Round::Refusal(Fault::Unavailable))
    }
}

impl Run {
    /// The first round in which the model wrote anything, or is told that its call was unreadable, or else the last.
    /// Asking with a format that was at first left out starts the reply afresh.
    fn first(&self) -> usize {
        let (requests, last) = (&self.played.requests, self.written.len() - 1);
        let start = requests.iter().position(|request| request.contains(FORMAT_KEY)).unwrap_or(0);
        let has_written = |&number: &usize| {
            !self.written[number].is_empty() || requests[number + 1].contains(PARSER_FAILED)
        };
        (start..last).find(has_written).unwrap_or(last)
    }

    /// The retry that brought the client a valid call, or else the first round.
    fn standing(&self) -> usize {
        let is_cure = |marked: &Marked| marked.part.quality() == Some(Quality::Valid) && self.has(marked);
        let mut retries = self.first() + 1..self.written.len();
        retries.rfind(|&number| self.written[number].iter().any(is_cure)).unwrap_or(self.first())
    }

    fn standing_calls(&self) -> impl Iterator<Item = &Marked> {
        self.written[self.standing()].iter().filter(|marked| marked.part.quality().is_some())
    }

    fn has(&self, call: &Marked) -> bool {
        self.played.received.has_call(&call.mark)
    }
}

/// Law 1: each call that the client can run was written whole, outside quoting, and arrives once.
pub fn no_false_call(run: &Run) -> Verdict {
    let is_whole =
        |marked: &&Marked| matches!(marked.part.quality(), Some(Quality::Valid | Quality::Invalid));
    let mut unclaimed: Vec<_> = run.written.iter().flatten().filter(is_whole).collect();
    for (name, arguments) in &run.played.received.calls {
        let Some(value) = parse(arguments) else { continue };
        let position =
            unclaimed.iter().position(|marked| parse(&marked.arguments()).as_ref() == Some(&value));
        unclaimed.remove(position.ok_or("a call was not written whole, or came twice")?);
        require(name == TOOL, "a call has another name")?;
    }
    Ok(())
}

/// Law 1: some clients close a call's strings and brackets, and run it.
pub fn no_call_to_complete(run: &Run) -> Verdict {
    // The scripts' arguments are flat, so these are all the ways to close them.
    let can_be_closed =
        |arguments| ["}", "\"}"].iter().any(|end| parse(&format!("{arguments}{end}")).is_some());
    let mut calls = run.played.received.calls.iter();
    require(!calls.any(|(_, arguments)| can_be_closed(arguments)), "an unfinished call can be completed")
}

/// Law 1: each call of the round that stands is delivered, or counted with a reason.
pub fn no_silent_loss(run: &Run) -> Verdict {
    let missing = run.standing_calls().filter(|call| !run.has(call)).count();
    require(missing <= run.played.unmade.values().sum(), "a call is neither delivered nor counted")
}

/// Law 3: the client's text is the first round's, less calls, in order and once.
pub fn text_is_the_first_rounds(run: &Run) -> Verdict {
    let text = without_blanks(&run.played.received.text);
    // A broken call that has been sent ends the reply with an error, and the calls that were held go with it.
    let received = &run.played.received;
    let is_spoilt = received.endings == [Ending::ErrorEvent]
        && received.calls.iter().any(|(_, arguments)| parse(arguments).is_none());
    let is_replaced = |marked: &Marked| {
        (run.standing() != run.first() || is_spoilt)
            && marked.part.quality().is_some()
            && !text.contains(&marked.mark)
    };
    let stays = |marked: &&Marked| !run.has(marked) && !is_replaced(marked);
    let expected: String = run.written[run.first()].iter().filter(stays).map(Marked::text).collect();
    // An error status has no place for text.
    let is_refused_whole = run.played.received.is_refusal() && !run.case.setup.is_streamed;
    require(is_refused_whole || text == without_blanks(&expected), "the text is not the first round's")
}

/// Law 4: a reply ends once.
pub fn one_ending(run: &Run) -> Verdict {
    let received = &run.played.received;
    require(received.endings.len() == 1, "there is not exactly one ending")?;
    require(!received.goes_on_after_ending, "the reply goes on after its ending")?;
    require(received.finishes.len() <= 1, "there are several finish reasons")
}

/// Law 4: a reply that has lost a call does not end well.
pub fn no_good_ending_after_loss(run: &Run) -> Verdict {
    let has_stopped = matches!(run.case.round(run.standing()), Round::Reply(_, End::Stop));
    let is_lost = |call: &Marked| match call.part {
        Part::NativeCall(Quality::Cut, ..) => true,
        // An attempt that the model itself left so is text, and the client has it.
        Part::TextCall(Quality::Cut) => !has_stopped,
        Part::TextCall(Quality::Unreadable) => false,
        _ => !run.has(call),
    };
    let has_lost = run.standing_calls().any(is_lost);
    require(!(has_lost && run.played.received.ends_well()), "a call was lost, and the reply ends well")
}

/// Law 8: retries that bring no valid call leave the client with what it would have had without them.
pub fn no_worse_for_retries(run: &Run) -> Verdict {
    let (setup, none) = (run.case.setup, Retries::Count(0));
    // Without retries the format is never left out, so the same script would answer other requests.
    let has_deferred_format = run.case.has_format && !run.played.requests[0].contains(FORMAT_KEY);
    if setup.retries == none || has_deferred_format || run.standing() != run.first() {
        return Ok(());
    }
    let direct = Case { setup: Setup { retries: none, ..setup }, ..run.case.clone() }.run();
    // A retry after an error with no output has cured that error, even if it brings only words.
    if direct.first() != run.first() {
        return Ok(());
    }
    let (with, without) = (&run.played.received, &direct.played.received);
    require(without_blanks(&with.text) == without_blanks(&without.text), "a failed retry changed the text")?;
    require(with.calls == without.calls, "a failed retry changed the calls")
}

/// Unless retries are allowed, a backend is asked again only after a refusal, for which no model has run.
pub fn no_unasked_cost(run: &Run) -> Verdict {
    let Setup { client, upstream, server, retries, is_streamed, .. } = run.case.setup;
    let may_retry = match retries {
        Retries::Auto => server.is_some(),
        Retries::Count(count) => count > 0,
    };
    // An empty reply is how Ollama's parser fails, and an unknown server on Ollama's own route is taken for Ollama.
    let is_ollama =
        server.map_or(client == Client::Ollama && upstream == Upstream::Same, |name| name == "ollama");
    let may_follow = |number: usize| match run.case.round(number) {
        Round::Refusal(fault) => *fault != Fault::Parser,
        Round::Reply(parts, End::Error(fault)) => {
            let has_output =
                !run.written[number].is_empty() || is_streamed && parts.contains(&Part::Reasoning);
            *fault != Fault::Parser && !has_output
        }
        Round::Reply(_, end) => is_ollama && *end == End::Stop && run.written[number].is_empty(),
    };
    require(may_retry || (0..run.written.len() - 1).all(may_follow), "a model was run again unasked")
}

pub fn cuts_change_nothing(run: &Run) -> Verdict {
    let uncut = Case { cuts: Vec::new(), ..run.case.clone() }.run();
    require(uncut.played == run.played, "the result depends on where the bytes are cut")
}

fn require(holds: bool, breach: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(breach) }
}

fn parse(arguments: &str) -> Option<Value> {
    serde_json::from_str(arguments).ok()
}

fn without_blanks(text: &str) -> String {
    text.split_whitespace().collect()
}
