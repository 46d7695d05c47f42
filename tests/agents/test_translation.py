"""Claude Code and Codex run their tools on a backend that serves only chat completions."""

import json
import sys
from functools import partial

import pytest
from agents import AGENTS, COMMAND, RESULT, codex, run
from rig import mcp_server, scripted, servers

MODEL, ANSWER = "the-loaded-model", "It is all done."
PATCH = '*** Begin Patch\n*** Add File: made.txt\n+say "hello"\n*** End Patch\n'
MULTIPLY = ("mcp__sums__multiply", {"a": 6, "b": 7})
MCP_SERVER = f"""
    [mcp_servers.sums]
    command = {json.dumps(sys.executable)}
    args = [{json.dumps(mcp_server.__file__)}]
    required = true
"""


@pytest.fixture(params=["native", "text", "prompt"])
def play(request, tmp_path):
    """Runs an agent while the model makes `calls`, one to a turn. Returns the last result as the model got it.

    The backend parses the calls itself, or leaves them as text, or is not even sent the tools.
    """
    manner = request.param

    def play(set_up, *calls):
        requests = []

        def answer(exchange):
            if scripted.wire_of(exchange.path) != "chat":
                return exchange.reply({}, 404)
            requests.append(json.loads(exchange.body))
            if len(requests) > len(calls):
                return exchange.say(ANSWER)
            name, arguments = calls[len(requests) - 1]
            if manner == "native":
                return exchange.stream_chat_call(f"call_{len(requests)}", name, arguments)
            exchange.say(scripted.tagged(name, **arguments))

        flags = ["--model", MODEL, "--mode", "prompt" if manner == "prompt" else "auto"]
        with scripted.serve(answer) as backend, servers.proxy(backend.url, *flags) as proxy:
            assert ANSWER in run(set_up, proxy.url, tmp_path), proxy.log()
            assert len(requests) == len(calls) + 1, proxy.log()
            assert 'backend_wire="chat"' in proxy.wait_for('outcome="text"')

        assert {sent["model"] for sent in requests} == {MODEL}
        for sent, (name, _) in zip(requests, calls, strict=False):
            if manner == "prompt":
                assert "tools" not in sent and f'"{name}"' in sent["messages"][0]["content"]
            else:
                assert name in [tool["function"]["name"] for tool in sent["tools"]]
        return last_result(requests[-1]["messages"], calls[-1], manner)

    return play


def last_result(messages, call, manner):
    at = max(at for at, message in enumerate(messages) if message["role"] == "assistant")
    turn, result = messages[at : at + 2]
    if manner == "prompt":
        assert call[0] in turn["content"] and result["role"] == "user"
    else:
        (past,) = turn["tool_calls"]
        assert (past["function"]["name"], json.loads(past["function"]["arguments"])) == call
        assert (result["role"], result["tool_call_id"]) == ("tool", past["id"])
    return result["content"]


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_command_runs(play, name, tmp_path):
    set_up, _, tool, key = AGENTS[name]
    assert RESULT in play(set_up, (tool, {key: COMMAND}))
    assert (tmp_path / "scratch/made.txt").exists()


def test_codex_calls_an_mcp_tool(play):
    assert RESULT in play(partial(codex, more=MCP_SERVER), MULTIPLY)


def test_codex_finds_an_mcp_tool_by_search(play):
    """For a model that it knows, Codex offers MCP tools only once the model has searched for them."""
    search = ("tool_search", {"query": "multiply"})
    assert RESULT in play(partial(codex, model="gpt-5.5", more=MCP_SERVER), search, MULTIPLY)


def test_codex_applies_a_patch(play, tmp_path):
    """Codex offers this custom tool only for a model that it knows."""
    assert "A made.txt" in play(partial(codex, model="gpt-5.5"), ("apply_patch", {"input": PATCH}))
    assert (tmp_path / "scratch/made.txt").read_text() == 'say "hello"\n'
