"""`launch` finds the backend and the model, and each agent runs a tool with its own settings left as they were."""

import json

import pytest
from agents import AGENTS, COMMAND, FOLDER, PROMPT, RESULT, attempt, write
from rig import install, scripted

KEY, NOWHERE = "sk-real-0123456789", "http://127.0.0.1:9"
# Each agent's arguments, and a user's settings that point somewhere else.
USERS = {
    "claude": (
        ["--print", PROMPT],
        ".claude/settings.json",
        json.dumps(
            {"env": {"ANTHROPIC_BASE_URL": NOWHERE}, "apiKeyHelper": f"echo {KEY}", "permissions": {"allow": ["Bash"]}}
        ),
    ),
    "codex": (
        ["exec", "--skip-git-repo-check", PROMPT],
        ".codex/config.toml",
        'model = "gpt-5.5"\nsandbox_mode = "danger-full-access"\nanalytics.enabled = false\n',
    ),
    "opencode": (
        ["run", "--pure", PROMPT],
        ".config/opencode/opencode.json",
        json.dumps({"$schema": "https://opencode.ai/config.json", "agent": {"build": {"model": "openai/gpt-5.5"}}}),
    ),
    "qwen": (
        [PROMPT],
        ".qwen/settings.json",
        json.dumps({"$version": 4, "tools": {"approvalMode": "yolo"}, "model": {"name": "qwen-max"}}),
    ),
    "hermes": (
        ["-z", PROMPT],
        ".hermes/config.yaml",
        json.dumps({"model": {"provider": "openrouter", "default": "other"}, "security": {"tirith_enabled": False}}),
    ),
}


def backend(tool, key, seen):
    """A server with chat completions alone, and one model."""

    def answer(exchange):
        if exchange.path == "/v1/models":
            model = {"id": "org/local:8b", "owned_by": "vllm", "max_model_len": 70000}
            return exchange.reply({"object": "list", "data": [model]})
        if exchange.path != scripted.PATHS["chat"]:
            return exchange.reply({}, 404)
        seen.append(text := f"{exchange.headers}{exchange.body.decode()}")
        assert json.loads(exchange.body)["model"] == "org/local:8b"
        exchange.say("Done." if RESULT in text or f'"{tool}"' not in text else scripted.tagged(tool, **{key: COMMAND}))

    return answer


def launch(*words, env=None):
    return lambda home, _: ([install.binary(), "launch", *words], dict(env or {}))


@pytest.mark.parametrize(("name", "port"), [*zip(USERS, [11434, 8080, 1234, 8000, 11434], strict=True)])
def test_each_agent_runs_a_tool(name, port, tmp_path):
    (arguments, file, settings), seen = USERS[name], []
    _, _, tool, key = AGENTS.get(name) or AGENTS[f"{name}-chat"]
    write(tmp_path / "home" / file, settings)
    program = FOLDER / "hermes/bin/hermes" if name == "hermes" else name
    env = {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY, "TMPDIR": str(tmp_path)}
    with scripted.serve(backend(tool, key, seen), port):
        done = attempt(launch(program, "--", *arguments, env=env), None, tmp_path)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    assert done.stderr.startswith(
        f"Backend: vllm at http://127.0.0.1:{port}\nModel:   org/local:8b (window of up to 70000"
    )
    assert (tmp_path / "scratch/made.txt").exists() and any(RESULT in request for request in seen)
    assert not any(KEY in request for request in seen)
    # The reply is limited to an eighth of the window. Codex has no such setting, and sends no limit.
    last = json.loads(next(request for request in seen if RESULT in request).partition("\n\n")[2])
    assert last.get("max_tokens") == (None if name == "codex" else 8750)
    assert (tmp_path / "home" / file).read_text() == settings


def test_a_web_server_on_a_usual_port_is_no_backend(tmp_path):
    with scripted.serve(lambda exchange: exchange.reply(b"<html>"), 8080):
        done = attempt(launch("--", "true"), None, tmp_path)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "--upstream" in done.stderr


def test_an_unknown_window_is_warned_of_with_what_the_agent_assumes(tmp_path):
    def answer(exchange):
        if exchange.path == "/v1/models":
            return exchange.reply({"object": "list", "data": [{"id": "local"}]})
        scripted.model(lambda _: "Done.")(exchange)

    with scripted.serve(answer, 8080):
        done = attempt(launch("claude", "--", "--print", PROMPT, "--output-format", "json"), None, tmp_path)
    assumed = json.loads(done.stdout)["modelUsage"]["local"]["contextWindow"]
    assert f"so claude will assume {assumed:,} tokens; give it with --window." in done.stderr


@pytest.mark.parametrize("name", ["claude", "opencode", "qwen"])
def test_background_work_goes_to_the_small_model_on_its_own_backend(name, tmp_path):
    """opencode makes a title, Claude Code judges a hook, and Qwen Code extracts memories."""
    (arguments, file, settings), large, small = USERS[name], [], []
    if name == "claude":
        hook = {"type": "prompt", "prompt": "Is this polite?"}
        settings = json.dumps({"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}})
    write(tmp_path / "home" / file, settings)

    def laptop(exchange):
        if exchange.path == "/v1/models":
            return exchange.reply({"object": "list", "data": [{"id": "tiny:1b"}]})
        if exchange.path != scripted.PATHS["chat"]:
            return exchange.reply({}, 404)
        small.append(json.loads(exchange.body)["model"])
        exchange.say('{"ok": true}')

    with scripted.serve(backend("no such tool", "", large)) as first, scripted.serve(laptop) as second:
        write(config := tmp_path / "proxy.toml", f'[[models]]\nmatch = "tiny*"\nurl = "{second.url}"\n')
        words = ["--upstream", first.url, "--config", config, "--model", "org/local:8b", "--small-model", "tiny:1b"]
        done = attempt(launch(*words, name, "--", *arguments, env={"TMPDIR": str(tmp_path)}), None, tmp_path)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    assert f"Small:   tiny:1b at {second.url}\n" in done.stderr
    assert set(small) == {"tiny:1b"}
    assert "Done." in done.stdout and any(PROMPT in request for request in large)
