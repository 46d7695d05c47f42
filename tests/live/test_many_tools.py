"""An MCP server's 191 tools, on a model whose context window holds a twentieth of them."""

import json
import subprocess

import pytest
from clients import Chat, drilled
from rig import mcp_server, servers

CALL = '<tool_call>{"name": "multiply", "arguments": {"a": 6, "b": 7}}</tool_call>'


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
        {"name": tool["name"], "description": tool["description"], "parameters": tool["inputSchema"]}
        for tool in mcp("tools/list")["tools"]
    ]
    assert len(tools) == 191
    with servers.proxy(llama_cpp_python.url) as proxy:
        try:
            calls = Chat(proxy.url, drilled(CALL), True).ask(tools)
        finally:
            print(proxy.log(), llama_cpp_python.log()[-2500:])
        assert calls == [("multiply", {"a": 6, "b": 7})]
        assert "tools_listed" in proxy.wait_for('calls="hermes:1"')
    ((name, arguments),) = calls
    assert mcp("tools/call", name=name, arguments=arguments)["content"][0]["text"] == "result-42"
