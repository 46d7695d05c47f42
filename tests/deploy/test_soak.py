"""Being left running, with every wire, two backends, the store and many tools."""

import collections
import contextlib
import http.client
import json
import os
import random
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import requests
from rig import install, process, scripted, servers

SECONDS = int(os.environ.get("SOAK_SECONDS", 1200))
# It has two of the five wires, and what it does depends on the question. Its call says what it was sent.
BACKEND = """
import json, sys, threading
from rig import scripted
def answer(exchange):
    if scripted.wire_of(exchange.path) not in ("chat", "messages"):
        return exchange.reply({}, 404)
    request, text = json.loads(exchange.body), exchange.body[:2000].decode() + exchange.body[-2000:].decode()
    if "refuse" in text and request.get("tools"):
        return exchange.reply({"error": {"message": "this model does not support tools"}}, 400)
    call = scripted.tagged("echo", token=request["model"], backend=sys.argv[2], has_history="plain" in text)
    is_broken = "stumble" in text and "was not run" not in text
    exchange.say("<think>Hm.</think>" + "Words. " * 20 + (call.replace(": ", " ") if is_broken else call))
with scripted.serve(answer, int(sys.argv[1])):
    threading.Event().wait()
"""
QUESTIONS = {"plain": 65, "refuse": 14, "stumble": 15, "crowded": 5, "large " * 200_000: 1}
SETTINGS = """
[log]
level = "error"
[tools]
retries = 1
max_tokens = 8000
[store]
memory_bytes = "8MiB"
[[models]]
match = "token1*"
url = "127.0.0.1:{port}"
"""


def request_for(wire, model, question, stream):
    names = [f"mcp__files__tool_{number}" for number in range(100 if question == "crowded" else 0)] + ["echo"]
    schema = {"type": "object", "properties": {"token": {"type": "string", "description": "Any text. " * 30}}}
    tools = [{"name": name, "input_schema" if wire == "messages" else "parameters": schema} for name in names]
    if wire == "gemini":
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        contents = [{"role": "user", "parts": [{"text": question}]}]
        return f"/v1beta/models/{model}:{method}", {"contents": contents, "tools": [{"functionDeclarations": tools}]}
    history = {"input" if wire == "responses" else "messages": [{"role": "user", "content": question}]}
    return scripted.PATHS[wire], {"model": model, "stream": stream, "tools": tools, **history}


def has(text, key, value):
    return re.search(rf'{key}\\?":\\?"?{value}', text)


def one_request(port, dice):
    """Returns what became of it, and fails on a wrong reply."""
    token, wire = f"token{dice.getrandbits(48)}", dice.choice([*scripted.PATHS, "gemini"])
    [question] = dice.choices(list(QUESTIONS), QUESTIONS.values())
    path, body = request_for(wire, token, question, stream=dice.random() < 0.7)
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("POST", path, json.dumps({**body, "think": dice.random() < 0.5}))
        if dice.random() < 0.2:
            time.sleep(dice.random() / 100)
            return "left"
        outcome, text = judge(connection.getresponse(), token, question)
        if (outcome, wire, question) != ("right", "responses", "plain"):
            return outcome
        previous = re.search(r'"id":"(resp_[^"]+)', text)[1]
        connection.request("POST", path, json.dumps({**body, "input": "again", "previous_response_id": previous}))
        outcome, text = judge(connection.getresponse(), token, question)
        assert outcome == "error" or has(text, "has_history", "true"), text
        return "right from the store" if outcome == "right" else outcome


def judge(reply, token, question):
    text = reply.read().decode()
    has_call = has(text, "token", token)
    if re.search(r'"error":\s*(?!null)', text):
        assert reply.status in (200, 502) and not has_call, text
        return "error", text
    # The backend went down before the retry, so the client has the first attempt as text.
    words = "".join(re.findall(r'(?:content|text|delta)": ?"([^"]*)', text))
    if question == "stumble" and not has_call and "tool_c" in words:
        return "unmended", text
    assert reply.status == 200 and has_call and "<tool" not in text, text
    assert set(re.findall(r"token\d+", text)) == {token}, text
    assert has(text, "backend", "far" if token.startswith("token1") else "near"), text
    return "right", text


def test_a_soak_ends_with_flat_memory_and_descriptors_and_no_wrong_reply(tmp_path):
    near, far, done, sizes = servers.free_port(), servers.free_port(), threading.Event(), []

    def client(seed):
        dice, outcomes = random.Random(seed), collections.Counter()
        while not done.is_set():
            outcomes[outcome := one_request(proxy.port, dice)] += 1
            time.sleep(0.05 if outcome == "error" else 0)
        return outcomes

    def watch():
        """As an open status page does."""
        while not done.wait(1):
            assert len(requests.get(f"{proxy.url}/_proxy/turns", timeout=60).json()["backends"]) == 2

    def backend(port, name):
        return servers.start([sys.executable, "-c", BACKEND, str(port), name], port)

    config = tmp_path / "config.toml"
    config.write_text(SETTINGS.format(port=far))
    with servers.proxy(f"127.0.0.1:{near}", "--config", config, binary=install.binary("--release")) as proxy:
        time.sleep(1)
        idle = process.descriptors(proxy)
        with ThreadPoolExecutor(17) as pool:
            page = pool.submit(watch)
            clients = pool.map(client, range(16))
            try:
                for _ in range(10):
                    with backend(near, "near"), backend(far, "far"):
                        time.sleep(SECONDS / 10)
                        sizes.append(process.resident_mb(proxy))
            finally:
                done.set()
            outcomes = sum(clients, collections.Counter())
            page.result()
        metrics = requests.get(f"{proxy.url}/_proxy/metrics", timeout=60).text
        assert all(f'replays_total{{reason="{reason}"}}' in metrics for reason in ["route", "refused", "retry"])
        assert 'changes_total{change="tools_stubbed"}' in metrics
        time.sleep(10)
        print(f"\nsoak: {dict(outcomes)}; resident MB {[round(size, 1) for size in sizes]}")
        print(f"descriptors: {idle} before, {process.descriptors(proxy)} after")
        assert process.descriptors(proxy) == idle and min(sizes[-3:]) < max(sizes[1:4]) * 1.15
        assert outcomes["right"] > outcomes["error"] > 0 and outcomes["unmended"] <= 10 * 16
        assert outcomes["right from the store"] > 0
