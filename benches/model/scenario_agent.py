"""A plain agent for forge's scenarios, run by the Python that has forge. It prints JSON.

With no arguments it lists the scenarios. With URL, SCENARIO and FIELDS, a JSON object that goes into each
request, it plays one. Like most agents it runs each call, shows the model any error, and stops at a reply
without a call. It has none of forge's own guardrails, so those of a proxy are all that differs between arms.
"""

import importlib
import json
import sys
import urllib.error
import urllib.request
from typing import Any

Json = dict[str, Any]
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def scenarios() -> dict[str, Any]:
    """The 26 that forge publishes scores for. The others test its own compaction."""
    everything = importlib.import_module("tests.eval.scenarios").ALL_SCENARIOS
    return {one.name: one for one in everything if not one.name.startswith("compaction_chain")}


def ask(url: str, body: Json) -> Json:
    headers = {"content-type": "application/json"}
    request = urllib.request.Request(f"{url}/v1/chat/completions", json.dumps(body).encode(), headers)
    with DIRECT.open(request, timeout=3600) as response:
        message = json.load(response)["choices"][0]["message"]
    calls = {"tool_calls": message["tool_calls"]} if message.get("tool_calls") else {}
    return {"role": "assistant", "content": message.get("content") or "", **calls}


def play(url: str, scenario: Any, fields: Json, messages: list[Json]) -> str:
    """Adds the conversation to `messages`, and says how it ended. Only `finished` is a success."""
    if scenario.build_workflow:
        workflow, state_is_right = scenario.build_workflow()
    else:
        workflow, state_is_right = scenario.workflow, scenario.validate_state
    functions = [
        {"name": spec.name, "description": spec.description, "parameters": spec.get_json_schema()}
        for spec in workflow.get_tool_specs()
    ]
    tools = [{"type": "function", "function": function} for function in functions]
    messages.append({"role": "system", "content": workflow.build_system_prompt()})
    messages.append({"role": "user", "content": scenario.user_message})
    for _ in range(scenario.max_iterations):
        try:
            reply = ask(url, {**fields, "messages": messages, "tools": tools})
        except urllib.error.HTTPError as error:
            messages.append({"role": "error", "content": error.read().decode()})
            return "error"
        messages.append(reply)
        if "tool_calls" not in reply:
            return "no call"
        for call in reply["tool_calls"]:
            name = call["function"]["name"]
            try:
                arguments = json.loads(call["function"]["arguments"])
                result = workflow.get_callable(name)(**arguments)
            except Exception as error:
                result = f"Error: {error!r}" if name in workflow.tools else f"Error: there is no tool {name}"
            else:
                if name in workflow.terminal_tools:
                    return "finished" if is_right(scenario, arguments, state_is_right) else "wrong answer"
            content = result if isinstance(result, str) else json.dumps(result)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})
    return "out of steps"


def is_right(scenario: Any, answer: Json, state_is_right: Any) -> bool:
    try:
        return (not scenario.validate or scenario.validate(answer)) and (not state_is_right or state_is_right())
    except (AttributeError, TypeError):
        # The checks assume that the answer has the types of its schema.
        return False


def main() -> None:
    if len(sys.argv) == 1:
        return print(json.dumps(list(scenarios())))
    url, name, fields = sys.argv[1:]
    messages: list[Json] = []
    ending = play(url, scenarios()[name], json.loads(fields), messages)
    print(json.dumps({"ending": ending, "messages": messages}))


if __name__ == "__main__":
    main()
