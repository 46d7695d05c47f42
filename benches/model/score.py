"""Scores SmolLM2-1.7B-Instruct on Ollama, directly and through the proxy.

A prompt is right if every step makes exactly the expected calls, or, where no tool is needed, if the
reply makes none and holds the answer. A prompt whose calls were right is then given its last results,
and is answered if the reply makes no call and holds the facts that they gave.
"""

import argparse
import contextlib
import json
import re
from pathlib import Path
from typing import Any

import requests
from rig import backends, servers

HERE = Path(__file__).parent
TOOLS = [{"type": "function", "function": tool} for tool in json.loads((HERE / "tools.json").read_text())]
# The built-in tuning goes by a model's name, so the same weights under another name get the defaults.
CONDITIONS = {
    "direct": ("smollm2:1.7b", False),
    "direct-tools-template": ("with-tools", False),
    "proxy-default-prompt": ("untuned", True),
    "proxy": ("smollm2:1.7b", True),
}
Json = dict[str, Any]


def ask(url: str, model: str, messages: list[Json]) -> Json:
    body = {"model": model, "messages": messages, "tools": TOOLS, "stream": False, "options": {"num_predict": 160}}
    reply = requests.post(f"{url}/api/chat", json=body, timeout=900).json()
    message: Json = reply.get("message") or {"content": "", "error": reply["error"]}
    return message


def fits(call: Json, expected: Json) -> bool:
    """Each expected argument is a regular expression for the whole value."""
    given, wanted = call["arguments"], expected["arguments"]
    has_keys = call["name"] == expected["name"] and given.keys() == wanted.keys()
    return has_keys and all(re.fullmatch(wanted[key], str(given[key]), re.I | re.S) for key in wanted)


def answers(message: Json, facts: list[str]) -> bool:
    text = message["content"]
    is_prose = not message.get("tool_calls") and not re.search(r"</?tool|^\s*[\[{]|cannot|can't|unable", text)
    return is_prose and all(re.search(fact, text, re.I) for fact in facts)


def play(url: str, model: str, case: Json) -> tuple[bool, bool | None, Json]:
    """Whether the prompt was right, whether its results were answered from, and the last reply."""
    messages: list[Json] = [{"role": "user", "content": case["prompt"]}]
    for step in case["steps"]:
        message = ask(url, model, messages)
        calls = [call["function"] for call in message.get("tool_calls", [])]
        matched = [next((one for one in step if fits(call, one)), None) for call in calls]
        if len(calls) != len(step) or any(one not in matched for one in step):
            return False, None, message
        messages += [message, *({"role": "tool", "content": json.dumps(one["result"])} for one in matched if one)]
    message = ask(url, model, messages)
    is_answer = answers(message, case["facts"])
    return (True, is_answer, message) if case["steps"] else (is_answer, None, message)


def score(label: str, url: str, model: str, cases: list[Json]) -> None:
    kinds: dict[str, list[bool]] = {}
    answered: list[bool] = []
    for case in cases:
        is_right, is_answered, last = play(url, model, case)
        kinds.setdefault(case["kind"], []).append(is_right)
        answered += [] if is_answered is None else [is_answered]
        if not is_right or is_answered is False:
            print(f"  {'unanswered' if is_right else 'miss'}: {case['prompt']} -> {json.dumps(last)[:260]}", flush=True)
    by_kind = ", ".join(f"{kind} {sum(marks)}/{len(marks)}" for kind, marks in kinds.items())
    right = sum(map(sum, kinds.values()))
    print(f"{label}: {right}/{len(cases)} right ({by_kind}); {sum(answered)}/{len(answered)} answered", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conditions", nargs="*", default=list(CONDITIONS), help=", ".join(CONDITIONS))
    parser.add_argument("--tuning", action="store_true", help="use the tuning prompts, not the scored ones")
    parser.add_argument("--config", type=lambda path: Path(path).resolve(), help="settings for the proxy")
    options = parser.parse_args()
    lines = (HERE / ("tuning.jsonl" if options.tuning else "scored.jsonl")).read_text().splitlines()
    weights = backends.gguf("1.7B")
    with contextlib.ExitStack() as stack:
        ollama = stack.enter_context(backends.ollama())
        proxy = stack.enter_context(
            servers.proxy(ollama.url, *(["--config", options.config] if options.config else []))
        )
        for label in options.conditions:
            model, is_proxied = CONDITIONS[label]
            backends.create(
                ollama, model, weights, backends.TOOLS_TEMPLATE if "tools" in model else backends.PLAIN_TEMPLATE
            )
            score(label, proxy.url if is_proxied else ollama.url, model, list(map(json.loads, lines)))


if __name__ == "__main__":
    main()
