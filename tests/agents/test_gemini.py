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
