"""What would end an agent's run halfway, on the real server that does it."""

import json
import time

import anthropic
import openai
import pytest
from clients import CALLED, SAY, Chat, Messages
from rig import granite, scripted, servers
from test_loops import QUESTION, WEATHER
from test_refusals import conversation, only_turn, user

on = pytest.mark.parametrize

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def turns(proxy, last_words):
    return [line for line in map(json.loads, proxy.wait_for(last_words).splitlines()) if "outcome" in line]


def test_a_text_model_goes_on_after_an_image_in_a_result(granite_on_llama_server):
    call = {"id": "call_1", "type": "function", "function": {"name": "screenshot", "arguments": "{}"}}
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}}
    history = [
        user("Take a screenshot."),
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_1", "content": [image]},
        {"role": "assistant", "content": "I took it."},
        *QUESTION,
    ]
    with pytest.raises(openai.APIStatusError, match="image input is not supported"):
        Chat(granite_on_llama_server.url, history, False, granite.NAME).ask([WEATHER])
    with servers.proxy(granite_on_llama_server.url, log_format="json") as proxy:
        assert Chat(proxy.url, history, True, granite.NAME).ask([WEATHER]) == CALLED
        turn = only_turn(proxy)
    assert (turn["mode"], turn["replays"], turn["warnings"]) == ("native", "refused", "images_left_out:1")


def test_a_history_that_ends_with_the_assistant_gets_a_call(granite_on_llama_server):
    # It takes one such message for the start of its reply, and refuses two.
    history = [*QUESTION, *({"role": "assistant", "content": text} for text in ["One moment.", "I will look it up."])]
    with pytest.raises(openai.APIStatusError, match="assistant messages at the end"):
        Chat(granite_on_llama_server.url, history, False, granite.NAME).ask([WEATHER])
    with servers.proxy(granite_on_llama_server.url, log_format="json") as proxy:
        assert Chat(proxy.url, history, True, granite.NAME).ask([WEATHER]) == CALLED
        turn = only_turn(proxy)
    assert turn["mode"] == "native" and "plain_messages" in turn["changes"], turn


def test_tools_beside_a_format_give_a_call_and_then_the_format(granite_on_llama_server):
    properties = {"degrees": {"type": "integer"}}
    schema = {"type": "object", "properties": properties, "required": ["degrees"], "additionalProperties": False}
    wanted = {"type": "json_schema", "json_schema": {"name": "weather", "schema": schema}}
    with servers.proxy(granite_on_llama_server.url, log_format="json") as proxy:
        client = Chat(proxy.url, QUESTION, False, granite.NAME)
        assert client.ask([WEATHER], response_format=wanted) == CALLED, client.text
        client.give('{"temperature": 37}')
        assert client.ask([WEATHER], limit=24, response_format=wanted) == []
        # The model is never shown the schema, so only the form is certain.
        assert type(json.loads(client.text)["degrees"]) is int
        called, answered = turns(proxy, '"outcome":"text"')
    assert "format_deferred" in called["changes"] and answered["replays"] == "format"


@on("wire", [Chat, Messages])
def test_a_stream_from_llama_cpp_python_has_token_counts(llama_cpp_python, wire):
    history = conversation(100)
    streamed, whole = (Chat(llama_cpp_python.url, history, stream) for stream in [True, False])
    streamed.ask(limit=4)
    whole.ask(limit=4)
    assert not streamed.input_tokens
    with servers.proxy(llama_cpp_python.url, log_format="json") as proxy:
        client = wire(proxy.url, history, True)
        client.ask(limit=4)
        turn = only_turn(proxy)
    assert whole.input_tokens / 2 < client.input_tokens < whole.input_tokens * 2
    assert turn["estimated_tokens"] and turn["output_tokens"] > 0


@on("wire", [Chat, Messages])
def test_a_streamed_overflow_on_llama_cpp_python_is_reported_as_one(llama_cpp_python, wire):
    with servers.proxy(llama_cpp_python.url, log_format="json") as proxy:
        # With no history to compact, only a larger window helps.
        with pytest.raises((openai.APIError, anthropic.APIError), match="2048.*--n_ctx") as caught:
            wire(proxy.url, conversation(2400)[:1], True).ask([WEATHER], limit=1)
        assert "disconnected" in only_turn(proxy)["replays"]
    error = caught.value
    assert error.code == "context_length_exceeded" if wire is Chat else "prompt is too long" in str(error)


def test_anthropic_s_sdk_accepts_the_heartbeat():
    def answer(exchange):
        if scripted.wire_of(exchange.path) != "messages":
            return exchange.reply({}, 404)
        time.sleep(1)
        exchange.say(scripted.tagged("get_weather", city="Lima"))

    tools = [{"name": "get_weather", "input_schema": WEATHER["parameters"]}]
    with scripted.serve(answer) as backend, servers.proxy(backend.url, limits_header_wait="100ms") as proxy:
        api = anthropic.Anthropic(base_url=proxy.url, api_key="unused", max_retries=0).messages
        with api.stream(model="m", messages=[user(SAY)], tools=tools, max_tokens=60) as stream:
            reasons = [event.delta.stop_reason for event in stream if event.type == "message_delta"]
            reply = stream.get_final_message()
    assert reasons[0] is None and reasons[-1] == reply.stop_reason == "tool_use"
    assert [(block.name, block.input) for block in reply.content] == CALLED
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (9, 9)
