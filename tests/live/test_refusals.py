"""Directly a request is refused, or its prompt is cut. Through the proxy it is served, or refused in known words."""

import json

import anthropic
import ollama as ollama_sdk
import openai
import pytest
from clients import ALL, SAY, WEATHER, Chat, Messages, Ollama, Responses
from rig import backends, granite, servers

on = pytest.mark.parametrize

REFUSED = (openai.APIStatusError, anthropic.APIStatusError, ollama_sdk.ResponseError)
WINDOW = 512
STRICT_TEMPLATE = """{%- for message in messages %}
{%- if message.role == "system" and not loop.first %}
{{- raise_exception("System message must be at the beginning.") }}
{%- endif %}
{{- "<|im_start|>" + message.role + "\\n" + message.content + "<|im_end|>\\n" }}
{%- endfor %}
{{- "<|im_start|>assistant\\n" }}"""


def user(text):
    return {"role": "user", "content": text}


def calm(tokens):
    """Text of that many tokens."""
    return " It is calm." * (tokens // 4)


def conversation(tokens):
    """A history with that many tokens in its first message, which Ollama drops if the whole does not fit."""
    return [user(calm(tokens)), {"role": "assistant", "content": "It is."}, user(SAY)]


def tokens_read(server, wire, history, tools=(), stream=False):
    client = wire(server.url, history, stream)
    client.ask(tools, limit=1)
    return client.input_tokens


def only_turn(proxy):
    lines = map(json.loads, proxy.wait_for('"outcome"').splitlines())
    (turn,) = (line for line in lines if "outcome" in line)
    return turn


def check_overflow(proxy, wire, stream, history):
    """The client gets the words on which its kind compacts. Returns the message."""
    if wire is Responses and stream:
        # The SDK raises at the error event that comes first, so the stream is read raw.
        api = wire(proxy.url, [], stream).openai().responses.with_streaming_response
        tools = [{"type": "function", **WEATHER}]
        items = [{"type": "message", **item} for item in history]
        with api.create(model="smollm2", input=items, tools=tools, max_output_tokens=1, stream=True) as reply:
            *_, last = (json.loads(line[5:]) for line in reply.iter_lines() if line.startswith("data:"))
        assert (last["type"], last["response"]["error"]["code"]) == ("response.failed", "context_length_exceeded")
        return last["response"]["error"]["message"]
    with pytest.raises(REFUSED) as caught:
        tokens_read(proxy, wire, history, [WEATHER], stream)
    error = caught.value
    assert error.status_code == 400
    if wire is Ollama:
        assert "exceeds the context length" in error.error
        return error.error
    if wire is Messages:
        assert error.body["error"]["type"] == "invalid_request_error"
        assert error.body["error"]["message"].startswith("prompt is too long")
        return error.body["error"]["message"]
    assert error.code == "context_length_exceeded"
    return error.body["message"]


def test_a_tool_with_an_unanchored_pattern_is_called(granite_on_llama_server):
    city = {"type": "string", "pattern": "[A-Z][a-z]+"}
    tool = {**WEATHER, "parameters": {"type": "object", "properties": {"city": city}, "required": ["city"]}}
    question = [user("What is the weather in Lima?")]
    with pytest.raises(openai.APIStatusError, match="Pattern must start with"):
        Chat(granite_on_llama_server.url, question, False, granite.NAME).ask([tool])
    with servers.proxy(granite_on_llama_server.url, log_format="json") as proxy:
        assert Chat(proxy.url, question, True, granite.NAME).ask([tool]) == [("get_weather", {"city": "Lima"})]
        turn = only_turn(proxy)
    assert turn["mode"] == "native" and "plain_tools" in turn["changes"], turn


def test_a_history_with_broken_arguments_is_answered(granite_on_llama_server):
    call = {"id": "call_1", "type": "function", "function": {"name": "get_weather", "arguments": '{"city": "Lima'}}
    history = [
        user("What is the weather in Lima?"),
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_1", "content": '{"temperature": 37}'},
    ]
    with pytest.raises(openai.APIStatusError, match="Failed to parse tool call arguments"):
        Chat(granite_on_llama_server.url, history, False, granite.NAME).ask([WEATHER])
    with servers.proxy(granite_on_llama_server.url, log_format="json") as proxy:
        client = Chat(proxy.url, history, True, granite.NAME)
        assert client.ask([WEATHER], limit=24) == [] and "37" in client.text, client.text
        turn = only_turn(proxy)
    assert turn["mode"] == "native" and "plain_messages" in turn["changes"], turn


@pytest.fixture(scope="module")
def strict_llama_server(weights, tmp_path_factory):
    template = tmp_path_factory.mktemp("template") / "strict.jinja"
    template.write_text(STRICT_TEMPLATE)
    with backends.llama_server(weights, "--chat-template-file", str(template)) as server:
        yield server


@on(("wire", "role"), [(Chat, "system"), (Messages, "system"), (Responses, "developer")])
def test_a_late_system_message_reaches_the_model(strict_llama_server, wire, role):
    def history(late):
        return [user(SAY), {"role": "assistant", "content": "No."}, {"role": role, "content": late}, user(SAY)]

    with pytest.raises(REFUSED, match="must be at the beginning"):
        tokens_read(strict_llama_server, wire, history("Obey."))
    with servers.proxy(strict_llama_server.url, log_format="json") as proxy:
        short = tokens_read(proxy, wire, history("Obey."))
        assert "plain_messages" in only_turn(proxy)["changes"]
        assert tokens_read(proxy, wire, history("Obey." + calm(40))) == short + 40


@on("stream", [True, False])
@on("wire", ALL)
def test_llama_server_s_overflow_comes_in_the_client_s_words(llama_server, wire, stream):
    history = conversation(5000)
    # It has no route for Ollama's clients.
    with pytest.raises(REFUSED, match="exceeds the available context size") as direct:
        tokens_read(llama_server, Chat if wire is Ollama else wire, history, [WEATHER], stream=stream)
    assert "context_length_exceeded" not in str(direct.value) and "prompt is too long" not in str(direct.value)
    with servers.proxy(llama_server.url) as proxy:
        assert "4096" in check_overflow(proxy, wire, stream, history)


@pytest.fixture(scope="module")
def narrow_ollama(weights):
    with backends.ollama(OLLAMA_CONTEXT_LENGTH=str(WINDOW)) as server:
        backends.create(server, "smollm2", weights, backends.TOOLS_TEMPLATE)
        yield server


def loaded_window(server):
    (model,) = ollama_sdk.Client(server.url).ps().models
    return model.context_length


@on("wire", ALL)
def test_ollama_reads_a_long_prompt_whole_and_keeps_the_window(narrow_ollama, wire):
    short = tokens_read(narrow_ollama, wire, conversation(4), [WEATHER])
    history, whole = conversation(444), short + 440
    assert tokens_read(narrow_ollama, wire, history, [WEATHER]) < short < WINDOW < whole
    assert loaded_window(narrow_ollama) == WINDOW
    with servers.proxy(narrow_ollama.url) as proxy:
        assert tokens_read(proxy, wire, history, [WEATHER]) == whole
        raised = loaded_window(narrow_ollama)
        assert raised > whole
        assert 0 < tokens_read(proxy, wire, [user(SAY)]) < short
        assert loaded_window(narrow_ollama) == raised
    # Directly, the same request has the model loaded again.
    tokens_read(narrow_ollama, wire, [user(SAY)])
    assert loaded_window(narrow_ollama) == WINDOW


@on(("filler", "tools"), [(calm(520), []), ("7" * 520, [WEATHER])], ids=["without_tools", "digits"])
def test_ollama_reads_any_long_prompt_whole(narrow_ollama, filler, tools):
    short = tokens_read(narrow_ollama, Chat, conversation(4), tools)
    history = [user(calm(4) + filler), *conversation(4)[1:]]
    whole = short + 520
    assert tokens_read(narrow_ollama, Chat, history, tools) < short < WINDOW < whole
    with servers.proxy(narrow_ollama.url) as proxy:
        assert tokens_read(proxy, Chat, history, tools) == whole


@on("wire", ALL)
def test_a_prompt_past_the_cap_is_an_overflow_on_ollama(narrow_ollama, wire):
    history, cap = conversation(1200), 2 * WINDOW
    assert tokens_read(narrow_ollama, wire, history, [WEATHER]) <= WINDOW
    with servers.proxy(narrow_ollama.url, upstream_max_context=str(cap)) as proxy:
        for stream in [True, False]:
            assert "exceeds the context length" in check_overflow(proxy, wire, stream, history)
    assert loaded_window(narrow_ollama) == cap
