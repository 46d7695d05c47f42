//! The ways in which a name in plain text stands before its arguments.

pub const HARMONY_WORDS: [&str; 6] = ["assistant", "commentary", "analysis", "json", "code", "xml"];

#[derive(Clone, Copy)]
pub enum Header {
    /// `NAME`.
    Name,
    /// `NAME`, with nothing before it to say that it is one.
    DeclaredName,
    /// `NAME[CALL_ID]id[ARGS]`, with either marker left out.
    Mistral,
    /// `NAME[ARGS]`, whose opener is missing.
    MistralArgs,
    /// `function<｜tool▁sep｜>NAME` or `NAME<｜tool▁sep｜>`.
    DeepSeek,
    /// `functions.NAME:0<|tool_call_argument_begin|>`.
    Kimi,
    /// `<function=NAME>`.
    FunctionTag,
    /// `<|channel|>commentary to=functions.NAME <|constrain|>json<|message|>`, in any order.
    Harmony,
    /// The same without its special tokens.
    StrippedHarmony,
    /// A pair of tokens around the name, and another around the arguments.
    Plamo,
    /// `ID<|tool_call:name|>NAME<|tool_call:args|>`.
    Solar,
    /// `NAME` and a line end, where the name is a declared one.
    Functionary,
    /// `Action: NAME`, and on the next line `Action Input:`.
    React,
}
