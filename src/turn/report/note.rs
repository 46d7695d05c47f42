//! The things that a turn counts. The log, the metrics and the status page are all made from these.

use crate::extract::{Reason, Repair};

/// Declares an enum whose variants each have a label for logs and metrics, a sentence, and a setting or `""`.
macro_rules! labelled {
    ($(#[$doc:meta])* $name:ident { $($variant:ident $label:literal $sentence:literal $setting:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $(#[doc = $sentence] $variant,)*
        }

        impl $name {
            #[cfg(test)]
            const LABELS: &[&str] = &[$($label),*];

            fn row(self) -> Row {
                match self {
                    $(Self::$variant => Row { label: $label, sentence: $sentence, setting: $setting },)*
                }
            }
        }

        impl From<$name> for Note {
            fn from(note: $name) -> Self {
                Self::$name(note)
            }
        }
    };
}

struct Row {
    label: &'static str,
    sentence: &'static str,
    setting: &'static str,
}

labelled! {
    /// Why a round after the first was asked for.
    RetryReason {
        MissingRoute "route" "The backend lacks the client's route, so it was asked on chat completions" "upstream.api",
        Refused "refused" "The backend refused the request, so it was sent in a simpler form" "tools.mode",
        LargerWindow "window" "The prompt did not fit, so it was sent again with a larger context window" "upstream.max_context",
        WindowReset "window_reset" "The raised context window no longer loads, so the request was sent without it" "upstream.max_context",
        ParserError "parser" "The backend's parser failed on the reply, so the model was asked again" "tools.retries",
        Swallowed "swallowed" "The reply was empty, so the model was asked again with the tools in its prompt" "tools.mode",
        Empty "empty" "The reply had nothing that an agent could use, so the model was asked again" "tools.retries",
        Disconnected "disconnected" "The backend closed the connection before any output, so it was asked again, unstreamed" "tools.retries",
        LowerLimit "limit" "The prompt fitted the context window, but not with the reply's limit, so that was lowered" "tools.mode",
        WithFormat "format" "The model made no call, so it was asked again with the response format" "tools.retries",
        AllowTruncation "truncate" "The prompt is larger than any allowed context window, so Ollama was left to truncate it" "upstream.max_context",
        Forced "forced" "The request requires a call and none came, so the model was told to make one" "tools.mode",
        BadCall "retry" "The model was told what was wrong with its call, and asked again" "tools.retries",
        ShorterTools "tools" "The tools overflowed the context window, so they were shortened" "tools.max_tokens",
        WholeTool "stub" "The model called a shortened tool, so it was shown that tool whole and asked again" "tools.max_tokens",
        ToolsFound "find_tools" "The model searched for a tool, and was shown those that match" "tools.max_tokens",
        WebResults "web" "The model was given the results of its web search" "web.max_rounds",
    }
}

