//! Each rule of the decision as a row: a request, what the backend does in each round, and what is decided.

use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::backend::{BackendError, Cached, Fallback, Fallbacks, Loaded, Observation, Profile, SERVERS};
use crate::config::Config;
use crate::conversation::{CallDelta, CallHeader, Error, Finish};
use crate::extract::Ending;
use crate::turn::calls::CallBuffer;
use crate::turn::client_request::ClientRequest;
use crate::turn::context::Context;
use crate::turn::plan::ReplyLimit;
use crate::turn::report::{Note, NoteKind, Notes};
use crate::turn::response::{ChoiceReply, ChoiceText, ErrorResponse, Interruption};
use crate::turn::server_tools::ServerTools;
use crate::turn::settings::{Api, Mode, Retries, Settings, ToolBudget, WebSettings};
use crate::wire::{Chat, ClientWire, Messages, Responses, WireId};

const VALID: &str = r#"{"city":"Oslo"}"#;
const INVALID: &str = r#"{"town":"Oslo"}"#;
const GOOD: &str = r#"<tool_call>{"name":"weather","arguments":{"city":"Oslo"}}</tool_call>"#;
const UNREADABLE: &str = r#"<tool_call>{"name":"weather","arguments":{"city":"O"slo"}}</tool_call>"#;
const SEARCH: &str = r#"<tool_call>{"name":"web_search","arguments":{"query":"Oslo"}}</tool_call>"#;
const PARSER: &str = "Failed to parse input at pos 9: x";
const LIMIT: &str = "3000 input tokens and max_tokens exceed the context length of 8192";
const OVERFLOW: &str = "the input length exceeds the context length";

