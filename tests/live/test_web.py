"""Searches: from a real search server to a real model, and as each SDK reads them."""

import json
from pathlib import Path

import pytest
import yaml
from clients import ALL, Chat, Messages, Ollama, Responses, drilled
from rig import install, scripted, servers

SEARCH = '<tool_call>{"name": "web_search", "arguments": {"query": "tides"}}</tool_call>'
HIT = {"url": "https://harbour.example/tides", "title": "Tide table", "content": "High water is at 11:42."}


@pytest.fixture(scope="module")
def searx(tmp_path_factory):
    """Debian's searx, whose only engine is a list of one page."""
    program, port = install.debian("searx-run", "searx"), servers.free_port()
    with scripted.serve(lambda exchange: exchange.reply({"hits": [HIT]})) as engine:
        settings = yaml.safe_load(Path("/usr/share/doc/searx/examples/settings.yml").read_text())
        settings["server"] |= {"port": port, "bind_address": "127.0.0.1", "secret_key": "test"}
        settings["outgoing"]["request_timeout"] = 20
        settings["engines"] = [
            {"name": "harbour", "shortcut": "h", "engine": "json_engine", "categories": "general", "enable_http": True}
            | {"search_url": engine.url + "/?q={query}", "results_query": "hits"}
            | {f"{key}_query": key for key in HIT}
        ]
        path = tmp_path_factory.mktemp("searx") / "settings.yml"
        path.write_text(json.dumps(settings))
        with servers.start([program], port, env={"SEARX_SETTINGS_PATH": str(path)}) as server:
            yield server


def test_a_real_search_reaches_the_model_s_next_prompt(ollama, searx):
    settings = {"web_searxng_url": searx.url, "web_max_rounds": "1", "log_content": "true", "log_format": "json"}
    with servers.proxy(ollama.url, **settings) as proxy:
        client = Chat(proxy.url, drilled(SEARCH), True)
        assert client.ask(web_search_options={}) == []
        lines = map(json.loads, proxy.wait_for('"turn"').splitlines())
    assert [note.url_citation.url for note in client.reply.choices[0].message.annotations] == [HIT["url"]]
    first, second = (json.loads(line["content"]) for line in lines if line["message"] == "to the backend")
    assert "11:42" not in json.dumps(first) and "11:42" in second["messages"][-1]["content"]


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("wire", ALL)
def test_each_sdk_accepts_a_search_and_sends_it_back(searx, wire, stream):
    def script(request):
        return (
            "At 11:42."
            if "High water" in json.dumps(request) or HIT["url"] in json.dumps(request)
            else f"Looking. {SEARCH}"
        )

    more = {
        Chat: {"web_search_options": {}},
        Ollama: {},
        Messages: {"builtin": [{"type": "web_search_20250305", "name": "web_search"}]},
        Responses: {"builtin": [{"type": "web_search"}]},
    }[wire]
    settings = {"web_searxng_url": searx.url, "web_offer": "always" if wire is Ollama else "requested"}
    with scripted.serve(scripted.model(script)) as backend, servers.proxy(backend.url, **settings) as proxy:
        client = wire(proxy.url, [{"role": "user", "content": "When is high tide?"}], stream)
        assert (client.ask(**more), client.text) == ([], "Looking. \n\nAt 11:42.")
        assert (HIT["url"] in client.reply.model_dump_json()) == (wire is not Ollama)
        client.history.append({"role": "user", "content": "Sure?"})
        client.ask(**more)
        # Only two wires have a place for a search in their history.
        assert (client.text == "At 11:42.") == (wire in (Messages, Responses))
