//! `launch`, with a shell for an agent. `tests/agents` runs the real ones.
#![cfg(unix)]

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use crate::rig::*;

fn backend(models: &'static [&str], loaded: &'static [&str]) -> Backend {
    Backend::start(move |exchange| match exchange.path() {
        "/v1/models" => {
            exchange.json(200, json!({"data": Value::from_iter(models.iter().map(|id| json!({"id": id})))}))
        }
        "/api/ps" => {
            let entry = |name| json!({"name": name, "context_length": 4096});
            exchange.json(200, json!({"models": Value::from_iter(loaded.iter().map(entry))}))
        }
        "/api/show" => {
            let info = json!({"general.architecture": "a", "a.context_length": 8192});
            exchange.json(200, json!({"capabilities": ["tools"], "model_info": info}))
        }
        _ => exchange.say(CALL),
    })
}

/// Runs `launch` in a folder that holds a `claude`, and a `config.toml` that must not be read.
fn launch(backend: &Backend, arguments: &[&str]) -> (std::process::Command, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let agent = folder.path().join("claude");
    std::os::unix::fs::symlink("/bin/echo", &agent).unwrap();
    std::fs::write(folder.path().join("config.toml"), "not = 'ours'").unwrap();
    let place = folder.path().display();
    let mut command = command(&[
        &format!("PATH={place}:/bin:/usr/bin"),
        &format!("TMPDIR={place}"),
        "OPENAI_API_KEY=sk-real",
    ]);
    command
        .current_dir(&folder)
        .args(["launch", "--upstream", &backend.url])
        .args(arguments)
        .stdin(Stdio::null());
    (command, folder)
}

