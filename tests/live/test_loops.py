"""A model that was trained for tools chooses a call by itself, and answers from its result."""

import json
import urllib.error

import ollama
import pytest
from clients import CALLED, Chat, Messages, Ollama, Responses
from rig import granite, servers

on = pytest.mark.parametrize

QUESTION = [{"role": "user", "content": "What is the weather in Lima?"}]
WEATHER = {
    "name": "get_weather",
    "description": "Get the current weather in a city.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}


def run_loop(proxy, wire, stream, model):
    """Call, result and answer. Returns the log line of the turn that called."""
    client = wire(proxy.url, QUESTION, stream, model)
    assert client.ask([WEATHER]) == CALLED, client.text
    client.give('{"temperature": 37}')
    assert client.ask([WEATHER], limit=24) == [] and "37" in client.text, client.text
    lines = map(json.loads, proxy.wait_for('"outcome":"text"').splitlines())
    (turn,) = (line for line in lines if line.get("outcome") == "calls")
    return turn


def check_missing(backend, path):
    with pytest.raises(urllib.error.HTTPError, match="404"):
        servers.DIRECT.open(backend.url + path, b"{}", timeout=30)


@on("stream", [True, False])
@on(("wire", "path"), [(Messages, "/v1/messages"), (Responses, "/v1/responses")])
def test_a_vendor_s_sdk_on_llama_cpp_python(granite_on_llama_cpp_python, wire, path, stream):
    check_missing(granite_on_llama_cpp_python, path)
    with servers.proxy(granite_on_llama_cpp_python.url, "--model", granite.NAME, log_format="json") as proxy:
        turn = run_loop(proxy, wire, stream, "a-vendor-s-model")
    assert (turn["backend_wire"], turn["mode"], turn["calls"]) == ("chat", "prompt", "hermes:1")


@on("stream", [True, False])
def test_ollama_s_sdk_on_llama_server(granite_on_llama_server, stream):
    check_missing(granite_on_llama_server, "/api/chat")
    with servers.proxy(granite_on_llama_server.url, log_format="json") as proxy:
        turn = run_loop(proxy, Ollama, stream, granite.NAME)
    assert (turn["backend_wire"], turn["mode"], turn["calls"]) == ("chat", "native", "native:1")


def test_ollama_s_sdk_finds_the_model_on_llama_server(granite_on_llama_server):
    check_missing(granite_on_llama_server, "/api/show")
    with servers.proxy(granite_on_llama_server.url) as proxy:
        client = ollama.Client(proxy.url)
        assert [entry.model for entry in client.list().models] == [granite.NAME]
        shown = client.show(granite.NAME)
        assert "tools" in shown.capabilities
        assert shown.modelinfo[shown.modelinfo["general.architecture"] + ".context_length"] == 4096
        with pytest.raises(ollama.ResponseError, match="not found.*404"):
            client.show("another")


def test_ollama_s_own_route_serves_another_wire(granite_on_ollama):
    with servers.proxy(
        granite_on_ollama.url, "--model", "granite-tools", upstream_api="ollama", log_format="json"
    ) as proxy:
        turn = run_loop(proxy, Messages, True, "a-vendor-s-model")
    assert (turn["backend_wire"], turn["mode"], turn["calls"]) == ("ollama", "native", "native:1")


def test_a_model_that_ollama_gives_no_tools_gets_them(granite_on_ollama):
    assert "tools" not in ollama.Client(granite_on_ollama.url).show("granite-plain").capabilities
    with servers.proxy(granite_on_ollama.url, log_format="json") as proxy:
        assert "tools" in ollama.Client(proxy.url).show("granite-plain").capabilities
        turn = run_loop(proxy, Chat, True, "granite-plain")
    assert (turn["mode"], turn["calls"]) == ("prompt", "hermes:1")
