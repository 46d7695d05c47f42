"""The status page in Chromium. With SCREENSHOTS set to a folder, pictures of it go there."""

import contextlib
import json
import os
import re
import signal
import subprocess
import threading

import pytest
import requests
from clients import CALL, CALLED, Chat, drilled
from playwright.sync_api import expect, sync_playwright
from rig import backends, install, scripted, servers
from rig.install import run

expect.set_options(timeout=15_000)

MARKUP = "<img src=x onerror=alert(1)>"
SCHEMA = {"type": "object", "properties": {"count": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in ["ping", "pong"]]
BARE, PING, PONG = '{"name": "ping", "arguments": {}}', scripted.tagged("ping"), scripted.tagged("pong")
STAYS_TEXT = f"{BARE}\nThat is how. {MARKUP}"
FENCED = f"I will ping it now.\n```json\n{BARE}\n```"
NATIVE = {"tool_calls": [{"index": 0, "id": "c1", "type": "function", "function": {"name": "ping", "arguments": "{}"}}]}


def reply(*deltas, finish="stop"):
    """A streamed reply. A delta is text, a dict, or an event to wait for. Without `finish`, the stream breaks."""

    def answer(exchange):
        def send(delta, finish=None):
            chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
            exchange.send(b"data: %s\n\n" % json.dumps(chunk).encode())

        exchange.begin()
        for delta in deltas:
            if isinstance(delta, threading.Event):
                delta.wait(60)
            else:
                send({"content": delta} if isinstance(delta, str) else delta)
        if not finish:
            raise OSError
        send({}, finish)
        exchange.send(b"data: [DONE]\n\n")
        exchange.send(b"")

    return answer


def refusal(status, message="No."):
    return lambda exchange: exchange.reply({"error": {"message": message}}, status)


class Rig:
    """A browser tab, and a scripted backend that gives `replies` in order and then repeats the last."""

    def __init__(self, stack, page, folder):
        self.stack, self.page, self.folder, self.replies = stack, page, folder, []
        self.backend = self.serve(self.answer)

    def serve(self, answer):
        return self.stack.enter_context(scripted.serve(answer))

    def answer(self, exchange):
        if exchange.path == "/v1/models":
            return exchange.reply({"data": [{"id": "m"}]})
        if exchange.path != scripted.PATHS["chat"]:
            return exchange.reply({}, 404)
        (self.replies.pop(0) if len(self.replies) > 1 else self.replies[0])(exchange)

    def start(self, upstream=None, config="", **settings):
        (file := self.folder / "proxy.toml").write_text(config)
        self.proxy = self.stack.enter_context(servers.proxy(upstream or self.backend.url, "--config", file, **settings))

    def open(self, *arguments, **settings):
        self.start(*arguments, **settings)
        self.page.goto(f"{self.proxy.url}/_proxy")
        return self.page

    def ask(self, *replies, model="m", path="/v1/chat/completions", key="sesame", **more):
        """Returns the events that the client got."""
        self.replies = list(replies)
        body = {"model": model, "stream": True, "tools": TOOLS}
        body |= {"input": "Go."} if "responses" in path else {"messages": [{"role": "user", "content": "Go."}]}
        got = requests.post(self.proxy.url + path, json=body | more, headers={"x-api-key": key}, timeout=60)
        return [json.loads(line[6:]) for line in got.text.splitlines() if line.startswith("data: {")]

    def turn(self, model):
        """The row of this model's turn, opened."""
        row = self.page.locator("details").filter(has=self.page.get_by_text(model, exact=True))
        row.locator("summary").click()
        return row

    def save(self, model):
        with self.page.expect_download() as download:
            self.turn(model).get_by_role("button", name="Save").click()
        return download.value.path()

    def parse(self, model):
        return json.loads(run(install.binary(), "parse", self.save(model), cwd=self.folder))

    def log_in(self, key):
        self.page.get_by_label("access.api_keys").fill(key)
        self.page.keyboard.press("Enter")

    def inspect(self, name):
        """In light and dark, wide and on a phone, nothing sticks out and axe finds nothing."""
        self.page.evaluate((install.npm("axe", "axe-core@4.14.1") / "node_modules/axe-core/axe.min.js").read_text())
        for scheme, width in [("light", 1000), ("dark", 360)]:
            self.page.emulate_media(color_scheme=scheme)
            self.page.set_viewport_size({"width": width, "height": 800})
            if folder := os.environ.get("SCREENSHOTS"):
                self.page.screenshot(path=f"{folder}/{name}-{scheme}.png", full_page=True)
            assert self.page.evaluate("document.documentElement.scrollWidth") <= width
            found = self.page.evaluate("axe.run({preload: false})")["violations"]
            assert [(rule["id"], [node["html"] for node in rule["nodes"]]) for rule in found] == []


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=install.debian("chromium", "chromium"))


