"""The proxy's own cures do no harm, with a real model and a real agent."""

import json

import pytest
from clients import Chat
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from rig import scripted, servers

SEARCH = {
    "name": "search",
    "description": "Search the library's catalogue.",
    "parameters": {
        "type": "object",
        "properties": {"query": {"type": "string"}, "limit": {"type": "integer", "maximum": 20}},
        "required": ["query", "limit"],
    },
}


def work(url):
    """Runs an agent whose tool checks its own limit. Returns the limits asked for, and the last text."""
    question = [{"role": "user", "content": "Search the catalogue for bees with limit 50."}]
    client, limits = Chat(url, question, False, "granite-tools"), []
    while len(limits) < 4 and (calls := client.ask([SEARCH])):
        limits.append(calls[0][1]["limit"])
        if limits[-1] <= 20:
            break
        client.give("Error: limit must be at most 20. Call search again with limit 20.")
    return limits, client.text


def test_a_model_whose_first_call_breaks_a_maximum_finishes_as_it_does_directly(granite_on_ollama):
    # Ollama does not show the model a schema's maximum.
    limits, text = work(granite_on_ollama.url)
    assert limits[0] > 20 >= limits[-1], text
    with servers.proxy(granite_on_ollama.url, log_format="json") as proxy:
        limits, text = work(proxy.url)
        assert limits and limits[-1] <= 20, text
        assert "maximum:" in proxy.wait_for('"replays":"retry"')


def cut_off(exchange):
    """A native call that a token limit ends 3 KB into its file, and then an answer."""
    if scripted.wire_of(exchange.path) != "chat":
        return exchange.reply({}, 404)
    if len(json.loads(exchange.body)["messages"]) > 1:
        return exchange.say("Done.")
    arguments = json.dumps({"path": "a.py", "content": "x = 1\n" * 600})[:3000]
    exchange.stream_chat_call("call_1", "write_file", arguments, "length")


@pytest.mark.parametrize("is_direct", [True, False])
def test_langchain_runs_a_cut_call_only_without_the_proxy(is_direct):
    written = []

    def write_file(path: str, content: str) -> str:
        """Write a file."""
        written.append(content)
        return "Written."

    with scripted.serve(cut_off) as backend, servers.proxy(backend.url) as proxy:
        url = backend.url if is_direct else proxy.url
        model = ChatOpenAI(base_url=f"{url}/v1", api_key="unused", model="m", streaming=True, max_retries=0)
        create_agent(model, [write_file]).invoke({"messages": [("user", "Write a.py.")]})
    assert bool(written) == is_direct
