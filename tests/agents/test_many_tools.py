"""With 170 MCP tools that overflow a 32k window, an agent runs one of them and one of its own."""

import json

import pytest
from agents import AGENTS, COMMAND, RESULT, run, write
from rig import mcp_server, scripted, servers

WINDOW, ANSWER, PRODUCT = 32768, "It is all done.", "result-56"
PROGRAM, *ARGUMENTS = mcp_server.command(170)
SERVERS = {"mcpServers": {"sums": {"command": PROGRAM, "args": ARGUMENTS}}}


def add_settings(file, more):
    write(file, json.dumps(json.loads(file.read_text()) | more))


def claude(home, url):
    command, env = AGENTS["claude"][0](home, url)
    command += ["mcp__sums", "--mcp-config", json.dumps(SERVERS)]
    return command, env | {"ENABLE_TOOL_SEARCH": "false", "CLAUDE_CODE_MAX_CONTEXT_TOKENS": "200000"}


def opencode(home, url):
    launch = AGENTS["opencode-chat"][0](home, url)
    server = {"type": "local", "command": [PROGRAM, *ARGUMENTS]}
    add_settings(home / ".config/opencode/opencode.json", {"mcp": {"sums": server}})
    return launch


def qwen(home, url):
    launch = AGENTS["qwen"][0](home, url)
    # By default it declares no MCP tool, and has a search of its own.
    add_settings(home / ".qwen/settings.json", SERVERS | {"tools": {"toolSearch": {"enabled": False}}})
    return launch


class Backend:
    """Counts four bytes to a token. Its model multiplies, runs the command and answers."""

    def __init__(self, prefix, shell, key):
        self.multiply, self.shell, self.key = f"{prefix}multiply", shell, key
        self.refused, self.taken = [], []

    def answer(self, exchange):
        if scripted.wire_of(exchange.path) != "chat":
            return exchange.reply({}, 404)
        request, tokens = json.loads(exchange.body), len(exchange.body) // 4
        tools = {tool["function"]["name"]: tool["function"] for tool in request.get("tools", [])}
        if tokens > WINDOW:
            self.refused.append(tools)
            message = f"request ({tokens} tokens) exceeds the available context size ({WINDOW} tokens)"
            error = {"message": message, "type": "exceed_context_size_error", "n_prompt_tokens": tokens}
            return exchange.reply({"error": {**error, "code": 400, "n_ctx": WINDOW}}, 400)
        if not tools:
            return exchange.say("A title")
        self.taken.append(tools)
        history, call_id = json.dumps(request["messages"]), f"call_{len(self.taken)}"
        if RESULT in history:
            exchange.say(ANSWER)
        elif PRODUCT in history:
            exchange.stream_chat_call(call_id, self.shell, {self.key: COMMAND})
        elif tools.get(self.multiply, {}).get("parameters", {}).get("properties"):
            exchange.stream_chat_call(call_id, self.multiply, {"a": 7, "b": 8})
        elif self.multiply in tools:
            exchange.stream_chat_call(call_id, self.multiply, {"a": 0, "b": 0})
        else:
            exchange.stream_chat_call(call_id, "find_tools", {"query": "multiply"})


@pytest.mark.parametrize(
    ("name", "set_up", "prefix"),
    [("claude", claude, "mcp__sums__"), ("opencode-chat", opencode, "sums_"), ("qwen", qwen, "mcp__sums__")],
)
def test_an_mcp_tool_and_an_own_tool_run(name, set_up, prefix, tmp_path):
    backend = Backend(prefix, *AGENTS[name][2:])
    with scripted.serve(backend.answer) as server, servers.proxy(server.url, "--model", "loaded") as proxy:
        assert ANSWER in run(set_up, proxy.url, tmp_path), proxy.log()
    assert (tmp_path / "scratch/made.txt").exists()

    declared = backend.refused[0]
    own = {name: tool for name, tool in declared.items() if not name.startswith(prefix)}
    assert len(declared) - len(own) == 170
    for shown in backend.taken:
        assert [name for name, tool in own.items() if shown.get(name) != tool] == []
    assert backend.taken[0].get(backend.multiply) != declared[backend.multiply]
    # The round that made the tool whole has the same list as the agent's next requests, or a longer one.
    assert backend.taken[-2] == backend.taken[-1]
