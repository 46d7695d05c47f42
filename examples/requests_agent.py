"""An agent loop on Ollama's /api/chat, with nothing but `requests`.

Usage: python requests_agent.py MODEL [QUESTION]    (BASE_URL defaults to the proxy's own address)
"""

import os
import sys
from typing import Any

import requests

BASE_URL = os.environ.get("BASE_URL", "http://127.0.0.1:11435")
TOOL = {
    "name": "get_weather",
    "description": "The current weather in a city.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}


def get_weather(city: str) -> str:
    return f"It is 18 degrees and clear in {city}."


def main(model: str, question: str = "What is the weather in Lisbon?") -> None:
    messages: list[dict[str, Any]] = [{"role": "user", "content": question}]
    for _ in range(3):
        body = {
            "model": model,
            "messages": messages,
            "tools": [{"type": "function", "function": TOOL}],
            "stream": False,
        }
        reply = requests.post(f"{BASE_URL}/api/chat", json=body, timeout=600)
        if not reply.ok:
            sys.exit(reply.text)
        messages.append(message := reply.json()["message"])
        if not message.get("tool_calls"):
            print("answer:", message["content"])
            return
        for call in message["tool_calls"]:
            name, arguments = call["function"]["name"], call["function"]["arguments"]
            result = get_weather(arguments.get("city", "")) if name == TOOL["name"] else f"There is no tool {name}."
            print(f"call: {name}({arguments}) -> {result}")
            # No id is needed: results are matched to calls by their order.
            messages.append({"role": "tool", "content": result})


if __name__ == "__main__":
    main(*sys.argv[1:] or sys.exit(__doc__))