/// What the backend does in one round.
#[derive(Clone, Copy)]
enum Backend<'a> {
    Says(&'a str),
    /// Native calls to the one tool, by their arguments.
    Calls(&'a [&'a str]),
    Ends(Option<Finish>, &'a str),
    Refuses(u16, &'a str),
    Breaks,
}
use Backend::*;

struct Case {
    wire: &'static dyn ClientWire,
    request: Value,
    settings: Settings,
    cached: Cached,
    profile: Option<Profile>,
}

/// A chat request with one tool, and with a message and a schema that the fallbacks would change.
fn on(server: &str) -> Case {
    let schema = json!({"properties": {"city": {"type": "string", "maxLength": 40}}, "required": ["city"]});
    let request = json!({
        "model": "m",
        "messages": [{"role": "system", "content": "Hi"}, {"role": "user", "content": "Oslo?", "name": "Ann"}],
        "tools": [{"type": "function", "function": {"name": "weather", "parameters": schema}}],
    });
    let profile = SERVERS
        .iter()
        .find(|known| known.name == server)
        .map_or_else(Profile::default, |known| Profile::of(known));
    Case {
        wire: &Chat,
        request,
        settings: Config::default().settings_for("m"),
        cached: Cached::default(),
        profile: Some(profile),
    }
}

fn local() -> Case {
    on("vllm")
}

/// Ollama with a window of 4,096 loaded, and a prompt of about 6,000 tokens.
fn long_on_ollama() -> Case {
    let messages = json!([{"role": "user", "content": "word ".repeat(4000)}]);
    on("ollama")
        .with("messages", messages)
        .edit(|case| case.profile.as_mut().unwrap().loaded = Loaded::Window(4096))
}

impl Case {
    fn with(self, key: &str, value: Value) -> Self {
        self.edit(|case| case.request[key] = value)
    }

    fn edit(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn asked_in(self, wire: &'static dyn ClientWire) -> Self {
        Self { wire, ..self }
    }

    fn translated(self) -> Self {
        self.asked_in(&Messages).edit(|case| case.settings.api = Api::Fixed(WireId::Chat))
    }

    /// Each round's decision in a few words, and what the last one has observed.
    fn play(self, rounds: &[Backend]) -> (String, Vec<Observation>) {
        let request = ClientRequest::parse(self.wire, self.request.to_string()).unwrap();
        let tools = ServerTools::new(&request, &self.settings);
        let mut context = Context::new(request, self.settings, self.cached, &tools.definitions());
        if let Some(profile) = self.profile {
            context.set_profile(profile);
        }
        let mut attempts = Attempts::new(&context.cached);
        let mut plan = first_plan(&context, &attempts, tools.plan(Vec::new()));
        let (mut decisions, mut observations) = (Vec::new(), Vec::new());
        for backend in rounds {
            let round = Round { context: &context, plan: &plan, escaped: &Arc::default() };
            let Decision { next, effects } =
                decide(round, Sent::default(), attempts, outcome(round, *backend));
            decisions.push(describe(&next, &effects.notes));
            (attempts, observations) = (effects.attempts, effects.observations);
            if let Next::Retry(reason, next) = next {
                attempts.add(reason);
                plan = *next;
            }
        }
        (decisions.join(" | "), observations)
    }
}

fn outcome(round: Round, backend: Backend) -> RoundOutcome {
    let (text, arguments, finish) = match backend {
        Says(text) => (text, &[][..], Some(Finish::Stop)),
        Calls(arguments) => ("", arguments, Some(Finish::Calls)),
        Ends(finish, text) => (text, &[][..], finish),
        Refuses(status, message) => {
            let error =
                BackendError::parse(status, json!({"error": {"message": message}}).to_string().into());
            return RoundOutcome::Refused(Box::new(ErrorResponse {
                error,
                wire: round.plan.wire,
                number: 0,
                interruption: None,
            }));
        }
        Breaks => return RoundOutcome::Broke(Error::backend(502, "broken"), Interruption::default()),
    };
    let mut natives = CallBuffer::default();
    for (index, arguments) in arguments.iter().enumerate() {
        let header = CallHeader { id: format!("id{index}"), name: "weather".into(), ..CallHeader::default() };
        natives.add(&CallDelta { index, header: Some(header), arguments: (*arguments).into() }, 1 << 20);
    }
    let ending =
        if matches!(finish, Some(Finish::Stop | Finish::Calls)) { Ending::Stop } else { Ending::Length };
    let text = ChoiceText::read_whole(round, text, ending);
    RoundOutcome::Replied(vec![ChoiceReply::new(round, text, &natives, finish, &mut Notes::default())])
}

fn describe(next: &Next, notes: &Notes) -> String {
    let mut words = match next {
        Next::Deliver(deliveries) => {
            let Delivery { text, calls, finish, .. } = &deliveries[0];
            let calls = calls.iter().map(|call| if call.is_valid() { "call" } else { "invalid" }.to_owned());
            let text = (!text.is_empty()).then(|| text.replace(UNREADABLE, "UNREADABLE"));
            text.into_iter().chain(calls).chain(finish.map(|finish| format!("{finish:?}"))).collect()
        }
        Next::Retry(reason, plan) => {
            let fallbacks = Fallback::ALL.into_iter().filter(|fallback| plan.fallbacks.has(*fallback));
            let mut words = vec![format!("{}:{}", Note::from(*reason).label(), plan.mode_name())];
            words.extend(fallbacks.map(|fallback| fallback.name().to_owned()));
            words.extend(plan.context_size.and_then(|size| size.tokens).map(|tokens| tokens.to_string()));
            words
                .extend((plan.reply_limit != ReplyLimit::AsAsked).then(|| format!("{:?}", plan.reply_limit)));
            words
        }
        Next::RunTools(run) => vec![format!("run {}", run.calls.len())],
        Next::Probe(_) => vec!["probe".into()],
        Next::Fail(ClientError::Passed { response, error }, _) => {
            vec![format!("pass {} {}", response.status, error.message.split(" (a shorter").next().unwrap())]
        }
        Next::Fail(ClientError::Own { error, .. }, _) => vec![format!("fail {}", error.status)],
        Next::Fail(ClientError::InStream(_), _) => vec!["fail in stream".into()],
    };
    words.extend(
        [NoteKind::Dropped, NoteKind::Warning]
            .into_iter()
            .filter_map(|kind| Some(format!("({})", notes.summary(kind)?))),
    );
    words.join(" ")
}

fn check(rows: Vec<(&str, Case, &[Backend], &str)>) {
    let mut wrong = Vec::new();
    for (rule, case, rounds, expected) in rows {
        let (decided, _) = case.play(rounds);
        if decided != expected {
            wrong.push(format!("{rule}:\n  expected {expected}\n  decided  {decided}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
#[rustfmt::skip]
fn replies() {
    let required = || local().with("tool_choice", json!("required"));
    let web = || local().edit(|case| case.settings.web = Some(WebSettings { is_always_offered: true, max_rounds: 1 }));
    let formatted = || local().with("response_format", json!({"type": "json_object"}));
    let searching = || local().asked_in(&Messages).with("tools", json!([{"name": "later", "input_schema": {}, "defer_loading": true}]));
    let with_prose = format!("Before.\n{UNREADABLE}\nAfter.");
    let both = format!("{SEARCH}\n{GOOD}");
    check(vec![
        ("text is delivered", local(), &[Says("Hi")], "Hi Stop"),
        ("a text call ends as a call", local(), &[Says(GOOD)], "call Calls"),
        ("an invalid call is retried", local(), &[Calls(&[INVALID]), Calls(&[VALID])], "retry:native | call Calls (replaced:1)"),
        ("but not beside a valid one", local(), &[Calls(&[INVALID, VALID])], "invalid call Calls"),
        ("nor where it may cost money", on("unknown"), &[Calls(&[INVALID])], "invalid Calls"),
        ("nor with several choices", local().with("n", json!(2)), &[Calls(&[INVALID])], "invalid Calls"),
        ("the first call stands after an apology", local(), &[Calls(&[INVALID]), Says("Sorry")], "retry:native | invalid Calls"),
        ("and after another invalid call", local(), &[Calls(&[INVALID]), Calls(&[INVALID, INVALID])], "retry:native | invalid Calls (replaced:2)"),
        ("and after a failure", local(), &[Calls(&[INVALID]), Refuses(503, "no")], "retry:native | invalid Calls"),
        ("fewer calls are warned of", local(), &[Calls(&[INVALID, INVALID]), Calls(&[VALID])], "retry:native | call Calls (replaced:2) (fewer_calls:1)"),
        ("prose stands around a retried call", local(), &[Says(&with_prose), Says(GOOD)], "retry:native | Before.\n\nAfter. call Calls (replaced:1)"),
        ("or with the attempt in it", local(), &[Says(&with_prose), Says("Sorry")], "retry:native | Before.\nUNREADABLE\nAfter. Stop"),
        ("a required call is forced", required(), &[Says("No"), Says(GOOD)], "forced:prompt | call Calls (replaced:1)"),
        ("once", required(), &[Says("No"), Says("Never")], "forced:prompt | No Stop"),
        ("without its schema if that is refused", required(), &[Says("No"), Refuses(400, "bad schema")], "forced:prompt | forced:prompt"),
        ("a swallowed call is asked for in the prompt", on("ollama"), &[Says(""), Says(GOOD)], "swallowed:prompt | call Calls"),
        ("an empty reply is too, where that is free", local(), &[Says(""), Says("Hi")], "empty:prompt | Hi Stop"),
        ("with a correction, where the parser stays on", on("mlx-lm"), &[Says(""), Says(GOOD)], "empty:native | call Calls"),
        ("once, and is then warned of", local(), &[Says(""), Says("")], "empty:prompt | Stop (empty_reply:1)"),
        ("it stands if that fails", local(), &[Says(""), Refuses(503, "no")], "empty:prompt | Stop (empty_reply:1)"),
        ("it is not retried where it may cost money", on("unknown"), &[Says("")], "Stop (empty_reply:1)"),
        ("nor at the token limit", local(), &[Ends(Some(Finish::Length), "")], "Length"),
        ("the remains of a call are retried", local(), &[Says("=weather>\n=city>Oslo"), Says(GOOD)], "empty:prompt | =weather>\n=city>Oslo call Calls (replaced:1)"),
        ("a sentence about a tool is not", local(), &[Says("weather is fine")], "weather is fine Stop"),
        ("a value in control tokens is", local(), &[Calls(&[r#"{"city":"<|q|>Oslo<|q|>"}"#]), Says(GOOD)], "retry:prompt | call Calls (replaced:1)"),
        ("a client that searches for tools judges their names", searching(), &[Says(SEARCH)], "call Calls"),
        ("a format waits for a call", formatted(), &[Says(GOOD)], "call Calls"),
        ("or for words that fit it", formatted(), &[Says("{}")], "{} Stop"),
        ("and is else asked for", formatted(), &[Says("Mild"), Says("{}")], "format:native (replaced:1) | {} Stop"),
        ("parallel calls may be off", local().with("parallel_tool_calls", json!(false)), &[Calls(&[VALID, INVALID])], "call Calls (parallel_off:1)"),
        ("a cut call ends as length", local(), &[Calls(&[r#"{"city":"O"#, VALID])], "call Length"),
        ("so does a call that is lost", local().translated(), &[Calls(&["{]", VALID])], "call Length (malformed:1)"),
        ("the only call being lost is an error", on("unknown").translated(), &[Calls(&["{]"])], "fail 502 (malformed:1)"),
        ("so are too many calls", local(), &[Calls(&[VALID; 1025])], "fail 502 (broken_stream:1024)"),
        ("an announced call may be missing", local(), &[Ends(Some(Finish::Calls), "Hi")], "Hi Calls (call_missing:1)"),
        ("which another wire shows as an error", on("unknown").translated(), &[Ends(Some(Finish::Calls), "")], "fail 502 (call_missing:1)"),
        ("as it does an abort", local().translated(), &[Ends(Some(Finish::Aborted), "Hi")], "fail 502"),
        ("no reason stays none", local(), &[Ends(None, "Hi")], "Hi"),
        ("but another wire needs one", local().translated(), &[Ends(None, "Hi")], "Hi Length"),
        ("the proxy's own tool is run", web(), &[Says(SEARCH)], "run 1"),
        ("but not beside the client's", web(), &[Says(&both)], "call Calls (web_not_run:1)"),
    ]);
}

#[test]
#[rustfmt::skip]
fn errors() {
    let unknown = Refuses(400, "no");
    let quoting = format!("Failed to parse input at pos 0: {GOOD}");
    let remembered = || local().edit(|case| case.cached.fallbacks = Fallbacks::default().with(Fallback::SimpleTools));
    let limited = || local().with("max_tokens", json!(8000)).edit(|case| case.request["messages"][0]["role"] = "assistant".into());
    let image = json!([{"role": "user", "name": "Ann", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}]}]);
    let with_image = || local().with("messages", image.clone());
    let raised = || long_on_ollama().edit(|case| case.cached.window = Some(16384));
    check(vec![
        ("a missing route is translated", local().asked_in(&Messages), &[Refuses(404, "Not Found")], "route:native"),
        ("unless it has lately been served", local().asked_in(&Messages).edit(|case| case.cached.is_route_served = Some(true)), &[Refuses(404, "Not Found")], "pass 404 Not Found"),
        ("a known error jumps", local(), &[Refuses(400, "x requires --tool-call-parser")], "refused:prompt prompt_mode"),
        ("an unknown one tries each fallback, and the first error is passed on", local(), &[Refuses(400, "first"), unknown, unknown, unknown, unknown],
            "refused:native plain_messages | refused:native plain_messages plain_tools | refused:prompt plain_messages plain_tools prompt_mode | \
             refused:prompt plain_messages plain_tools prompt_mode no_system_role | pass 400 first"),
        ("an unknown server's 500 tries two", on("unknown"), &[Refuses(500, "no"); 3], "refused:native plain_messages | refused:native plain_messages plain_tools | pass 500 no"),
        ("after a probe", local().edit(|case| case.profile = None), &[Refuses(500, "no")], "probe"),
        ("what was remembered is left out first", remembered(), &[unknown], "refused:native"),
        ("a busy slot is final", local(), &[Refuses(409, "busy")], "pass 409 busy"),
        ("native mode tries nothing", local().edit(|case| case.settings.tools.mode = Mode::Native), &[unknown], "pass 400 no"),
        ("a parser's error is retried in prompt mode", local(), &[Refuses(500, PARSER), Says("Hi")], "parser:prompt | Hi Stop"),
        ("or with a correction, from which only a call will do", on("mlx-lm"), &[Refuses(500, PARSER), Says("Hi")], &format!("parser:native | pass 500 {PARSER}")),
        ("unless retries are off", local().edit(|case| case.settings.tools.retries = Retries::Count(0)), &[Refuses(500, PARSER)], &format!("pass 500 {PARSER}")),
        ("a call that it quotes is made", local(), &[Refuses(500, &quoting)], "call Calls (call_from_error:1)"),
        ("an overflow is passed on", local(), &[Refuses(500, OVERFLOW)], &format!("pass 400 {OVERFLOW} (overflow:1)")),
        ("as an event, where only that is read", local().asked_in(&Responses).with("stream", json!(true)), &[Refuses(400, OVERFLOW)], "fail in stream (overflow:1)"),
        ("Ollama's window is raised", long_on_ollama(), &[Refuses(400, OVERFLOW)], "window:native 8192"),
        ("if that cannot load, it is an overflow", long_on_ollama(), &[Refuses(400, OVERFLOW), Refuses(500, "out of memory")],
            "window:native 8192 | pass 400 out of memory (window_not_loaded:1,overflow:1)"),
        ("an earlier turn's window is given up", raised(), &[Refuses(500, "out of memory")], "window_reset:native (window_not_loaded:1)"),
        ("a chat past the largest window is truncated", long_on_ollama().with("tools", json!([])).edit(|case| case.settings.max_context = 4096), &[Refuses(400, OVERFLOW)], "truncate:native 4096 (prompt_truncated:1)"),
        ("a limit that does not fit is lowered, then left out", limited(), &[Refuses(400, LIMIT); 3], &format!("limit:native Lowered(5176) | limit:native LeftOut | pass 400 {LIMIT} (overflow:1)")),
        ("a model that takes no images gets none", with_image(), &[Refuses(500, "image input is not supported")], "refused:native no_images"),
        ("one that may take them elsewhere is tried first", with_image(), &[Refuses(400, "bad image"); 2], "refused:native plain_messages | refused:native plain_messages no_images"),
        ("a local server that hangs up is asked once more", local(), &[Breaks, Breaks], "disconnected:prompt | fail 502"),
        ("any other is not", on("unknown"), &[Breaks], "fail 502"),
        ("Ollama's parsers fail in Go's words", on("ollama"), &[Refuses(500, "invalid character '}'")], "parser:prompt"),
    ]);
}

#[test]
fn only_a_named_fallback_or_the_last_guess_is_observed() {
    let only = |fallback| Fallbacks::default().with(fallback);
    let none = Fallbacks::default();
    let unknown = Refuses(400, "no");
    for (rounds, named, guessed) in [
        (&[Says("Hi")][..], none, none),
        (&[Refuses(400, "x requires --tool-call-parser"), Says("Hi")], only(Fallback::Prompt), none),
        (&[unknown, unknown, Says("Hi")], none, only(Fallback::SimpleTools)),
        (&[unknown, unknown, unknown, Says("Hi")], none, none),
    ] {
        assert_eq!(local().play(rounds).1, [Observation::Served { named, guessed }]);
    }
}

#[test]
#[rustfmt::skip]
fn many_tools() {
    let tool = |n| {
        let properties = if n == 99 { json!({}) } else { json!({"path": {"description": "x".repeat(600)}}) };
        json!({"type": "function", "function": {"name": format!("mcp_s_t{n}"), "parameters": {"properties": properties}}})
    };
    let many = || local().with("tools", (0..100).map(tool).collect());
    let budgeted = || many().edit(|case| case.settings.tools.budget = ToolBudget::Tokens(8000));
    let call = |n| format!(r#"<tool_call>{{"name":"mcp_s_t{n}","arguments":{{}}}}</tool_call>"#);
    let [a, b, c, d, bare] = [50, 51, 52, 53, 99].map(call);
    let with_prose = format!("Looking.\n{a}");
    let full = "the prompt is too long for the context window of 16000";
    let roomy = "the prompt is too long for the context window of 64000";
    let passed = |message| format!("pass 400 {message} (overflow:1)");
    check(vec![
        ("tools that overflow are shortened, once", many(), &[Refuses(400, full); 2], &format!("tools:native | {}", passed(full))),
        ("but not if the history is to blame", many(), &[Refuses(400, roomy)], &passed(roomy)),
        ("nor if that is switched off", many().edit(|case| case.settings.tools.budget = ToolBudget::Off), &[Refuses(400, full)], &passed(full)),
        ("an unknown window has them halved", many(), &[Refuses(400, OVERFLOW); 2], "tools:native | tools:native"),
        ("a call to a stub is asked for again", budgeted(), &[Says(&a), Says(&a)], "stub:native (replaced:1) | call Calls"),
        ("without its prose coming twice", budgeted(), &[Says(&with_prose), Says(&with_prose)], "stub:native (replaced:1) | call Calls"),
        ("words in its place are delivered", budgeted(), &[Says(&with_prose), Says("Which?")], "stub:native (replaced:1) | \n\nWhich? Stop"),
        ("a tool without parameters goes at once", budgeted(), &[Says(&bare)], "call Calls"),
        ("the fourth blind call is delivered", budgeted(), &[Says(&a), Says(&b), Says(&c), Says(&d)], &("stub:native (replaced:1) | ".repeat(3) + "call Calls (blind_call:1)")),
        ("tools that fit but are large are warned of", many().edit(|case| case.profile.as_mut().unwrap().window = Some(40_000)), &[Says("Hi")], "Hi Stop (large_tools:1)"),
    ]);
}
