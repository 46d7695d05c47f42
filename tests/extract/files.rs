//! A file survives: in any format the client gets exactly its content, or gets text.

use proptest::prelude::*;

use super::*;

fn tools() -> [Tool; 1] {
    let types = json!({"city": {"type": "string"}, "days": {"type": "integer"}});
    [Tool::new("get_weather", json!({"properties": types}).to_string())]
}

/// How a format writes a string.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Style {
    Quoted,
    /// Between tags or tokens, with no escapes.
    Raw,
}

/// How carefully a model escapes a quoted string.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Escaping {
    Right,
    RawNewlines,
    BareQuotes,
    BareQuotesAndNewlines,
    BareBackslashes,
}

const ESCAPINGS: [Escaping; 5] = [
    Escaping::Right,
    Escaping::RawNewlines,
    Escaping::BareQuotes,
    Escaping::BareQuotesAndNewlines,
    Escaping::BareBackslashes,
];

/// A documented example, with a hole for its string.
#[derive(Clone, Copy, Debug)]
struct Template {
    before: &'static str,
    after: &'static str,
}

fn templates() -> Vec<Template> {
    let holes = examples::documented().into_iter().map(|(_, example)| example.split_once("Oslo").unwrap());
    holes.map(|(before, after)| Template { before, after }).collect()
}

impl Template {
    fn style(self) -> Style {
        if self.before.ends_with('"') { Style::Quoted } else { Style::Raw }
    }

    /// The reply, or `None` if the content written so is another content written well.
    fn write(self, content: &str, escaping: Escaping) -> Option<String> {
        let body = match self.style() {
            Style::Raw => (escaping == Escaping::Right).then(|| content.to_owned())?,
            Style::Quoted => escaped(content, escaping)?,
        };
        let is_unframed = self.before.ends_with("=city>");
        let looks_framed = content.trim_start_matches([' ', '\t']).starts_with(['\n', '\r']);
        let looks_wrapped = self.before.contains("<param ") && content.trim_start().starts_with("<![CDATA[");
        (!(is_unframed && looks_framed || looks_wrapped)).then(|| [self.before, &body, self.after].concat())
    }

    /// Whether the content leaves the format's own tags balanced, and so can be told from them.
    fn can_carry(self, content: &str) -> bool {
        let delimiters = ["<|\"|>", "<escape>", "]<]minimax[>["];
        if self.style() == Style::Quoted {
            return true;
        }
        if let Some(delimiter) = delimiters.iter().find(|delimiter| self.after.starts_with(**delimiter)) {
            return !content.contains(delimiter);
        }
        if self.after.starts_with("</city>") {
            return !["city>", "days>", "get_weather>"].iter().any(|tag| content.contains(tag));
        }
        let ends_calls = ["function", "invoke", "tool_call", "call<|sep|>", "|call|>"].iter().any(|word| {
            content.match_indices(word).any(|(at, _)| {
                let before =
                    content[..at].trim_end_matches(|c: char| c.is_alphanumeric() || ":｜".contains(c));
                before.ends_with(['<', '/', '>'])
            })
        });
        !ends_calls && self.is_balanced(content)
    }

    fn is_balanced(self, content: &str) -> bool {
        let [opener, closer] = match self.after.trim_start() {
            after if after.starts_with("</arg_value>") => ["<arg_key>", "</arg_value>"],
            after if after.starts_with("<|close|>") => ["<|open|>argument", "<|close|>argument"],
            after if after.starts_with("</rfl:") => ["<rfl:parameter ", "</rfl:parameter>"],
            after if after.starts_with("</param>") => ["<param ", "</param>"],
            _ if self.before.contains("<parameter=") => ["<parameter", "</parameter>"],
            _ => ["<parameter ", "</parameter>"],
        };
        let mut depth = 0;
        for (at, _) in content.match_indices('<') {
            let tag = content[at..].split_inclusive('>').next().unwrap();
            depth += i32::from(content[at..].starts_with(opener) && !tag.ends_with("/>"));
            depth -= i32::from(content[at..].starts_with(closer));
            // A closer just before another family's is how a call with a forgotten tag ends.
            if depth < 0
                || content[at..].starts_with(closer) && is_before_marker(&content[at + closer.len()..])
            {
                return false;
            }
        }
        depth == 0
    }
}

fn is_before_marker(rest: &str) -> bool {
    let next = rest.trim_start_matches("<|sep|>").trim_start();
    ["<|", "<｜", "[/", "]<]", "</TOOL", "</tool", "</seed", "</minimax", "</longcat", "<end_", "<tool_call|"]
        .iter()
        .any(|marker| next.starts_with(marker))
}

fn escaped(content: &str, escaping: Escaping) -> Option<String> {
    use Escaping::*;
    let mut body = String::new();
    for character in content.chars() {
        match (character, escaping) {
            ('\n', RawNewlines | BareQuotesAndNewlines) | ('"', BareQuotes | BareQuotesAndNewlines) => {
                body.push(character);
            }
            ('\\', BareBackslashes) => body.push(character),
            _ if character >= ' ' && !matches!(character, '"' | '\\') => body.push(character),
            _ => {
                let quoted = Value::from(character.to_string()).to_string();
                body.push_str(&quoted[1..quoted.len() - 1]);
            }
        }
    }
    // A bare backslash before these is a well-written escape, which nothing can tell it from.
    let is_escape =
        |after: &str| after.chars().next().is_none_or(|next| "\\\"'/nrtbfuxU\n\r\t".contains(next));
    let spells_escape = content.split('\\').skip(1).any(is_escape) || content.starts_with("C:\\");
    (escaping != BareBackslashes || !spells_escape).then_some(body)
}

