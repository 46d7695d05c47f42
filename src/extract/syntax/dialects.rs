//! The tags of each XML-like format.

pub struct Dialect {
    pub style: Style,
    pub call: &'static str,
    pub call_end: &'static str,
    pub parameter: &'static str,
    pub parameter_end: &'static str,
    /// In a pair, what ends the key and what starts the value.
    pub key_end: &'static str,
    pub value: &'static str,
    pub cdata: bool,
    pub framing: Framing,
    /// The model is shown a tool as `NAME.*`, and writes any word for the star.
    pub has_wildcard_names: bool,
    pub end: End,
}

/// Whether a value stands on lines of its own, so that the line ends around it are not part of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    Never,
    /// Unless no newline stands between any two tags, which is how MiMo writes Qwen's.
    WhereTagsHaveLines,
    Always,
}

/// What ends a call, beside its own closer and its wrapper's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Closer,
    /// The model's stopping, since the closer is a stop token.
    Stop,
    /// Any closing tag, since the opener was the tool's own name.
    AnyTag,
}

/// Where a tag keeps its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// `<parameter=NAME>`.
    Equals,
    /// `<parameter name="NAME">`.
    Attribute,
    /// `<|open|>argument key="NAME"<|sep|>`, with entities in the name.
    Tokens,
    /// `<arg_key>NAME</arg_key>`. The call's name is bare, and its end is the wrapper's closer.
    Pairs,
}

const fn dialect(style: Style, call: [&'static str; 2], parameter: [&'static str; 2]) -> Dialect {
    let ([call, call_end], [parameter, parameter_end]) = (call, parameter);
    Dialect {
        style,
        call,
        call_end,
        parameter,
        parameter_end,
        key_end: "",
        value: "",
        cdata: false,
        framing: Framing::Never,
        has_wildcard_names: false,
        end: End::Closer,
    }
}

pub static QWEN: Dialect = Dialect {
    framing: Framing::WhereTagsHaveLines,
    ..dialect(Style::Equals, ["<~function=", "</~function>"], ["<~parameter=", "</~parameter>"])
};
pub static SEED: Dialect = Dialect { framing: Framing::Never, ..QWEN };
pub static QWEN_IN_ELEMENT: Dialect = Dialect { end: End::AnyTag, ..QWEN };
pub static INVOKE: Dialect =
    dialect(Style::Attribute, ["<~invoke", "</~invoke>"], ["<~parameter", "</~parameter>"]);
pub static DOTS: Dialect = Dialect { framing: Framing::Always, ..INVOKE };
pub static MUSE: Dialect = Dialect { has_wildcard_names: true, ..INVOKE };
pub static BEAM: Dialect = Dialect {
    framing: Framing::Always,
    end: End::Stop,
    ..dialect(Style::Attribute, ["<|start|>", "<|call|>"], ["<rfl:parameter", "</rfl:parameter>"])
};
pub static MINICPM: Dialect = Dialect {
    cdata: true,
    ..dialect(Style::Attribute, ["<function", "</function>"], ["<param", "</param>"])
};
pub static GLM: Dialect = Dialect {
    key_end: "</~arg_key*>",
    value: " <~arg_value*>",
    ..dialect(Style::Pairs, ["<~tool_call*>", "</~tool_call*>"], ["<~arg_key*>", "</~arg_value*>"])
};
pub static GLM_IN_BARS: Dialect = Dialect {
    key_end: "<|/~arg_key|>",
    value: " <|~arg_value|>",
    ..dialect(Style::Pairs, ["<|~tool_call|>", "<|/~tool_call|>"], ["<|~arg_key|>", "<|/~arg_value|>"])
};
pub static XING: Dialect = Dialect {
    key_end: "</~param_key>",
    value: " <~param_value>",
    ..dialect(Style::Pairs, ["<~tool_call*>", "</~tool_call*>"], ["<~param_key>", "</~param_value>"])
};
pub static KIMI: Dialect = dialect(
    Style::Tokens,
    ["<|open|>call", "<|close|>call<|sep|>"],
    ["<|open|>argument", "<|close|>argument<|sep|>"],
);

pub static DIALECTS: [&Dialect; 8] = [&QWEN, &INVOKE, &MINICPM, &GLM, &GLM_IN_BARS, &XING, &KIMI, &BEAM];