fn outcome(backend: &Backend, arguments: &[&str]) -> (Option<i32>, String, String) {
    let (mut command, _folder) = launch(backend, arguments);
    let output = command.output().unwrap();
    (
        output.status.code(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn any_program_gets_the_variables_and_its_arguments_and_gives_its_status() {
    let script = r#"echo "$OPENAI_API_KEY $OPENAI_MODEL [$0]"; exit 7"#;
    let (code, out, said) =
        outcome(&backend(&["an-embedder", "m"], &[]), &["--", "sh", "-c", script, "$HOME; *"]);
    assert_eq!((code, &*out), (Some(7), "unused m [$HOME; *]\n"));
    assert_has(
        &said,
        &["Backend: ollama", "window of up to 8192", "/_proxy/", ".log", "no request from sh reached"],
    );
    assert_eq!(said.lines().count(), 5);
}

#[test]
fn the_model_is_the_named_only_or_loaded_one() {
    let model = |backend: Backend, flags: &[&str]| {
        outcome(&backend, &[flags, &["--", "sh", "-c", "echo $OPENAI_MODEL"]].concat())
    };
    assert_eq!(model(backend(&["a", "b"], &["b"]), &[]).1, "b\n");
    assert_eq!(model(backend(&["a:latest", "b"], &["b"]), &["--model", "a"]).1, "a\n");
    assert_eq!(model(backend(&["{file:x}$y"], &[]), &[]).1, "_file:x__y\n");
    for (backend, flags, words) in [
        (backend(&["a", "b"], &[]), &[][..], "--model: a, b"),
        (backend(&["a"], &[]), &["--model", "z"], "no model z"),
        (backend(&[], &[]), &[], "ollama pull"),
    ] {
        let (code, _, said) = model(backend, flags);
        assert!(code == Some(1) && said.lines().count() == 1 && said.contains(words), "{said}");
    }
}

#[test]
fn an_agent_is_warned_of_a_small_window_and_a_missing_one_is_named() {
    let backend = backend(&["m"], &[]);
    let (_, out, said) = outcome(&backend, &["claude", "--", "--print", "hi"]);
    assert!(said.starts_with("Warning: claude needs") && said.contains("a longer context"), "{said}");
    let words: Vec<_> = out.split_whitespace().collect();
    assert_eq!([words[0], words[2], words[3]], ["--settings", "--print", "hi"]);
    assert_has(outcome(&backend, &["./codex"]).2, &["npm install -g @openai/codex"]);
    assert_has(
        outcome(&backend, &["claude", "--", "--settings={}"]).2,
        &["--settings could send claude past"],
    );
    assert_has(
        outcome(&backend, &["codex", "--", "-c", "model_provider=x"]).2,
        &["model_provider could send"],
    );
    assert_has(outcome(&backend, &["claude", "--window", "64k"]).2, &["up to 65536"]);
    assert_has(outcome(&backend, &["claude", "--window", "99000", "go"]).2, &["up to 99000"]);
}

#[test]
fn what_gemini_saves_outlasts_the_run_and_its_user_s_settings_stay_as_they_were() {
    let (backend, home) = (backend(&["m"], &[]), tempfile::tempdir().unwrap());
    let own = home.path().join(".gemini");
    let written = r#"{"ui": {"theme": "dark", "tips": true}} // mine"#;
    std::fs::create_dir(&own).unwrap();
    std::fs::write(own.join("settings.json"), written).unwrap();
    std::fs::write(own.join("trusted.json"), "old").unwrap();
    let run = |script: &str| {
        let (mut command, folder) = launch(&backend, &["gemini"]);
        std::os::unix::fs::symlink(home.path().join("agent"), folder.path().join("gemini")).unwrap();
        let script = format!("#!/bin/sh\ncd \"$GEMINI_CLI_HOME/.gemini\"\n{script}");
        // A program that this process had open for writing could not be run while another test forks.
        let mut writer = std::process::Command::new("sh");
        writer.args(["-c", r#"printf %s "$0" > agent && chmod +x agent"#, &script]).current_dir(&home);
        assert!(writer.status().unwrap().success());
        let output = command.env("HOME", home.path()).output().unwrap();
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap())
    };

    let [mode, said] = run(r#"
        sed 's/"dark","tips":true/"light"/' settings.json > new && mv new settings.json
        echo new > new && mv new trusted.json
        mkdir -m 700 skills && echo one > skills/a.md
        echo ours > notes.md && echo theirs > ~/.gemini/notes.md && touch -t 209901010000 ~/.gemini/notes.md
        ls -ld .."#);
    assert!(mode.starts_with("drwx------"), "{mode}");
    assert_has(said, &["settings.toolcall-proxy.json", "notes.md.toolcall-proxy"]);
    let read = |name| std::fs::read_to_string(own.join(name)).unwrap();
    let files = ["settings.json", "trusted.json", "skills/a.md", "notes.md", "notes.md.toolcall-proxy"];
    assert_eq!(files.map(read), [written, "new\n", "one\n", "theirs\n", "ours\n"]);
    let mode_of = |name| own.join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(["skills", "settings.toolcall-proxy.json"].map(mode_of), [0o700, 0o600]);

    for script in ["true", "rm settings.json", ": > settings.json"] {
        assert!(!run(script)[1].contains("saved"), "{script}");
    }
    let saved: Value = read("settings.toolcall-proxy.json").parse().unwrap();
    assert_eq!(saved, json!({"ui": {"theme": "light", "tips": null}}));
}

#[test]
fn vendor_keys_stay_behind_and_nothing_outlives_a_signal() {
    let backend = backend(&["m"], &[]);
    let (mut command, folder) = launch(&backend, &["--", "sh", "-c", "echo $OLLAMA_HOST; exec sleep 60"]);
    let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let url = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let port = url.rsplit(':').next().unwrap().parse().unwrap();
    let signal = |name| {
        std::process::Command::new("sh")
            .args(["-c", &format!("kill -{name} {}", process.id())])
            .status()
            .unwrap()
    };

    signal("INT");
    let (request, keys) = (
        Chat.request("go", &tools(), false).to_string(),
        ["authorization: Bearer sk-real", "x-api-key: sk-real"],
    );
    let reply =
        Message::read(&mut http::open(port, "POST /v1/chat/completions", &keys, request.as_bytes())).unwrap();
    assert_eq!(Chat.read(&reply).calls, called());
    assert!(backend.seen("/").iter().all(|seen| !format!("{:?}", seen.headers).contains("sk-real")));

    signal("TERM");
    let output = process.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(128 + 15));
    assert!(!String::from_utf8(output.stderr).unwrap().contains("no request"));
    let left: Vec<_> = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!left.iter().any(|path| path.is_dir()));
    let log = left.iter().find(|path| path.extension().is_some_and(|end| end == "log")).unwrap();
    assert_has(std::fs::read_to_string(log).unwrap(), &[r#"tools="search""#]);
}
