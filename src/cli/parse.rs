//! `parse`: what the proxy would make of a reply.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::value::RawValue;

use crate::config::Config;
use crate::conversation::{self, ToolKind};
use crate::extract::{Ending, Rejection, Repair, Split};
use crate::json::{Json, Object, Raw, array, object};
use crate::turn::{self, CallReport, ClientRequest, Note, Replay, RoundReport, SavedTurn};
use crate::{text_file, wire};

#[derive(clap::Args)]
pub struct Options {
    /// A file with the reply's text, or a turn saved from the status page [default: standard input]
    file: Option<PathBuf>,
    /// A JSON file with the declared tools, in any wire's spelling, or with a whole request
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// Read the reply as one that a token limit cut short
    #[arg(long)]
    length: bool,
    /// Read the reply as one to a request that asks for reasoning
    #[arg(long)]
    reasoning: bool,
}

#[derive(Serialize)]
struct Output {
    text: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    reasoning: String,
    calls: Vec<Call>,
    rejections: Vec<Attempt>,
    invented_bytes: usize,
    /// These are only for a saved turn: the error that ended it, and what each round noted.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    rounds: Vec<Vec<String>>,
}

#[derive(Serialize)]
struct Call {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    arguments: Option<Box<RawValue>>,
    format: &'static str,
    repairs: Vec<&'static str>,
    /// Why its tool cannot take it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    faults: Vec<String>,
}

#[derive(Serialize)]
struct Attempt {
    reason: &'static str,
    message: String,
    format: &'static str,
    offset: usize,
    line: usize,
    column: usize,
}

pub fn run(config: &Config, options: &Options) -> Result<(), String> {
    let file = match options.file.as_deref().filter(|path| *path != Path::new("-")) {
        Some(path) => text_file::read(path)?,
        None => {
            if std::io::stdin().is_terminal() {
                eprintln!("Paste the reply, then end it with Ctrl-D (Ctrl-Z and Enter on Windows).");
            }
            text_file::read_from(std::io::stdin(), "standard input")?
        }
    };
    let output = match Json::new(&file).get("saved_turn").number() {
        Some(2..) if options.tools.is_some() || options.length || options.reasoning => {
            return Err(
                "a saved turn has its own tools and settings, so leave out --tools, --length and --reasoning"
                    .into(),
            );
        }
        Some(2..) => of_replay(SavedTurn::read(&file)?.replay()?),
        _ => of_text(config, options, file)?,
    };
    super::print(serde_json::to_string_pretty(&output).map_err(|error| error.to_string())?);
    Ok(())
}

fn of_replay(Replay { choice, error, report }: Replay) -> Output {
    let attempts = |round: &RoundReport| {
        let text = round.raw_output.as_ref().map_or("", |output| &output.text);
        Vec::from_iter(round.rejections.iter().map(|rejection| attempt(rejection, text)))
    };
    let sentences = |round: &RoundReport| {
        let notes = round.reason.map(|reason| (reason.into(), 1)).into_iter().chain(round.notes.iter());
        notes.map(|(note, count): (Note, _)| note.sentence_with_advice(count)).collect()
    };
    Output {
        text: choice.text,
        reasoning: choice.reasoning,
        calls: choice.calls.into_iter().zip(report.calls).map(printed).collect(),
        rejections: report.rounds.iter().flat_map(attempts).collect(),
        invented_bytes: report.invented_bytes,
        error,
        rounds: report.rounds.iter().map(sentences).collect(),
    }
}

/// `reply` is a reply's text, or a turn saved in format 1, which holds such a text beside its tools.
fn of_text(config: &Config, options: &Options, mut reply: String) -> Result<Output, String> {
    let mut request = options.tools.as_deref().map(read_request).transpose()?;
    let [version, saved_reply, length] = Json::new(&reply).pick(["saved_turn", "reply", "length"]);
    let is_saved = version.number().is_some() && saved_reply.is_string();
    let is_cut = options.length || is_saved && length.is_true();
    if is_saved {
        let text = saved_reply.text().into_owned();
        request.get_or_insert(std::mem::replace(&mut reply, text));
    }
    let request = request.unwrap_or_else(|| "{}".into());
    let ending = if is_cut { Ending::Length } else { Ending::Stop };
    let wire = wire::for_request(Json::new(&request));
    let request = ClientRequest::parse(wire, request).map_err(|_| "the tools are not a JSON object")?;
    let mut settings = config.settings_for(request.model());
    settings.tools.reasoning = settings.tools.reasoning.or(options.reasoning.then_some(Split::All));
    let (calls, extraction) = turn::read_text(request, settings, &reply, ending);
    Ok(Output {
        rejections: extraction.rejections.iter().map(|rejection| attempt(rejection, &reply)).collect(),
        calls: calls.into_iter().map(printed).collect(),
        text: extraction.text,
        reasoning: extraction.reasoning,
        invented_bytes: extraction.invented_bytes,
        error: None,
        rounds: Vec::new(),
    })
}

fn printed((call, CallReport { format, repairs, faults }): (conversation::Call, CallReport)) -> Call {
    let is_text = call.header.kind == ToolKind::Custom;
    let arguments = if is_text { Raw::from(&*call.arguments).0.into() } else { call.arguments };
    Call {
        name: call.header.name,
        namespace: call.header.namespace,
        arguments: RawValue::from_string(arguments).ok(),
        format,
        repairs: repairs.into_iter().map(Repair::name).collect(),
        faults,
    }
}

fn attempt(rejection: &Rejection, reply: &str) -> Attempt {
    let before = &reply[..reply.floor_char_boundary(rejection.offset)];
    Attempt {
        reason: rejection.reason.name(),
        message: rejection.reason.to_string(),
        format: rejection.format,
        offset: rejection.offset,
        line: before.matches('\n').count() + 1,
        column: before.rsplit('\n').next().unwrap_or_default().chars().count() + 1,
    }
}

/// Makes a request of a list of tools, one tool, tools by name, or a request.
fn read_request(path: &Path) -> Result<String, String> {
    let text = text_file::read(path)?;
    serde_json::from_str::<serde::de::IgnoredAny>(&text)
        .map_err(|error| format!("{} is not JSON: {error}", path.display()))?;
    let given = Json::new(&text);
    if given
        .pick(["tools", "functions", "messages", "input"])
        .iter()
        .any(|field| field.is_array() || field.is_string())
    {
        return Ok(text);
    }
    let tools = match given {
        list if list.is_array() => list.into(),
        one if wire::read_tool(one).is_some() => array([one]),
        map => array(
            map.members()
                .filter(|(_, tool)| tool.is_object())
                .map(|(name, tool)| Object::of(tool).with("name", name)),
        ),
    };
    let is_tool = |tool| wire::read_tool(tool).is_some() || tool.get("type").is_string();
    if !given.is_array() && Json::new(&tools.0).items().next().is_none()
        || !Json::new(&tools.0).items().all(is_tool)
    {
        return Err(format!(
            "{} holds no tools; expected a list of objects that each have a name",
            path.display()
        ));
    }
    Ok(object! { "tools": tools }.to_string())
}
