"""Directly, an agent's tool does not run. Through the proxy it does, and its result reaches the backend."""

import contextlib
import json

import pytest
from agents import AGENTS, COMMAND, RESULT, run
from rig import scripted, servers


@pytest.mark.parametrize("route", ["direct", "auto", "prompt"])
@pytest.mark.parametrize("name", AGENTS)
def test_the_tool_runs_only_through_the_proxy(name, route, tmp_path):
    set_up, wire, tool, key = AGENTS[name]
    requests, scratch = [], tmp_path / "scratch"

    def script(request):
        requests.append(text := json.dumps(request))
        is_offered = f'"{tool}"' in text or f'\\"{tool}\\"' in text
        return "Done." if RESULT in text or not is_offered else "Making it.\n" + scripted.tagged(tool, **{key: COMMAND})

    with contextlib.ExitStack() as stack:
        server = stack.enter_context(scripted.serve(scripted.model(script)))
        if route != "direct":
            server = stack.enter_context(servers.proxy(server.url, tools_mode=route))
        run(set_up, server.url, tmp_path)
        assert requests
        if route != "direct":
            assert f'wire="{wire}"' in server.wait_for('calls="hermes:1"')
    assert (scratch / "made.txt").exists() == any(RESULT in request for request in requests) == (route != "direct")