labelled! {
    /// A change that was made to a request.
    Change {
        Model "model" "The model's name was replaced, by an entry of [[models]] or by this setting" "upstream.model",
        Overridden "overridden" "Fields that the model's settings set or removed: {count}" "models.set",
        OnlyFunctions "plain_functions" "Namespaced and custom tools were sent as plain functions" "tools.mode",
        ToolsHidden "tools_hidden" "The tools were left out, since this backend ignores tool_choice none" "tools.mode",
        BillingLine "billing_line" "Claude Code's billing line was left out, so that the prompt can be cached" "tools.mode",
        ReasoningKey "reasoning_key" "Past reasoning was moved to the field that the backend reads" "",
        ReasoningInline "reasoning_inline" "Past reasoning was put back into the text" "tools.reasoning",
        MaxTokens "max_tokens" "A limit on the reply was added, since the backend's default is tiny" "upstream.api",
        LimitLowered "limit_lowered" "The limit on the reply was lowered, or left out" "tools.mode",
        FormatDeferred "format_deferred" "The response format was left out at first, since its grammar would forbid a call" "tools.retries",
        Unstreamed "unstreamed" "The reply was asked for whole" "tools.retries",
        DeferredTools "deferred_tools" "Deferred tools were hidden until a search names them" "tools.mode",
        ToolsWhole "tools_whole" "Tools that were sent whole: {count}" "tools.max_tokens",
        ToolsStubbed "tools_stubbed" "Tools that were sent with a sentence and no parameters: {count}" "tools.max_tokens",
        ToolsListed "tools_listed" "Tools that were only listed, or that tool_choice rules out: {count}" "tools.max_tokens",
        GrammarLifted "grammar_lifted" "The backend was told to leave calls as text, since its grammar allows none to a tool that is only listed" "tools.max_tokens",
        TruncationForbidden "cut_forbidden" "Ollama was told to refuse a long prompt, and not to truncate it" "upstream.max_context",
        WindowRaised "window_raised" "Ollama was asked for a larger context window" "upstream.max_context",
        SimpleMessages "plain_messages" "The conversation was rewritten in its simplest form" "tools.mode",
        AlternatingRoles "alternating_roles" "Messages were added so that the user and the assistant alternate" "tools.mode",
        SimpleTools "plain_tools" "Hard schema keywords were moved into the descriptions" "tools.mode",
        NoSystemRole "no_system_role" "The system text was moved into the first user message" "tools.mode",
    }
}

labelled! {
    /// Why the client did not get something that the model wrote.
    Dropped {
        Duplicate "duplicate" "A call that repeats another was dropped" "",
        InventedResult "invented_result" "The model went on to invent its tool's result, which was dropped" "",
        ParallelOff "parallel_off" "A call after the first was dropped, since the request forbids parallel calls" "",
        NotRun "web_not_run" "A call to one of the proxy's own tools was not run" "web.max_rounds",
        Replaced "replaced" "One round's attempt at a call took the place of another's" "tools.retries",
        NotAllowed "not_allowed" "A call that tool_choice rules out was dropped" "",
        Malformed "malformed" "A call with no name or with broken arguments was dropped" "tools.retries",
        CutOff "cut_off" "An unfinished call was dropped; the client's token limit may be too low" "",
        TooLarge "too_large" "A call that is too large to hold was dropped" "limits.held_bytes",
        BrokenStream "broken_stream" "A call was dropped, since its reply broke off" "",
        Filtered "filtered" "A call was dropped, since a content filter stopped its reply" "",
    }
}

labelled! {
    /// What a user should know of, whether or not the turn failed.
    Warning {
        InvalidCall "invalid_call" "The client got a call that its tool cannot take" "tools.retries",
        CopiedCall "copied_call" "The backend's call also stands in a tool result or a document, so it may be a quotation" "",
        UncheckedCall "unchecked_call" "A call was not fully validated, since it is too large, or its tool's schema does not compile or is too costly" "",
        FewerCalls "fewer_calls" "A retry brought fewer calls than it replaced" "tools.retries",
        Loop "loop" "The model keeps making the same call, with the same result" "",
        EmptyReply "empty_reply" "The reply has neither text nor a call, so the agent may stop" "tools.retries",
        ImagesLeftOut "images_left_out" "An image was left out, since the model takes none" "tools.mode",
        PromptTruncated "prompt_truncated" "The prompt seems larger than the context window, and Ollama may drop its start" "upstream.max_context",
        LargeTools "large_tools" "The tools fill over a third of the context window, and a budget for them would save time" "tools.max_tokens",
        ToolsBehindSearch "tools_behind_search" "Most tools must be searched for, so a small model may call a wrong one; a larger context window avoids that" "tools.max_tokens",
        BlindCall "blind_call" "The model kept calling shortened tools, so the client got a call whose schema the model had not seen" "tools.max_tokens",
        Overflow "overflow" "The prompt is larger than the context window, so the client was told to shorten it" "upstream.max_context",
        WindowNotLoaded "window_not_loaded" "The backend could not load the model with a larger context window" "upstream.max_context",
        CallFromError "call_from_error" "The backend's parser failed, and the call was read from its error" "",
        NoTerminator "no_terminator" "The backend gave a finish reason and left its stream open, so the proxy ended the reply" "",
        CallMissing "call_missing" "The reply ends as a call and has none; the backend's parser may have dropped it" "tools.mode",
    }
}

