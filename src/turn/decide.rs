//! What becomes of a choice that has ended: its calls, its ending, or another round.

use super::calls::{assign_ids, drop_duplicates};
use super::plan::Plan;
use super::report::Report;
use super::sample::Settled;
use super::{Next, Purpose};
use crate::extract::{Extraction, Reason};
use crate::wire::{Call, Finish, Message, Role};
use crate::{json, prompt};

/// An empty reply would pass for a success, which is the failure that this program exists to end.
const NO_ANSWER: &str = "[toolcall-proxy: the model kept searching past web.max_rounds, and gave no answer]";

/// An earlier round's answer, which the client gets if asking again brings no call.
pub struct Fallback {
    pub text: String,
    pub finish: Option<Finish>,
    /// The text that the client has seen ends in the middle of a line.
    follows_words: bool,
}

pub struct Decision {
    pub text: String,
    pub calls: Vec<Call>,
    pub finish: Option<Finish>,
    pub next: Next,
}

pub struct Judge<'a> {
    pub plan: &'a mut Plan,
    pub report: &'a mut Report,
    pub fallback: &'a mut Option<Fallback>,
}

impl Judge<'_> {
    pub fn decide(&mut self, settled: Settled, finish: Option<Finish>) -> Decision {
        let Settled { mut extraction, natives, said, has_text } = settled;
        self.count(&extraction);
        let stopped = matches!(finish, Some(Finish::Stop | Finish::Calls));
        let mut ends_in_cut =
            !stopped && extraction.rejections.iter().any(|rejection| rejection.reason == Reason::CutOff);
        ends_in_cut |= finish == Some(Finish::Length) && !natives.is_empty();

        let mut relayed = if natives.is_incomplete && self.plan.setup.withholds_calls {
            self.report.dropped.add("too_large", 1);
            Vec::new()
        } else {
            natives.into_calls()
        };
        let mut calls = self.gather(&mut relayed, &mut extraction);
        self.report.calls.add("native", relayed.len());
        let mut text = std::mem::take(&mut extraction.text);
        let had_calls = !calls.is_empty();
        if let Some(next) = self.run_web_calls(&mut calls, &said) {
            // The next round's text continues this one's.
            text = if said.trim().is_empty() { String::new() } else { text + separator(&said) };
            return Decision { text, calls: Vec::new(), finish: None, next };
        }
        if calls.is_empty() && relayed.is_empty() {
            if had_calls && said.trim().is_empty() {
                text = NO_ANSWER.into();
            }
            return self.without_calls(text, &extraction, said, has_text, finish);
        }

        if self.plan.wants_one_call {
            let room = usize::from(relayed.is_empty());
            self.report.dropped.add("parallel_off", calls.len().saturating_sub(room));
            calls.truncate(room);
        }
        calls.iter().for_each(|(format, _)| self.report.calls.add(format, 1));
        let mut calls: Vec<_> = calls.into_iter().map(|(_, call)| call).collect();
        calls.iter_mut().for_each(|call| self.plan.spellings.apply(call));
        if text.trim().is_empty() && (!has_text || !calls.is_empty()) {
            text.clear();
        }
        if self.discard_fallback().is_some_and(|first| first.follows_words) && !text.is_empty() {
            text.insert(0, ' ');
        }
        self.report.has_client_calls = true;
        let finish = if calls.is_empty() {
            finish
        } else {
            Some(if ends_in_cut { Finish::Length } else { Finish::Calls })
        };
        Decision { text, calls, finish, next: Next::Finish }
    }

    pub fn count(&mut self, extraction: &Extraction) {
        let report = &mut *self.report;
        extraction
            .calls
            .iter()
            .flat_map(|call| &call.repairs)
            .for_each(|repair| report.repairs.add(repair.name(), 1));
        extraction.rejections.iter().for_each(|rejection| report.rejections.add(rejection.reason.name(), 1));
        report.first_rejection = report.first_rejection.or(extraction.rejections.first().copied());
        report.dropped.add("duplicate", extraction.echoes);
        report.dropped.add("invented_result", (extraction.invented_bytes > 0).into());
    }

    /// The calls that are ours to send, each with its format. Native ones that have passed stay in `natives`.
    fn gather(&mut self, natives: &mut Vec<Call>, extraction: &mut Extraction) -> Vec<(&'static str, Call)> {
        self.report.dropped.add("duplicate", drop_duplicates(&mut extraction.calls, natives));
        let mut withheld = if self.plan.setup.withholds_calls { std::mem::take(natives) } else { Vec::new() };
        if self.plan.respells() {
            withheld.iter_mut().for_each(|call| prompt::restore_arguments(&mut call.arguments));
        }
        let is_whole = |call: &Call| {
            call.is_custom || call.arguments.trim_start().starts_with('{') && json::is_valid(&call.arguments)
        };
        let (whole, broken): (Vec<_>, Vec<_>) = withheld.into_iter().partition(is_whole);
        let (allowed, refused): (Vec<_>, Vec<_>) =
            whole.into_iter().partition(|call| self.plan.choice.allows(&call.name));
        self.report.dropped.add("malformed", broken.len());
        self.report.dropped.add("not_allowed", refused.len());

        let converted = extraction.calls.drain(..).map(|call| {
            let id = call.id.unwrap_or_default();
            (call.format, Call { id, name: call.name, arguments: call.arguments, ..Call::default() })
        });
        let mut calls: Vec<_> = allowed.into_iter().map(|call| ("native", call)).chain(converted).collect();
        assign_ids(calls.iter_mut().map(|(_, call)| call), natives);
        calls
    }

    /// Takes the web calls out of `calls`, and has them run unless the client has calls to run.
    fn run_web_calls(&mut self, calls: &mut Vec<(&'static str, Call)>, said: &str) -> Option<Next> {
        let web = self.plan.web.as_ref()?;
        let ours: Vec<_> = calls.extract_if(.., |(_, call)| web.serves(call)).collect();
        if ours.is_empty() || !calls.is_empty() || web.offered().is_empty() || !self.plan.has_rounds_left() {
            self.report.dropped.add("web_not_run", ours.len());
            return None;
        }
        ours.iter().for_each(|(format, _)| self.report.calls.add(format, 1));
        self.discard_fallback();
        self.plan.purposes.push(Purpose::Searched);
        self.plan.corrections.clear();
        self.plan.satisfy_choice();
        Some(self.plan.web.as_mut()?.start(said, ours.into_iter().map(|(_, call)| call)))
    }

    fn without_calls(
        &mut self,
        text: String,
        extraction: &Extraction,
        said: String,
        has_text: bool,
        finish: Option<Finish>,
    ) -> Decision {
        let finish = if finish == Some(Finish::Calls) && self.plan.setup.withholds_calls {
            Some(Finish::Stop)
        } else {
            finish
        };
        let stopped = finish == Some(Finish::Stop);
        let fault = extraction
            .rejections
            .iter()
            .map(|rejection| rejection.reason)
            .find(|reason| reason.is_unreadable());
        let ask = Decision { text: String::new(), calls: Vec::new(), finish: None, next: Next::Ask };
        if let Some((purpose, advice)) = self.second_chance(fault.filter(|_| stopped)) {
            let shown = said.strip_suffix(&text).unwrap_or_default();
            let follows_words = shown.ends_with(|last: char| !last.is_whitespace());
            self.fallback.get_or_insert(Fallback { text, finish, follows_words });
            // Some templates refuse an empty turn, and others two user turns in a row.
            let said = if said.trim().is_empty() { "...".to_owned() } else { said };
            self.plan
                .corrections
                .extend([Message::said(Role::Assistant, said), Message::said(Role::User, advice)]);
            self.plan.purposes.push(purpose);
            return ask;
        }
        let is_swallowed = stopped
            && !has_text
            && text.trim().is_empty()
            && self.fallback.is_none()
            && self.plan.may_swallow();
        if is_swallowed && self.plan.has_rounds_left() && self.plan.replay(Purpose::Swallowed) {
            return ask;
        }
        self.report.lacks_required_call = self.plan.forces_call();
        let answered_in_words = self.plan.is_for(Purpose::Retry) && fault.is_none() && has_text;
        let (text, finish) = match self.fallback.take() {
            Some(first) if answered_in_words => {
                ([&first.text, separator(&first.text), &text].concat(), finish)
            }
            Some(first) => (first.text, first.finish),
            None => (text, finish),
        };
        Decision { text, calls: Vec::new(), finish, next: Next::Finish }
    }

    /// Why to ask for a call again, if at all, and what to tell the model.
    fn second_chance(&self, fault: Option<Reason>) -> Option<(Purpose, String)> {
        let plan = &*self.plan;
        if !plan.has_rounds_left() || !plan.may_call() || plan.rounds_for(Purpose::Forced) > 0 {
            return None;
        }
        match fault.filter(|_| plan.rounds_for(Purpose::Retry) < plan.policy.tools.retries) {
            Some(reason) => Some((Purpose::Retry, prompt::correction(reason))),
            None => plan.forces_call().then(|| (Purpose::Forced, prompt::CALL_NOW.to_owned())),
        }
    }

    /// A later round has brought a call, so the client will not see the attempt before it.
    fn discard_fallback(&mut self) -> Option<Fallback> {
        self.report.dropped.add("replaced", self.fallback.is_some().into());
        self.fallback.take()
    }
}

fn separator(before: &str) -> &'static str {
    if before.ends_with('\n') { "" } else { "\n\n" }
}