@pytest.fixture
def rig(browser, tmp_path):
    with contextlib.ExitStack() as stack:
        page, faults = stack.enter_context(browser.new_page(permissions=["clipboard-read", "clipboard-write"])), []
        rig = Rig(stack, page, tmp_path)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: rig.proxy.url in request.url or faults.append(request.url))
        yield rig
        assert not faults


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


def test_a_reply_s_ending_is_given_as_the_reason(rig):
    cut, filtered = "Cut off by a token limit", "Stopped by a content filter"
    cases = {
        "bare-length": (reply(BARE, finish="length"), cut, "A token limit ended the reply"),
        "bare-filter": (reply(BARE, finish="content_filter"), filtered, "content filter stopped"),
        "whole-filter": (reply(PING, finish="content_filter"), filtered, "content filter stopped"),
        "whole-length": (reply(PING, finish="length"), "Called ping", "A token limit ended the reply"),
        "words-length": (reply("Once upon", finish="length"), cut, "A token limit ended the reply"),
        "nothing": (reply(), "Empty reply", "neither words nor a call"),
    }
    rig.open()
    for model, (answer, _, _) in cases.items():
        rig.ask(answer, model=model)
    for model, (_, headline, reason) in cases.items():
        row = rig.turn(model)
        expect(row.locator("summary strong")).to_have_text(headline)
        text = row.inner_text()
        assert reason in text and "needs attention" in text, text
        assert "text follows" not in text and "broke" not in text and "in words" not in text, text


def test_advice_names_a_value_that_makes_the_call_or_says_that_none_does(rig):
    page = rig.open(config='[[models]]\nmatch = "advised"\nuntagged = "loose"')
    for model, text in [
        ("fenced", FENCED),
        ("advised", FENCED),
        ("hopeless", STAYS_TEXT),
        ("thinker", "Hm.</think>Hi"),
    ]:
        rig.ask(reply(text), model=model)
    expect(rig.turn("fenced")).to_contain_text('would have been made with tools.untagged = "loose"')
    expect(rig.turn("advised")).to_contain_text("Called ping")
    expect(hopeless := rig.turn("hopeless")).to_contain_text("No setting would have made this call")
    expect(hopeless).not_to_contain_text("tools.untagged")
    expect(page.locator("#models li", has_text="thinker")).to_contain_text('tools.reasoning = "opened"')


