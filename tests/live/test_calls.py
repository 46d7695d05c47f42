"""Directly there is no call. Through the proxy there is, and its result reaches the model."""

import json
import os
import subprocess
import sys

import ollama as ollama_sdk
import openai
import pytest
from clients import ALL, CALL, CALLED, SAY, WEATHER, Chat, Messages, Ollama, Responses, drilled
from rig import install, servers

on = pytest.mark.parametrize


def check_second_turn(client, *tools, **more):
    """A longer result makes a longer prompt, by the backend's own count."""
    history, counts = client.history, []
    client.stream, calls = False, getattr(client, "calls", None)
    for result in ["Mild.", "Mild." + " It is calm." * 10]:
        client.history, client.calls = list(history), calls
        client.give(result)
        client.ask(tools, limit=2, **more)
        counts.append(client.input_tokens)
    assert counts[1] - counts[0] >= 40


@on("backend", ["ollama"], indirect=True)
@on("stream", [True, False])
@on("wire", [Chat, Ollama])
def test_text_becomes_a_call(backend, proxy, wire, stream):
    direct = wire(backend.url, drilled(CALL), stream)
    assert (direct.ask(), direct.text) == ([], CALL)
    proxied = wire(proxy.url, drilled(CALL), stream)
    assert (proxied.ask(), proxied.text) == (CALLED, "")


@on("backend", ["ollama"], indirect=True)
@on("example", ["requests_agent", "openai_stream", "langgraph_agent"])
def test_an_example_calls_only_through_the_proxy(backend, proxy, example):
    def output(server):
        return install.run(sys.executable, f"examples/{example}.py", "drilled", SAY, env={"BASE_URL": server.url})

    direct, proxied = output(backend), output(proxy)
    assert "<tool_use>" in direct and "call:" not in direct
    assert "call: get_weather(" in proxied and "Lima" in proxied


@on("backend", ["ollama", "llama_server_without_jinja"], indirect=True)
def test_refused_tools_work(backend, proxy):
    with pytest.raises(openai.APIStatusError, match="does not support tools|requires --jinja"):
        Chat(backend.url, drilled(CALL), False).ask([WEATHER])
    client = Chat(proxy.url, drilled(CALL), True)
    assert client.ask([WEATHER]) == CALLED
    check_second_turn(client, WEATHER)


@on("backend", ["llama_server", "llama_cpp_python"], indirect=True)
def test_ignored_tools_work(backend, proxy):
    def prompt_tokens(server, tools):
        client = Chat(server.url, drilled(CALL), False)
        assert client.ask(tools, limit=1) == []
        return client.input_tokens

    assert prompt_tokens(backend, [WEATHER]) == prompt_tokens(backend, []) < prompt_tokens(proxy, [WEATHER])
    client = Chat(proxy.url, drilled(CALL), True)
    assert client.ask([WEATHER]) == CALLED
    check_second_turn(client, WEATHER)


@on("backend", ["ollama"], indirect=True)
@on("wire", ALL)
def test_a_swallowed_call_is_recovered(backend, proxy, wire):
    history = drilled(CALL.replace('"}}', '",}}'))
    direct = Ollama(backend.url, history, False, "with-tools")
    assert (direct.ask([WEATHER]), direct.text) == ([], "")
    assert wire(proxy.url, history, True, "with-tools").ask([WEATHER]) == CALLED


@on("backend", ["ollama"], indirect=True)
@on("wire", ALL)
def test_a_native_call_after_text_passes(proxy, wire):
    client = wire(proxy.url, drilled(f"One moment.\n{CALL}"), True, "with-tools")
    assert (client.ask([WEATHER]), client.text.strip()) == (CALLED, "One moment.")


@on(
    ("backend", "api", "wire"),
    [("ollama", "ollama-raw", Chat), ("llama_server", "completions", Ollama)],
    indirect=["backend"],
)
def test_a_raw_backend_serves_tools(backend, api, wire):
    with servers.proxy(backend.url, upstream_api=api) as proxy:
        client = wire(proxy.url, drilled(CALL), True)
        assert client.ask([WEATHER]) == CALLED
        check_second_turn(client, WEATHER)


@on("backend", ["ollama", "llama_server"], indirect=True)
def test_the_anthropic_stream_helper(proxy):
    client = Messages(proxy.url, drilled(CALL), True)
    assert client.ask([WEATHER]) == CALLED and client.reply.stop_reason == "tool_use"
    first = client.input_tokens
    client.give("Mild." + " It is calm." * 10)
    client.ask([WEATHER], limit=2)
    assert client.input_tokens - first > 70


@on("backend", ["ollama", "llama_server"], indirect=True)
@on("is_custom", [False, True])
def test_the_responses_stream_helper(proxy, is_custom):
    text, called = (CALL.replace("city", "input"), [("get_weather", "Lima")]) if is_custom else (CALL, CALLED)
    tools = {"builtin": [{"type": "custom", "name": "get_weather"}]} if is_custom else {"tools": [WEATHER]}
    client = Responses(proxy.url, drilled(text), True)
    assert client.ask(**tools) == called
    first = client.input_tokens
    client.give("Mild." + " It is calm." * 10)
    client.ask(**tools, limit=2)
    assert client.input_tokens - first > 70


@on("backend", ["ollama", "llama_server", "llama_cpp_python"], indirect=True)
def test_a_required_call_is_forced_under_a_schema(proxy):
    schema = {"type": "object", "properties": {"city": {"$ref": "#/$defs/City"}}, "required": ["city"]}
    tool = {"name": "get_weather", "parameters": {**schema, "$defs": {"City": {"enum": ["Lima"]}}}}
    tool["parameters"]["additionalProperties"] = False
    client = Chat(proxy.url, drilled("Hello!"), True)
    assert (client.ask([tool], limit=120, tool_choice="required"), client.text) == (CALLED, "")
    assert 'replays="forced"' in proxy.wait_for(" turn ")


@on("backend", ["ollama"], indirect=True)
def test_a_truncated_prompt_is_warned_of(proxy):
    messages = [{"role": "user", "content": "It is calm. " * 200}]
    ollama_sdk.Client(proxy.url).chat("smollm2", messages, options={"num_ctx": 256, "num_predict": 1})
    proxy.wait_for("filled the context")


@on(("backend", "verdict"), [("ollama", "refused"), ("llama_server", "ignored")], indirect=["backend"])
def test_doctor(backend, verdict):
    command = [install.binary(), "doctor", "--json", "--model", "smollm2", "--upstream", backend.url]
    done = subprocess.run(command, capture_output=True, text=True, env={"PATH": os.defpath})
    findings = json.loads(done.stdout)
    assert findings["verdict"] == verdict and findings["proxied"]["status"] == 200
    # The small model need not call, and the exit status must say whether it did.
    assert (done.returncode == 0) == bool(findings["proxied"]["calls"])
