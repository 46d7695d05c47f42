//! Prints a libFuzzer dictionary: the format table's markers, in both widths, and what goes between them.

use std::collections::BTreeSet;

const GLUE: &[&str] = &[
    "get_weather",
    "city",
    "days",
    "plan",
    "steps",
    r#"{"name":"get_weather","arguments":"#,
    r#" name="city">"#,
    "<function=get_weather>",
    "<parameter=plan>",
    "<arg_value>",
    "</arg_key>",
    "<|message|>",
    "[ARGS]",
    "```",
    "```md\n",
    "\n\n    ",
    "> ",
    "|-|\n",
    "<code>",
    "</code>",
    "<pre>",
    "e.g. ",
    "。",
    r"\u005c",
    r"\u0022",
    r"\ud83d",
    r"C:\",
    "//",
    "/*",
    "<![CDATA[",
    "]]>",
    "assistantfinal",
    "analysisW",
];

fn main() {
    let markers = toolcall_proxy::extract::markers();
    let wide = markers.iter().map(|marker| marker.replace('|', "｜").replace('_', "▁"));
    let glue = GLUE.iter().map(|word| word.to_string());
    for word in markers.iter().cloned().chain(wide).chain(glue).collect::<BTreeSet<_>>() {
        let bytes: String = word.bytes().map(|byte| format!("\\x{byte:02x}")).collect();
        println!("\"{bytes}\"");
    }
}