def test_a_saved_turn_replays_to_what_the_client_got(rig):
    named = {"type": "function", "function": {"name": "pong"}}
    cases = {
        "named": (reply(PING, PONG), {"tool_choice": named}, ["pong"]),
        "serial": (reply(PING, PONG), {"parallel_tool_calls": False}, ["ping"]),
        "loose": (reply(FENCED), {}, ["ping"]),
        "broken": (reply(PING, finish=None), {}, []),
        "filtered": (reply(PING, finish="content_filter"), {}, []),
        "native": (reply(NATIVE, finish="tool_calls"), {}, ["ping"]),
        "long": (reply("word " * 28_000, "\n", PING), {}, ["ping"]),
        "in-reasoning": (reply({"reasoning_content": PING}), {}, ["ping"]),
    }
    rig.open(config='[[models]]\nmatch = "loose"\nuntagged = "loose"', log_content="true")
    got = {model: rig.ask(answer, model=model, **more) for model, (answer, more, _) in cases.items()}
    space = {"type": "namespace", "name": "net", "tools": [{"type": "function", **TOOLS[0]["function"]}]}
    rig.ask(reply(scripted.tagged("net__ping")), model="spaced", path="/v1/responses", tools=[space])
    rig.ask(reply("Hello."), model="huge", user="x" * (4 << 20))

    for model, (_, _, names) in cases.items():
        deltas = [choice["delta"] for event in got[model] for choice in event.get("choices", [])]
        called = [name for d in deltas for call in d.get("tool_calls", []) if (name := call["function"].get("name"))]
        parsed = rig.parse(model)
        assert [call["name"] for call in parsed["calls"]] == called == names, model
        assert parsed["text"] == "".join(delta.get("content") or "" for delta in deltas), model
    assert [(call["namespace"], call["name"]) for call in rig.parse("spaced")["calls"]] == [("net", "ping")]
    with pytest.raises(RuntimeError, match="was shortened"):
        rig.parse("huge")
    expect(rig.page.get_by_text("parse will refuse it")).to_have_count(1)


def test_each_backend_has_its_state_and_what_to_do(rig, release):
    long = "hf.co/an-organisation/" + "A-Very-Long-Model-Name-" * 4 + "GGUF:Q4_K_M"
    states = {
        rig.serve(lambda _: release.wait(60)).url: "is silent.*check its log",
        rig.serve(refusal(401)).url: "refuses the proxy's key.*check models.api_key",
        rig.serve(refusal(404)).url + "/a-long-path" * 6: "is not a model server at this path.*models.url",
        rig.serve(refusal(503)).url: "is still loading.*try again",
        f"http://127.0.0.1:{servers.free_port()}": "is not listening.*check that it is running",
    }
    entries = (f'[[models]]\nmatch = "m{n}"\nurl = "{url}"\napi_key = "secret-{n}"\n' for n, url in enumerate(states))
    page = rig.open(config="".join(entries), log_content="true")
    rig.ask(reply(FENCED), model=long)
    rig.ask(model="m4")
    expect(page.locator("#backends li")).to_have_text(
        [re.compile(words) for words in ["is answering", *states.values()]]
    )
    expect(rig.turn("m4")).to_contain_text(list(states)[-1])
    rig.turn(long)
    assert "secret-" not in page.content()
    rig.inspect("backends")


def test_a_wrong_path_and_a_wrong_key_show_and_the_example_works(rig):
    page = rig.open(access_api_keys="sesame")
    rig.log_in("wrong")
    expect(page.get_by_text("That key is not")).to_be_visible()
    rig.inspect("key")
    rig.log_in("sesame")
    expect(page.get_by_text("No model has been asked yet")).to_be_visible()
    assert "sesame" not in page.url

    rig.ask(path="/v1/v1/chat")
    rig.ask(key="mistaken")
    expect(page.locator("#others li", has_text="POST /v1/v1/chat got 404")).to_contain_text("base URL")
    expect(page.locator("#others li", has_text="POST /v1/chat/completions got 401")).to_contain_text("key")
    rig.inspect("empty")

    def answer(exchange):
        exchange.say(exchange.headers["content-type"])

    rig.replies = [answer]
    page.locator("#empty").get_by_role("button", name="Copy").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    command = page.evaluate("navigator.clipboard.readText()")
    install.debian("curl", "curl")
    printed = subprocess.check_output(command, shell=True, env={"PATH": os.environ["PATH"]})
    assert json.loads(printed)["choices"][0]["message"]["content"] == "application/json"
    expect(page.locator("summary strong")).to_have_text(["Answered in words"])