#[derive(Debug, PartialEq)]
enum Outcome {
    Exact,
    Text,
    /// The reply is a faultless spelling of other arguments, as when bare quotes leave valid JSON.
    WellFormed,
    Altered(Vec<Value>),
}

fn outcome(template: Template, reply: &str, content: &str, size: usize) -> Outcome {
    let extraction = play(Extractor::new(tools()), reply, &[size], Ending::Stop);
    let made = calls(&extraction);
    let rewritten = |call: &Value| template.write(call["arguments"]["city"].as_str()?, Escaping::Right);
    match &made[..] {
        [] if extraction.text == reply => Outcome::Text,
        [call] if call["arguments"] == json!({"city": content, "days": 3}) && extraction.text.is_empty() => {
            Outcome::Exact
        }
        [call] if rewritten(call).as_deref() == Some(reply) => Outcome::WellFormed,
        _ if extraction.text.is_empty()
            && extraction.calls.iter().all(|call| call.repairs.len() <= 1 && !has_guessed(call))
            && made.iter().map(|call| call["arguments"].as_object().unwrap().len()).sum::<usize>() > 2 =>
        {
            Outcome::WellFormed
        }
        _ => Outcome::Altered(made),
    }
}

fn has_guessed(call: &toolcall_proxy::extract::Call) -> bool {
    call.repairs.iter().any(|repair| repair.name() != "arguments_alias")
}

fn content() -> impl Strategy<Value = String> {
    let tags = [
        "<parameter name=\"hot\">1</parameter>",
        "<parameter name=\"days\">9</parameter>",
        "<parameter=zone>\nx\n</parameter>",
        "<param name=\"a\">1</param>",
        "<parameter name=\"b\"/>",
        "<parameter>1</parameter>",
        "<arg_key>k</arg_key><arg_value>v</arg_value>",
        "<parameter=zone>",
        "<parameter name=\"zone\">",
        "</parameter>",
        "</param>",
        "</arg_value>",
        "</function>",
        "</invoke>",
        "</tool_call>",
        "<tool_call>",
        "<|\"|>",
        "<escape>",
        "]]>",
        "</think>",
        "<tool_response>",
    ];
    let plain = [
        "\"",
        "\"",
        "'",
        "#",
        "//",
        "/*",
        "*/",
        "\\",
        "\\d",
        "}",
        "}}",
        "{",
        ")",
        "]",
        ",",
        ": ",
        " ",
        "\n",
        "\n",
        "\r\n",
        "`",
        "```",
        "word",
        "é😀",
        "<a href=\"#top\">",
        "<x>",
        "</x>",
        "C:\\Users",
    ];
    let endings = templates().into_iter().map(|template| template.after.rsplit('3').next().unwrap());
    let whole = examples::documented().into_iter().map(|(_, example)| example);
    let piece = prop_oneof![
        6 => prop::sample::select(plain.to_vec()),
        3 => prop::sample::select(tags.to_vec()),
        1 => prop::sample::select(endings.chain(whole).collect::<Vec<_>>()),
    ];
    prop::collection::vec(piece, 0..8).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(seeded(6000))]

    #[test]
    fn a_generated_file_survives(
        template in prop::sample::select(templates()),
        content in content(),
        escaping in prop::sample::select(ESCAPINGS.to_vec()),
        size in 1..40_usize,
    ) {
        let escaping = if template.style() == Style::Raw { Escaping::Right } else { escaping };
        let Some(reply) = template.write(&content, escaping) else { return Ok(()) };
        let outcome = outcome(template, &reply, &content, size);
        prop_assert!(!matches!(outcome, Outcome::Altered(_)), "{reply}\n{outcome:?}");
        if escaping == Escaping::Right && template.can_carry(&content) {
            prop_assert_eq!(outcome, Outcome::Exact, "{}", reply);
        }
    }
}

/// `FILES=list.txt cargo test --release --test extract real_files -- --ignored --nocapture`
#[test]
#[ignore = "needs FILES, a file that lists text files one to a line"]
fn real_files_survive() {
    let list = std::fs::read_to_string(std::env::var("FILES").expect("FILES is not set")).unwrap();
    let (mut counts, mut faults) = (std::collections::BTreeMap::<String, usize>::new(), Vec::new());
    for path in list.lines() {
        let Ok(content) = std::fs::read_to_string(path) else { continue };
        *counts.entry("files".into()).or_default() += 1;
        if !whole(&tools(), &content).calls.is_empty() {
            faults.push(format!("{path}: a call, when it is the reply"));
        }
        for (template, escaping) in templates().into_iter().flat_map(|one| ESCAPINGS.map(|way| (one, way))) {
            let Some(reply) = template.write(&content, escaping) else { continue };
            let outcome = outcome(template, &reply, &content, 4096);
            let is_due = escaping == Escaping::Right && template.can_carry(&content);
            if matches!(outcome, Outcome::Altered(_)) || is_due && outcome != Outcome::Exact {
                faults.push(format!("{path}: {escaping:?} after {:?}", template.before));
            }
            let name = format!("{outcome:?}");
            *counts.entry(format!("{escaping:?} {}", name.split('(').next().unwrap())).or_default() += 1;
        }
    }
    println!("{counts:#?}");
    assert!(faults.is_empty() && !counts.is_empty(), "{}", faults.join("\n"));
}