labelled! {
    /// How a round's reply ended, if not with words or a call and by the model's own choice.
    Ending {
        Length "length" "A token limit ended the reply; raise the client's limit, or the context window" "",
        Filtered "filtered" "The backend's content filter stopped the reply" "",
        Aborted "aborted" "The backend gave up on the reply" "",
        Unstated "unstated" "The backend gave no finish reason, so the reply may have been cut short" "",
        Empty "empty" "The model wrote neither words nor a call" "",
    }
}

labelled! {
    /// What would change how a reply is read. A setting is named only after the reply has been read again with it.
    Advice {
        Strict "untagged_strict" "The call would have been made with" "tools.untagged = \"strict\"",
        Loose "untagged_loose" "The call would have been made with" "tools.untagged = \"loose\"",
        Forward "unknown_names_forward" "The call would have been made with" "tools.unknown_names = \"forward\"",
        Convert "without_tools_convert" "The call would have been made with" "tools.without_tools = \"convert\"",
        NoSetting "none" "No setting would have made this call" "",
        Opened "reasoning_opened" "The reply closes reasoning that it did not open. If its template opens that, keep it out of the answer with" "tools.reasoning = \"opened\"",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Note {
    RetryReason(RetryReason),
    Change(Change),
    /// A call was made, from this format.
    Call(&'static str),
    Repair(Repair),
    /// A call broke this keyword of its schema.
    FailedCheck(&'static str),
    /// An attempt at a call stayed text.
    Rejection(Reason),
    Dropped(Dropped),
    Warning(Warning),
    Ending(Ending),
    Advice(Advice),
}

/// Each kind has its own log field and its own metric. They are in the order in which a round comes to them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NoteKind {
    RetryReason,
    Change,
    Ending,
    Call,
    Repair,
    FailedCheck,
    Rejection,
    Dropped,
    Warning,
    Advice,
}

/// The format of a call that the backend parsed.
pub const NATIVE: &str = "native";
/// The keyword of a call to a tool that was not declared.
pub const UNDECLARED: &str = "name";

impl RetryReason {
    /// Whether its round is asked for in place of the one before, whose faults it may cure.
    pub fn replaces_round(self) -> bool {
        !matches!(self, Self::WebResults | Self::ToolsFound)
    }
}

impl Note {
    pub fn kind(self) -> NoteKind {
        match self {
            Self::RetryReason(_) => NoteKind::RetryReason,
            Self::Change(_) => NoteKind::Change,
            Self::Call(_) => NoteKind::Call,
            Self::Repair(_) => NoteKind::Repair,
            Self::FailedCheck(_) => NoteKind::FailedCheck,
            Self::Rejection(_) => NoteKind::Rejection,
            Self::Dropped(_) => NoteKind::Dropped,
            Self::Warning(_) => NoteKind::Warning,
            Self::Ending(_) => NoteKind::Ending,
            Self::Advice(_) => NoteKind::Advice,
        }
    }

    fn row(self) -> Row {
        let unworded = |label| Row { label, sentence: "", setting: "" };
        match self {
            Self::RetryReason(reason) => reason.row(),
            Self::Change(change) => change.row(),
            Self::Dropped(dropped) => dropped.row(),
            Self::Warning(warning) => warning.row(),
            Self::Ending(ending) => ending.row(),
            Self::Advice(advice) => advice.row(),
            Self::Call(format) => unworded(format),
            Self::Repair(repair) => unworded(repair.name()),
            Self::FailedCheck(keyword) => unworded(keyword),
            Self::Rejection(reason) => unworded(reason.name()),
        }
    }

    /// The name in logs and metrics.
    pub fn label(self) -> &'static str {
        self.row().label
    }

    /// The setting that bears on it.
    pub fn setting(self) -> Option<&'static str> {
        Some(self.row().setting).filter(|setting| !setting.is_empty())
    }

    /// What it means, for one that was counted this many times.
    pub fn sentence(self, count: usize) -> String {
        match self {
            Self::Call(NATIVE) => format!("Calls that the backend parsed: {count}"),
            Self::Call(format) => format!("Calls read from text in the {format} format: {count}"),
            Self::Repair(repair) => format!("Repaired: {repair}"),
            Self::FailedCheck(UNDECLARED) => "A call names a tool that was not declared".into(),
            Self::FailedCheck(keyword) => {
                format!("A call breaks the rule \"{keyword}\" of its tool's schema")
            }
            Self::Rejection(Reason::TextFollows) => {
                "A call stayed text: it is bare or in a code fence, and more text follows it".into()
            }
            Self::Rejection(reason) => format!("A call stayed text: {reason}"),
            _ => self.row().sentence.replace("{count}", &count.to_string()),
        }
    }

    /// The sentence, with the setting in which a piece of advice ends.
    pub fn sentence_with_advice(self, count: usize) -> String {
        match (self, self.setting()) {
            (Self::Advice(_), Some(setting)) => format!("{} {setting}", self.sentence(count)),
            _ => self.sentence(count),
        }
    }

    /// Whether it means that something was lost, or may have been.
    pub fn needs_attention(self) -> bool {
        match self {
            Self::Rejection(reason) => !matches!(reason, Reason::Draft | Reason::Quoted),
            Self::Dropped(dropped) => {
                !matches!(dropped, Dropped::Duplicate | Dropped::Replaced | Dropped::InventedResult)
            }
            Self::Warning(_) => true,
            _ => false,
        }
    }
}

/// How often each note was made.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Notes(Vec<(Note, usize)>);

impl Notes {
    pub fn add(&mut self, note: impl Into<Note>) {
        self.add_times(note, 1);
    }

    pub fn add_times(&mut self, note: impl Into<Note>, count: usize) {
        let note = note.into();
        match self.0.iter_mut().find(|(known, _)| *known == note) {
            Some((_, sum)) => *sum += count,
            None if count > 0 => self.0.push((note, count)),
            None => {}
        }
    }

    pub fn extend(&mut self, notes: impl Iterator<Item = (Note, usize)>) {
        for (note, count) in notes {
            self.add_times(note, count);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Note, usize)> {
        self.0.iter().copied()
    }

    /// Those of one kind, as `hermes:2,native:1`, or `None` if there are none.
    pub fn summary(&self, kind: NoteKind) -> Option<String> {
        let of_kind = self.iter().filter(|(note, _)| note.kind() == kind);
        let counts: Vec<_> = of_kind.map(|(note, count)| format!("{}:{count}", note.label())).collect();
        (!counts.is_empty()).then(|| counts.join(","))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_manual_lists_exactly_these_labels() {
        let manual = include_str!("../../../docs/observability.md");
        for (field, labels) in [
            ("replays", RetryReason::LABELS),
            ("changes", Change::LABELS),
            ("dropped", Dropped::LABELS),
            ("warnings", Warning::LABELS),
            ("ending", Ending::LABELS),
            ("advice", Advice::LABELS),
        ] {
            let row = manual.lines().find(|row| row.starts_with(&format!("| `{field}` |"))).unwrap();
            let listed: BTreeSet<_> = row.split('`').skip(3).step_by(2).collect();
            assert_eq!(listed, labels.iter().copied().collect(), "{field}");
        }
    }
}