def test_retries_refusals_and_modes_are_told_as_they_happened(rig):
    page = rig.open(config='[tools]\nretries = 1\n[[models]]\nmatch = "prompted"\nmode = "prompt"')
    rig.ask(reply(scripted.tagged("ping", count="many")), reply(PING), model="retried")
    rig.ask(refusal(400, "Your private words are wrong."), model="refused")
    rig.ask(reply(PING), model="prompted")

    expect(retried := rig.turn("retried")).to_contain_text(re.compile("Called ping.*2 rounds.*told what was wrong"))
    expect(retried).not_to_contain_text("needs attention")
    expect(refused := rig.turn("refused")).to_contain_text("were tried and did not help")
    expect(refused).to_contain_text("To see them here, set log.content = true")
    assert "private words" not in page.content()
    expect(page.locator("#models li", has_text="refused")).not_to_contain_text(re.compile("needs|in the prompt"))
    expect(page.locator("#models li", has_text="prompted")).to_contain_text('go in the prompt (mode = "prompt")')


def test_it_notices_a_pause_and_recovers_from_a_restart_behind_the_key_form(rig):
    page = rig.open(access_api_keys="sesame")
    expect(page.get_by_label("access.api_keys")).to_be_visible()
    rig.proxy.process.kill()
    expect(page.get_by_role("alert")).to_contain_text("The proxy does not answer")
    rig.start(port=rig.proxy.port)
    expect(page.get_by_text("is answering")).to_be_visible()
    expect(page.get_by_label("access.api_keys")).to_be_hidden()

    rig.proxy.process.send_signal(signal.SIGSTOP)
    expect(page.get_by_role("alert")).to_contain_text("The proxy does not answer")
    expect(page.get_by_text("is answering")).to_be_hidden()
    rig.proxy.process.send_signal(signal.SIGCONT)
    expect(page.get_by_text("is answering")).to_be_visible()
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_held_call_shows_its_tool_and_size(rig, release):
    page = rig.open()
    held = reply('<tool_call>{"name": "ping", "arguments": {"text": "', "x" * 3000, release, '"}}</tool_call>')
    turn = threading.Thread(target=rig.ask, args=[held])
    turn.start()
    expect(page.locator("#live")).to_contain_text(re.compile("Holding a call to ping.*3 KB so far"))
    release.set()
    turn.join()
    expect(page.locator("summary strong")).to_have_text(["Called ping"])
    expect(page.locator("#live")).to_be_hidden()


def test_the_keyboard_alone_filters_opens_and_saves_and_markup_stays_text(rig):
    page = rig.open(log_content="true")
    rig.ask(reply(STAYS_TEXT), model=MARKUP)
    rig.ask(reply(PING))
    expect(page.locator("summary strong")).to_have_text(["Called ping", "A call stayed text"])

    for key in ["Tab", "Tab", "Tab", "Space", "Tab", "Enter"]:
        page.keyboard.press(key)
    expect(page.get_by_text("Called ping")).to_be_hidden()
    expect(page.get_by_text("more text follows it")).to_be_visible()
    expect(page.locator("details[open] pre")).to_have_text([STAYS_TEXT] * 2)
    assert page.locator("img").count() == 0

    # A new turn must not take the focus away.
    rig.ask(reply())
    expect(page.get_by_text("Empty reply")).to_be_visible()
    with page.expect_download() as download:
        for key in ["Tab", "Tab", "Tab", "Enter"]:
            page.keyboard.press(key)
    parsed = json.loads(run(install.binary(), "parse", download.value.path(), cwd=rig.folder))
    assert parsed["rejections"][0]["reason"] == "text_follows"


def test_a_turn_on_ollama(rig, ollama):
    page = rig.open(ollama.url, log_content="true")
    assert Chat(rig.proxy.url, drilled(CALL), True).ask() == CALLED
    expect(page.locator("summary strong")).to_have_text(["Called get_weather"])
    expect(page.locator("#backends")).to_contain_text(re.compile(f"{ollama.url} is answering.*smollm2:latest"))
    assert [(call["name"], call["arguments"]) for call in rig.parse("smollm2")["calls"]] == CALLED


def test_llama_server_stopped_and_started(rig, weights):
    with backends.llama_server(weights) as server:
        row = rig.open(server.url).locator("#backends")
        expect(row).to_contain_text(re.compile("is answering.*smollm2"))
    expect(row).to_contain_text("is not listening")
    with backends.llama_server(weights, port=server.port):
        expect(row).to_contain_text(re.compile("is answering.*smollm2"))
