"""Gemini CLI, whose wire no backend has."""

import json

import pytest
from agents import COMMAND, PROMPT, RESULT, attempt, gemini, gemini_settings, run, write
from rig import scripted, servers
from test_launch import KEY, backend, launch

TOOL = "run_shell_command"


@pytest.mark.parametrize("auth", [None, "oauth-personal"])
def test_it_runs_a_tool_through_launch(auth, tmp_path):
    file, settings, seen = tmp_path / "home/.gemini/settings.json", gemini_settings(auth), []
    settings = settings.replace('"selectedType": null', "")
    write(file, settings)
    env = {"GEMINI_API_KEY": KEY, "GOOGLE_API_KEY": KEY, "TMPDIR": str(tmp_path)}
    with scripted.serve(backend(TOOL, "command", seen)) as server:
        words = ["--upstream", server.url, "gemini", "--", "--yolo", "--prompt", PROMPT]
        done = attempt(launch(*words, env=env), None, tmp_path)
    assert (done.returncode, done.stdout) == (0, "Done.\n"), done.stderr[-2000:]
    assert (tmp_path / "scratch/made.txt").exists() and any(RESULT in request for request in seen)
    assert not any(KEY in request for request in seen)
    assert file.read_text() == settings and "Skipping" not in done.stderr


def test_launch_has_it_compact_within_the_window_and_leaves_the_user_s_settings(tmp_path):
    file, requests = tmp_path / "home/.gemini/settings.json", []
    write(file, settings := "// Mine.\n" + gemini_settings("oauth-personal"))

    def answer(exchange):
        """Each reply claims a prompt of 60,000 tokens, far below Gemini CLI's own threshold of 524,288."""
        if exchange.path == "/v1/models":
            return exchange.reply({"data": [{"id": "local", "owned_by": "vllm", "max_model_len": 70000}]})
        if exchange.path != scripted.PATHS["chat"]:
            return exchange.reply({}, 404)
        requests.append(text := exchange.body.decode())
        if not json.loads(text).get("stream"):
            return exchange.say("<state_snapshot>So far.</state_snapshot>")
        is_second_run = "Go on." in text and RESULT not in text
        said = scripted.tagged(TOOL, command=COMMAND) if is_second_run else " ".join(map(str, range(3000)))
        *frames, done = scripted.frames("chat", said, 500)
        usage = {"choices": [], "usage": {"prompt_tokens": 60000, "completion_tokens": 9}}
        exchange.begin()
        for frame in [*frames, b"data: %s\n\n" % json.dumps(usage).encode(), done, b""]:
            exchange.send(frame)

    with scripted.serve(answer) as server:
        # It compacts only what came before the latest prompt, so the session must outlast the first run.
        for more in [["--prompt", PROMPT], ["--resume", "latest", "--prompt", "Go on."]]:
            words = ["--upstream", server.url, "gemini", "--", "--yolo", *more]
            run(launch(*words, env={"TMPDIR": str(tmp_path)}), None, tmp_path)
    assert any("<state_snapshot>" in request for request in requests)
    assert file.read_text() == settings


def test_it_runs_a_tool_in_prompt_mode(tmp_path):
    def script(request):
        return "Done." if RESULT in json.dumps(request) else "Making it.\n" + scripted.tagged(TOOL, command=COMMAND)

    with scripted.serve(scripted.model(script)) as server, servers.proxy(server.url, tools_mode="prompt") as proxy:
        assert "Done." in run(gemini, proxy.url, tmp_path)
        assert 'wire="gemini"' in proxy.wait_for('calls="hermes:1"')
    assert (tmp_path / "scratch/made.txt").exists()


def test_it_shows_an_error_in_the_middle_of_a_stream_and_runs_no_call(tmp_path):
    def answer(exchange):
        if exchange.path != scripted.PATHS["chat"]:
            return exchange.reply({}, 404)
        frames = scripted.frames("chat", "Making it.\n" + scripted.tagged(TOOL, command=COMMAND), 5)[:-2]
        exchange.begin()
        for frame in [*frames, b'data: {"error":{"code":400,"message":"the GPU fell over"}}\n\n', b""]:
            exchange.send(frame)

    with scripted.serve(answer) as server, servers.proxy(server.url) as proxy:
        done = attempt(gemini, proxy.url, tmp_path)
    assert done.returncode != 0 and "the GPU fell over" in done.stderr, done.stdout + done.stderr[-2000:]
    assert not (tmp_path / "scratch/made.txt").exists()
