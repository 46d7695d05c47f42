"""Streams one reply with the OpenAI SDK: its text as it comes, and then its calls.

Usage: python openai_stream.py MODEL [QUESTION]    (BASE_URL defaults to the proxy's own address)
"""

import os
import sys

from openai import OpenAI
from openai.types.chat import ChatCompletionFunctionToolParam

BASE_URL = os.environ.get("BASE_URL", "http://127.0.0.1:11435")
TOOL: ChatCompletionFunctionToolParam = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "The current weather in a city.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}


def main(model: str, question: str = "What is the weather in Lisbon?") -> None:
    client = OpenAI(base_url=f"{BASE_URL}/v1", api_key="unused")
    with client.chat.completions.stream(
        model=model, messages=[{"role": "user", "content": question}], tools=[TOOL], temperature=0
    ) as stream:
        for event in stream:
            if event.type == "content.delta":
                print(event.delta, end="", flush=True)
        for call in stream.get_final_completion().choices[0].message.tool_calls or []:
            print(f"\ncall: {call.function.name}({call.function.arguments})")


if __name__ == "__main__":
    main(*sys.argv[1:] or sys.exit(__doc__))
