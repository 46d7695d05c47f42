"""Models' own chat templates write calls with hard values, which must come back exactly or stay text."""

import json

import pytest
import requests
import templates
from rig import scripted, servers


def tool(name, **types):
    properties = {key: {"type": kind, "description": f"The {key}."} for key, kind in types.items()}
    for value in properties.values():
        if value["type"] == "object":
            value["additionalProperties"] = {}
    schema = {"type": "object", "properties": properties, "required": list(types)[:1]}
    return {"type": "function", "function": {"name": name, "description": "A tool.", "parameters": schema}}


def save(content):
    return [("save", {"path": "a.txt", "content": content})]


TOOLS = [
    tool("save", path="string", content="string"),
    tool("tune", level="integer", ratio="number", loud="boolean", tags="array", extra="object"),
    tool("wait"),
]
TURNS = {
    "plain": save("hello"),
    "markup": save('<ul class="a">\n  <li>1 &lt; 2 && b > c</li>\n</ul>\n```js\nf({a: [1]});\n```'),
    "namespaces": save('<x:invoke name="save">\n<x:parameter name="path">b</x:parameter>\n</x:invoke>'),
    "markers": save("Write <tool_call> and </tool_call> after </think>."),
    "edge newlines": save("\nmiddle\n"),
    "edge blanks": save("  indented "),
    "empty": save(""),
    "number as string": [("save", {"path": "007", "content": "1.10"})],
    "JSON as string": [("save", {"path": "true", "content": '{"a": null}'})],
    "backslashes": save(r"C:\new\table \\ \d+"),
    "escapes": save(r"one\ntwo"),
    "quotes": save("""it's "so", isn't it"""),
    "Unicode": save("Ġgantija ｜ 東京 😀"),
    "types": [("tune", {"level": -3, "ratio": 0.5, "loud": False, "tags": ["a", "2"]})],
    "nested": [("tune", {"level": 1, "extra": {"b": [1, "c"]}})],
    "no arguments": [("wait", {})],
    "two calls": [*save("first"), ("tune", {"level": 2})],
}

NO_CALLS = {
    "It is for speech or translation, and has no tools.": [
        "MiniMaxAI-MiniMax-Music3-tts",
        "Qwen3-ASR",
        "Zyphra-ZONOS3-Mini-tts",
        "google-translategemma-4b-it",
        "hexgrad-Kokoro-82M-tts",
        "n4ze3m-tiny-voca-tts",
    ],
    "It never reads a message's tool_calls.": [
        "HuggingFaceTB-SmolLM3-3B",
        "LFM2-8B-A1B",
        "LFM2.5-Instruct",
        "google-gemma-2-2b-it",
        "ibm-granite-granite-3.3-2B-Instruct",
        "llama-cpp-rwkv-world",
        "microsoft-Phi-3.5-mini-instruct",
    ],
}

LFM = ["LFM2.5-8B-A1B", "LFM2.5-VL"]
# Each row has a reason, what comes of it, the templates and the turns. Every other turn must come back exactly.
CANNOT_CARRY = [
    (
        "It writes only the first call.",
        "unwritten",
        ["GigaChat3-10B-A1.8B", "GigaChat3.1-10B-A1.8B", "openai-gpt-oss-120b"],
        ["two calls"],
    ),
    (
        "It refuses a second call.",
        "unwritten",
        [f"meta-llama-Llama-{size}-Instruct" for size in ["3.1-8B", "3.2-3B", "3.3-70B"]],
        ["two calls"],
    ),
    ("It does not escape the single quotes that it puts round a string.", "text", ["LFM2.5-8B-A1B"], ["quotes"]),
    (
        "It does not escape the double quotes that it puts round a string.",
        "text",
        ["LFM2.5-VL"],
        ["markup", "namespaces", "JSON as string", "quotes"],
    ),
    ("It does not escape backslashes, and an invalid escape shows that.", "text", LFM, ["backslashes"]),
    ("It writes a backslash and an n just as Python writes a newline.", "altered", LFM, ["escapes"]),
    ("It writes 1 and '1' alike, and the schema gives the value no type.", "altered", ["MiniMax-M3"], ["nested"]),
]


@pytest.fixture(scope="module")
def read():
    """Returns the text and the calls that a client gets when the model writes a reply."""
    replies = []
    echo = scripted.model(lambda _: replies[-1])
    with scripted.serve(echo) as backend, servers.proxy(backend.url, tools_retries="0") as proxy:

        def read(reply):
            replies.append(reply)
            request = {"model": "m", "messages": [{"role": "user", "content": templates.QUESTION}], "tools": TOOLS}
            answer = requests.post(proxy.url + scripted.PATHS["chat"], json=request, timeout=30)
            message = answer.json()["choices"][0]["message"]
            made = [call["function"] for call in message.get("tool_calls") or []]
            return message["content"], [(call["name"], json.loads(call["arguments"])) for call in made]

        yield read


def outcome(reply, calls, read):
    if reply is None:
        return "unwritten"
    text, made = read(reply)
    if not made:
        return "text" if text == reply else "lost"
    # As JSON, false is not 0. Some templates sort the keys.
    return "exact" if json.dumps(made, sort_keys=True) == json.dumps(calls, sort_keys=True) else "altered"


def test_what_each_template_writes_is_read_back(read):
    expected = {(name, turn): "unwritten" for names in NO_CALLS.values() for name in names for turn in TURNS}
    expected |= {(name, turn): result for _, result, names, turns in CANNOT_CARRY for name in names for turn in turns}
    paths, faults = sorted(templates.folder().glob("*.jinja")), []
    assert len(paths) == 82
    for path in paths:
        template = templates.Template(path, TOOLS)
        for turn, calls in TURNS.items():
            reply = template.reply(calls)
            got, wanted = outcome(reply, calls, read), expected.pop((path.stem, turn), "exact")
            if got != wanted:
                faults.append(f"{path.stem}, {turn}: {got}, not {wanted}: {reply!r}")
    assert not faults, "\n".join(faults)
    assert not expected, "these are listed, but do not exist"
