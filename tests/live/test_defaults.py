"""Clients that need more than a chat route run a whole loop with their default settings."""

import asyncio
import json
from pathlib import Path

import pexpect
import pytest
from agent_framework import Agent
from agent_framework.openai import OpenAIChatClient
from google import genai
from rig import granite, install

QUESTION, FOLLOW_UP = "What is the weather in Lima?", "Repeat the number that you just said."
AI_SDK = ["ai@7.1.5", "@ai-sdk/openai@4.0.133", "zod@4.6.7"]

pytestmark = pytest.mark.parametrize("backend", ["granite_on_llama_server"], indirect=True)


def weather_tool(cities):
    def get_weather(city: str) -> dict:
        """Get the current weather in a city."""
        cities.append(city)
        return {"temperature": 37}

    return get_weather


def test_the_ai_sdk_refers_to_stored_items(backend, proxy):
    program = Path(__file__).with_name("ai_sdk.mjs").read_text()
    command = [install.node(), "--input-type=module", "-e", program, f"{proxy.url}/v1", granite.NAME, QUESTION]
    run = json.loads(install.run(*command, cwd=install.npm("ai-sdk", *AI_SDK)))
    assert run["calls"] == [{"city": "Lima"}] and all("37" in answer for answer in run["answers"]), run
    assert "item_reference" in [item.get("type") for item in run["last"]["input"]]


def test_agent_framework_continues_a_session_by_its_id(backend, proxy):
    async def converse():
        client = OpenAIChatClient(model=granite.NAME, base_url=f"{proxy.url}/v1", api_key="unused")
        agent = Agent(client=client, tools=[weather_tool(cities)], default_options={"max_tokens": 40})
        session = agent.create_session()
        first = await agent.run(QUESTION, session=session, stream=True).get_final_response()
        return session, [first.text, (await agent.run(FOLLOW_UP, session=session)).text]

    cities = []
    session, answers = asyncio.run(converse())
    assert cities == ["Lima"] and all("37" in answer for answer in answers), answers
    assert session.service_session_id.startswith("resp_")


@pytest.mark.parametrize("stream", [True, False])
def test_google_s_sdk_runs_a_function(backend, proxy, stream):
    cities, client = [], genai.Client(api_key="unused", http_options={"base_url": proxy.url})
    chat = client.chats.create(model=granite.NAME, config={"tools": [weather_tool(cities)], "max_output_tokens": 40})
    replies = list(chat.send_message_stream(QUESTION)) if stream else [chat.send_message(QUESTION)]
    answer = "".join(part.text or "" for reply in replies for part in reply.parts)
    assert cities == ["Lima"] and "37" in answer, answer
    assert replies[-1].candidates[0].finish_reason == "STOP" and replies[-1].usage_metadata.prompt_token_count > 100
    assert client.models.count_tokens(model=granite.NAME, contents=QUESTION).total_tokens > 0


def test_google_s_sdk_gives_a_streamed_reply_back_as_it_was(backend, proxy):
    """It keeps each piece of a stream as a turn of its own."""
    client, counts = genai.Client(api_key="unused", http_options={"base_url": proxy.url}), []
    chat = client.chats.create(model=granite.NAME, config={"max_output_tokens": 8})
    answer = "".join(reply.text or "" for reply in chat.send_message_stream("Describe Lima."))
    joined = [chat.get_history()[0], genai.types.ModelContent(answer)]
    for history in [chat.get_history(), joined]:
        again = client.chats.create(model=granite.NAME, config={"max_output_tokens": 1}, history=history)
        counts.append(again.send_message("Thanks.").usage_metadata.prompt_token_count)
    assert len(chat.get_history()) > 2 and counts[0] == counts[1]


def test_the_ollama_command_works_on_llama_server(backend, proxy, tmp_path):
    env = {"OLLAMA_HOST": proxy.url, "HOME": str(tmp_path)}
    assert granite.NAME in install.run(install.ollama(), "list", env=env)
    assert "tools" in install.run(install.ollama(), "show", granite.NAME, env=env)
    # Only on a terminal does it chat, and not use /api/generate.
    with pexpect.spawn(str(install.ollama()), ["run", granite.NAME], env=env, timeout=60) as chat:
        chat.expect(">>> ")
        chat.send("What is the capital of France?\r")
        chat.expect("Paris")
    install.run(install.ollama(), "stop", granite.NAME, env=env)
