"""A LangGraph agent, through langchain-ollama.

Usage: python langgraph_agent.py MODEL [QUESTION]    (BASE_URL defaults to the proxy's own address)
"""

import os
import sys

from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware
from langchain_core.tools import tool
from langchain_ollama import ChatOllama

BASE_URL = os.environ.get("BASE_URL", "http://127.0.0.1:11435")


@tool
def get_weather(city: str) -> str:
    """The current weather in a city."""
    result = f"It is 18 degrees and clear in {city}."
    print(f"call: get_weather({city!r}) -> {result}")
    return result


def main(model: str, question: str = "What is the weather in Lisbon?") -> None:
    llm = ChatOllama(model=model, base_url=BASE_URL, temperature=0)
    agent = create_agent(llm, [get_weather], middleware=[ModelCallLimitMiddleware(run_limit=3)])
    state = agent.invoke({"messages": [{"role": "user", "content": question}]})
    print("answer:", state["messages"][-1].content)


if __name__ == "__main__":
    main(*sys.argv[1:] or sys.exit(__doc__))
