"""Claude Code, with its own defaults, finishes tasks that a local backend would otherwise end."""

import json

from agents import COMMAND, RESULT, claude, run
from rig import mcp_server, scripted, servers

ANSWER, WINDOW, MULTIPLY = "It is all done.", 32768, "mcp__sums__multiply"


def vllm(answer):
    """A server that is recognised, and has chat completions alone."""

    def route(exchange):
        if exchange.path == "/v1/models":
            model = {"id": "local", "owned_by": "vllm", "max_model_len": WINDOW}
            return exchange.reply({"object": "list", "data": [model]})
        if scripted.wire_of(exchange.path) != "chat":
            return exchange.reply({}, 404)
        answer(exchange, json.loads(exchange.body))

    return scripted.serve(route)


def test_a_reply_limit_that_does_not_fit_is_lowered(tmp_path):
    refused, taken = [], []

    def with_default_limits(home, url):
        command, env = claude(home, url)
        return command, {name: value for name, value in env.items() if not name.startswith("CLAUDE_CODE_MAX_")}

    def answer(exchange, request):
        prompt, limit = len(exchange.body) // 4, request.get("max_tokens", 0)
        if prompt + limit > WINDOW:
            refused.append(limit)
            message = (
                f"'max_tokens' or 'max_completion_tokens' is too large: {limit}. This model's maximum context length "
                f"is {WINDOW} tokens and your request has {prompt} input tokens ({limit} > {WINDOW} - {prompt})."
            )
            return exchange.reply({"error": {"message": message, "type": "BadRequestError", "code": 400}}, 400)
        taken.append(limit)
        if RESULT in exchange.body.decode():
            return exchange.say(ANSWER)
        exchange.stream_chat_call("call_1", "Bash", {"command": COMMAND})

    with vllm(answer) as backend, servers.proxy(backend.url, "--model", "local") as proxy:
        assert ANSWER in run(with_default_limits, proxy.url, tmp_path), proxy.log()
        log = proxy.wait_for('outcome="text"')
    assert (tmp_path / "scratch/made.txt").exists()
    assert refused and len(taken) == 2 and min(taken) > 4096
    assert "limit_lowered" in log and "overflow:" not in log


def test_a_deferred_mcp_tool_is_found_and_run(tmp_path):
    requests = []

    def with_mcp(home, url):
        command, env = claude(home, url)
        program, *arguments = mcp_server.command()
        server = {"command": program, "args": arguments}
        return [*command, MULTIPLY, "--mcp-config", json.dumps({"mcpServers": {"sums": server}})], env

    def answer(exchange, request):
        requests.append(request)
        if len(requests) == 1:
            exchange.stream_chat_call("call_1", "ToolSearch", {"query": f"select:{MULTIPLY}"})
        elif len(requests) == 2:
            exchange.stream_chat_call("call_2", MULTIPLY, {"a": 6, "b": 7})
        else:
            exchange.say(ANSWER)

    with vllm(answer) as backend, servers.proxy(backend.url, "--model", "local") as proxy:
        assert ANSWER in run(with_mcp, proxy.url, tmp_path), proxy.log()
        log = proxy.wait_for('outcome="text"')
    before, after, _ = ({tool["function"]["name"] for tool in request["tools"]} for request in requests)
    assert after - before == {MULTIPLY} and "DeferredToolPlaceholder" not in after
    found, product = (message["content"] for message in requests[-1]["messages"] if message["role"] == "tool")
    assert MULTIPLY in found and RESULT in product
    assert "deferred_tools" in log and "invalid_call" not in log
