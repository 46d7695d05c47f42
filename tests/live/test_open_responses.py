"""Every Responses event, and every whole response, fits the Open Responses schema."""

import json
from importlib.resources import files

import pytest
import requests
from clients import CALL, WEATHER, drilled
from jsonschema import Draft202012Validator
from rig import scripted, servers

COMPONENTS = json.loads((files("openresponses") / "openapi/2026-04-24.json").read_text())["components"]
EVENTS = {
    schema["properties"]["type"]["enum"][0]: name
    for name, schema in COMPONENTS["schemas"].items()
    if name.endswith("StreamingEvent")
}


def faults(name, value):
    def is_of_type(error):
        return list(error.relative_path) == ["type"] or (error.validator, error.validator_value) == ("type", "null")

    def causes(error):
        """Of a union's branches, only that of the value's own type says anything."""
        others = {one.relative_schema_path[0] for one in error.context if is_of_type(one)}
        own = [one for one in error.context if one.relative_schema_path[0] not in others]
        return [cause for one in own for cause in causes(one)] or [f"{name} {error.json_path}: {error.message[:100]}"]

    validator = Draft202012Validator({"$ref": f"#/components/schemas/{name}", "components": COMPONENTS})
    return {cause for error in validator.iter_errors(value) for cause in causes(error)}


def stream(url, request, found):
    """Returns the events, and adds their faults to `found`."""
    lines = requests.post(url, json=request | {"stream": True}, timeout=120).text.splitlines()
    events = [json.loads(line[5:]) for line in lines if line.startswith("data: {")]
    found.update(*(faults(EVENTS[event["type"]], event) for event in events))
    return events


@pytest.mark.parametrize(
    ("backend", "model", "api"),
    [("llama_server", "smollm2", "chat-only"), ("llama_server", "smollm2", "auto"), ("ollama", "with-tools", "auto")],
    indirect=["backend"],
)
def test_text_and_a_call_fit_the_schema(backend, model, api):
    # No backend parses this tag, so the call is the proxy's.
    found, reply = set(), "Yes.\n" + CALL.replace("tool_call", "tool_use")
    with servers.proxy(backend.url, upstream_api=api, log_format="json") as proxy:
        url, history = f"{proxy.url}/v1/responses", [{"type": "message", **one} for one in drilled(reply)]
        request = {"model": model, "input": history, "tools": [{"type": "function", **WEATHER}], "temperature": 0}
        for limit, kinds in [(60, ["message", "function_call"]), (1, ["message"])]:
            request["max_output_tokens"] = limit
            events = stream(url, request, found)
            streamed = events[-1]["response"]
            stored = requests.get(f"{url}/{streamed['id']}", timeout=120).json()
            assert stored == streamed
            whole = requests.post(url, json=request, timeout=120).json()
            found |= faults("ResponseResource", whole)
            assert [[item["type"] for item in one["output"]] for one in (streamed, whole)] == [kinds, kinds]
        assert ('"backend_wire":"chat"' in proxy.wait_for('"outcome":"calls"')) == (api == "chat-only")
    assert not found, "\n".join(sorted(found))


def test_reasoning_and_a_failure_fit_the_schema():
    """The small model does neither, so the backend is scripted."""

    def answer(exchange):
        if exchange.path != scripted.PATHS["chat"]:
            return exchange.reply({}, 404)
        frames = scripted.frames("chat", "<think>Hm.</think>Yes.", 5)[:-2]
        exchange.begin()
        for frame in [*frames, b'data: {"error":{"message":"the GPU fell over"}}\n\n', b""]:
            exchange.send(frame)

    found = set()
    with scripted.serve(answer) as backend, servers.proxy(backend.url) as proxy:
        events = stream(
            f"{proxy.url}/v1/responses", {"model": "m", "input": "Well?", "reasoning": {"effort": "low"}}, found
        )
    assert [event["type"] for event in events[-2:]] == ["error", "response.failed"]
    assert events[-1]["response"]["output"][0]["type"] == "reasoning"
    assert not found, "\n".join(sorted(found))
