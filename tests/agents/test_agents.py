"""Directly, an agent's tool does not run. Through the proxy it does, and its result reaches the backend."""

import contextlib
import json
import subprocess

import pytest
from agents import AGENTS, path
from rig import scripted, servers

# The result is not in the command, so finding it shows that the command ran.
COMMAND, RESULT = "touch made.txt && echo result-$((6 * 7))", "result-42"


@pytest.mark.parametrize("route", ["direct", "auto", "prompt"])
@pytest.mark.parametrize("name", AGENTS)
def test_the_tool_runs_only_through_the_proxy(name, route, tmp_path):
    set_up, wire, tool, key = AGENTS[name]
    requests, home, scratch = [], tmp_path / "home", tmp_path / "scratch"
    scratch.mkdir()

    def script(request):
        requests.append(text := json.dumps(request))
        is_offered = f'"{tool}"' in text or f'\\"{tool}\\"' in text
        return "Done." if RESULT in text or not is_offered else "Making it.\n" + scripted.tagged(tool, **{key: COMMAND})

    with contextlib.ExitStack() as stack:
        server = stack.enter_context(scripted.serve(scripted.model(script)))
        if route != "direct":
            server = stack.enter_context(servers.proxy(server.url, tools_mode=route))
        command, env = set_up(home, server.url)
        env |= {"HOME": str(home), "PATH": path(), "PWD": str(scratch), "DO_NOT_TRACK": "1"}
        done = subprocess.run(
            command, cwd=scratch, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0 and requests, done.stdout[-2000:] + done.stderr[-2000:]
        if route != "direct":
            assert f'wire="{wire}"' in server.wait_for('calls="hermes:1"')
    assert (scratch / "made.txt").exists() == any(RESULT in request for request in requests) == (route != "direct")
