"""The status page in Chromium. With SCREENSHOTS set to a folder, pictures of it go there."""

import contextlib
import json
import os
import threading

import pytest
import requests
from playwright.sync_api import expect, sync_playwright
from rig import install, scripted, servers
from rig.install import run

expect.set_options(timeout=30_000)

MARKUP = "<img src=x onerror=alert(1)>"
TOOLS = [{"type": "function", "function": {"name": "ping", "parameters": {"type": "object"}}}]
STAYS_TEXT = f'{{"name": "ping", "arguments": {{}}}}\nThat is how. {MARKUP}'


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=install.debian("chromium", "chromium"))


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def open_page(browser, release):
    """Opens the page of a proxy whose model says whatever it is asked."""

    def echo(request):
        text = request["messages"][-1]["content"]
        return text if text != "wait" or release.wait(60) else ""

    with contextlib.ExitStack() as stack:

        def start(**settings):
            backend = stack.enter_context(scripted.serve(scripted.model(echo)))
            proxy = stack.enter_context(servers.proxy(backend.url, **settings))
            page = stack.enter_context(browser.new_page())
            page.on("pageerror", lambda error: faults.append(error))
            page.on("request", lambda request: proxy.url in request.url or faults.append(request.url))
            page.goto(f"{proxy.url}/_proxy")
            return proxy, page

        faults = []
        yield start
        assert not faults


def ask(proxy, text, model="m"):
    body = {"model": model, "messages": [{"role": "user", "content": text}], "tools": TOOLS}
    requests.post(f"{proxy.url}/v1/chat/completions", json=body, headers={"x-api-key": "sesame"}, timeout=60)


def test_it_explains_a_call_that_stayed_text_and_saves_it_for_parse(open_page, tmp_path):
    proxy, page = open_page(log_content="true")
    expect(page.get_by_text("No request has come through yet")).to_be_visible()
    ask(proxy, STAYS_TEXT, model=MARKUP)
    ask(proxy, scripted.tagged("ping"))
    expect(page.locator("summary strong")).to_have_text(["Called ping", "A call stayed text"])

    page.get_by_label("Only those that need attention").press("Space")
    expect(page.get_by_text("Called ping")).to_be_hidden()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_text("more text follows it")).to_be_visible()
    expect(page.locator("details[open] pre")).to_have_text([STAYS_TEXT] * 2)
    assert page.locator("img").count() == 0

    with page.expect_download() as download:
        page.get_by_role("button", name="Save").click()
    parsed = json.loads(run(install.binary(), "parse", download.value.path(), cwd=tmp_path))
    assert parsed["rejections"][0]["reason"] == "text_follows"

    for scheme, width in [("light", 1100), ("dark", 360)]:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{scheme}.png", full_page=True)


def test_it_asks_for_the_key_and_shows_a_turn_in_progress(open_page, release):
    proxy, page = open_page(access_api_keys="sesame")
    for key, words in [("wrong", "That key is not"), ("sesame", "No request has come")]:
        page.get_by_label("access.api_keys").fill(key)
        page.keyboard.press("Enter")
        expect(page.get_by_text(words)).to_be_visible()
    assert "sesame" not in page.url
    turn = threading.Thread(target=ask, args=(proxy, "wait"))
    turn.start()
    expect(page.get_by_text("Waiting for the backend")).to_be_visible()
    release.set()
    turn.join()
    expect(page.locator("summary strong")).to_have_text(["Answered in words"])
