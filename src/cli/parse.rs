//! `parse`: what the proxy would make of a reply.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::value::RawValue;

use crate::config::Config;
use crate::conversation::ToolKind;
use crate::extract::{Ending, Rejection, Repair, Split};
use crate::json::{Json, Object, Raw, array, object};
use crate::turn::{self, ClientRequest, ReplayedCall};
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
    let mut request = options.tools.as_deref().map(read_request).transpose()?;
    let mut reply = match options.file.as_deref().filter(|path| *path != Path::new("-")) {
        Some(path) => text_file::read(path)?,
        None => {
            if std::io::stdin().is_terminal() {
                eprintln!("Paste the reply, then end it with Ctrl-D (Ctrl-Z and Enter on Windows).");
            }
            text_file::read_from(std::io::stdin(), "standard input")?
        }
    };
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
    let (calls, extraction) = turn::replay(request, settings, &reply, ending);
    let output = Output {
        rejections: extraction.rejections.iter().map(|rejection| attempt(rejection, &reply)).collect(),
        calls: calls.into_iter().map(printed).collect(),
        text: extraction.text,
        reasoning: extraction.reasoning,
        invented_bytes: extraction.invented_bytes,
    };
    super::print(serde_json::to_string_pretty(&output).map_err(|error| error.to_string())?);
    Ok(())
}

fn printed(ReplayedCall { call, format, repairs, faults }: ReplayedCall) -> Call {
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
