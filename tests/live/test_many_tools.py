"""An MCP server's 191 tools, on a model whose context window holds a twentieth of them."""

import json
import subprocess

import pytest
from clients import Chat, drilled
from rig import mcp_server, servers
from test_refusals import only_turn, user

PREFIX = "mcp__sums__"
CALL = '<tool_call>{"name": "mcp__sums__multiply", "arguments": {"a": 6, "b": 7}}</tool_call>'


@pytest.fixture
def mcp():
    """Sends a request to the server, and returns its result."""
    with subprocess.Popen(mcp_server.command(191), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

        def ask(method, **params):
            send(id=method, method=method, params=params)
            return json.loads(server.stdout.readline())["result"]

        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "test", "version": "1"})
        send(method="notifications/initialized")
        yield ask


def test_a_streamed_call_comes_although_the_tools_do_not_fit(llama_cpp_python, mcp):
    tools = [
        {"name": PREFIX + tool["name"], "description": tool["description"], "parameters": tool["inputSchema"]}
        for tool in mcp("tools/list")["tools"]
    ]
    assert len(tools) == 191
    # No user message is about multiplying, so that tool is not whole until the model calls it.
    history = [user("Hello."), {"role": "assistant", "content": "Hello."}, *drilled(CALL)]
    with servers.proxy(llama_cpp_python.url, log_format="json") as proxy:
        client = Chat(proxy.url, history, True)
        calls = client.ask(tools)
        turn = only_turn(proxy)
    assert calls == [(f"{PREFIX}multiply", {"a": 6, "b": 7})], client.text
    changes = dict(change.split(":") for change in turn["changes"].split(","))
    assert turn["replays"].endswith("tools,stub") and int(changes["tools_listed"]) > 180, turn
    ((name, arguments),) = calls
    assert mcp("tools/call", name=name.removeprefix(PREFIX), arguments=arguments)["content"][0]["text"] == "result-42"
    # An agent compacts by this count, so it must be of what the model read.
    assert 0 < client.input_tokens < 2048
