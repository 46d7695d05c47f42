//! How a reply ends, why an attempt stays text, and what can be repaired.

use std::fmt;

/// How a reply ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The model finished, or wrote a stop sequence.
    Stop,
    /// A token limit cut the reply short, or may have.
    Length,
    /// The stream broke. No calls are made.
    Broken,
}

/// Declares an enum whose variants each have a stable name and a sentence, which is also their doc.
macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($variant:ident $label:literal $meaning:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = $meaning] $variant,)*
        }

        impl $name {
            #[allow(dead_code, reason = "not every such enum is listed")]
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name used in logs and metrics.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $label,)*
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str(match self {
                    $(Self::$variant => $meaning,)*
                })
            }
        }
    };
}

named! {
    /// Why an attempt at a call stayed text.
    Reason {
        Malformed "malformed" "the call's syntax is broken",
        CutOff "cut_off" "the reply ends inside the call",
        TooDeep "too_deep" "the arguments nest more than 256 levels deep",
        TooLarge "too_large" "the call is past the limit on held text, or one of thousands",
        NoName "no_name" "the call does not name one tool",
        StrayKey "stray_key" "the call has a key beside its name and arguments",
        BadArguments "bad_arguments" "the arguments are not named values",
        Undeclared "undeclared" "no such tool was declared",
        NotAllowed "not_allowed" "the request or the settings rule this call out",
        MidLine "mid_line" "a call without its opener must start a line, or end the reply",
        TextFollows "text_follows" "a call without its markers must end the reply",
        Quoted "quoted" "the call is shown in code, a quotation, a table or a sentence",
        Copied "copied" "the call is copied from the conversation",
        Draft "draft" "the call is a draft in the model's reasoning",
        BrokenStream "broken_stream" "the stream broke before the reply ended",
        Length "length" "a token limit ended the reply, or may have, so a call without its markers may not be all of it",
        Filtered "filtered" "a content filter stopped the reply",
        Aborted "aborted" "the backend gave up on the reply",
        Ambiguous "ambiguous" "a value in the call can be read in two ways",
    }
}

impl Reason {
    /// Whether the model meant a call and wrote it wrongly, so that it may do better if told.
    pub(crate) fn is_unreadable(self) -> bool {
        use Reason::*;
        matches!(self, Malformed | CutOff | TooDeep | NoName | StrayKey | BadArguments | Ambiguous)
    }
}

named! {
    /// A slip that was mended without guessing at a value.
    Repair {
        TrailingComma "trailing_comma" "a comma before a closing bracket",
        SingleQuotes "single_quotes" "a string in single quotes",
        BareKey "bare_key" "a key without quotes",
        Comment "comment" "a comment",
        PythonLiteral "python_literal" "a Python literal in JSON",
        ControlCharacter "control_character" "a raw newline or other control character in a string",
        InvalidEscape "invalid_escape" "a backslash that starts no escape",
        MissingBrace "missing_brace" "one brace too few before the closer",
        ExtraBrace "extra_brace" "one brace too many before the closer",
        InnerFence "inner_fence" "a code fence inside the tags",
        MissingTag "missing_tag" "a parameter's or call's own tag left out",
        EncodedArguments "encoded_arguments" "the arguments as a JSON string",
        WrappedArguments "wrapped_arguments" "the arguments inside a parameter named arguments",
        ArgumentsAlias "arguments_alias" "another key in place of arguments",
        EncodedValue "encoded_value" "a string where the schema wants another type",
        NameSpelling "name_spelling" "a name in another case, or with a prefix",
        EqualsSign "equals_sign" "an equals sign between a call's name and its key",
        SchemaEcho "schema_echo" "the arguments inside an echo of the schema",
        EnumCase "enum_case" "a value in another case than its enum has",
        NumberAsString "number_as_string" "a number where the schema wants a string",
        LoneValue "lone_value" "a lone value where the schema wants a list",
        RepeatedKey "repeated_key" "a key that comes twice, whose last value is kept",
        UsedId "used_id" "an id that the conversation has already",
    }
}

/// A set of repairs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Repairs(u32);

impl Repairs {
    pub fn insert(&mut self, repair: Repair) {
        self.0 |= 1 << repair as u32;
    }

    pub fn contains(self, repair: Repair) -> bool {
        self.0 & 1 << repair as u32 != 0
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether they show a model that does not quote and escape as JSON asks.
    pub fn is_sloppy_json(self) -> bool {
        let slips = [Repair::BareKey, Repair::SingleQuotes, Repair::ControlCharacter, Repair::Comment];
        slips.into_iter().any(|repair| self.contains(repair))
    }

    /// Whether they show that a strict parser would have refused the JSON.
    pub fn is_invalid_json(self) -> bool {
        let slips = [Repair::TrailingComma, Repair::PythonLiteral, Repair::MissingBrace, Repair::EqualsSign];
        self.is_sloppy_json() || slips.into_iter().any(|repair| self.contains(repair))
    }

    pub fn to_vec(self) -> Vec<Repair> {
        Repair::ALL.iter().copied().filter(|repair| self.contains(*repair)).collect()
    }
}
