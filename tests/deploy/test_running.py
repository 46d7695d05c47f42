"""Being left running: a soak, and replicas that are restarted."""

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

import openai
import requests
from rig import install, process, scripted, servers

SECONDS = int(os.environ.get("SOAK_SECONDS", 1200))
# It has two of the four routes, and what it does depends on the question.
BACKEND = """
import json, re, sys, threading
from rig import scripted
def answer(exchange):
    if scripted.wire_of(exchange.path) not in ("chat", "messages"):
        return exchange.reply({}, 404)
    request, text = json.loads(exchange.body), exchange.body[:2000].decode() + exchange.body[-2000:].decode()
    if "refuse" in text and request.get("tools"):
        return exchange.reply({"error": {"message": "this model does not support tools"}}, 400)
    call = scripted.tagged("echo", token=request["model"])
    is_broken = "stumble" in text and "was not run" not in text
    exchange.say("<think>Hm.</think>" + "Words. " * 20 + (call.replace(": ", " ") if is_broken else call))
with scripted.serve(answer, int(sys.argv[1])):
    threading.Event().wait()
"""
QUESTIONS = {"plain": 70, "refuse": 14, "stumble": 15, "large " * 200_000: 1}


def one_request(port, dice):
    """Returns what became of it, and fails on a wrong reply."""
    token, stream = f"token{dice.getrandbits(48)}", dice.random() < 0.7
    wire, [question] = dice.choice(list(scripted.PATHS)), dice.choices(list(QUESTIONS), QUESTIONS.values())
    history = {"input" if wire == "responses" else "messages": [{"role": "user", "content": question}]}
    body = {"model": token, "stream": stream, "tools": [{"name": "echo"}], "think": dice.random() < 0.5, **history}
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("POST", scripted.PATHS[wire], json.dumps(body))
        if dice.random() < 0.2:
            time.sleep(dice.random() / 100)
            return "left"
        reply = connection.getresponse()
        text = reply.read().decode()
    has_call = re.search(rf'token\\?":\\?"{token}', text)
    if '"error"' in text:
        assert reply.status in (200, 502) and not has_call, text
        return "error"
    # The backend went down before the retry, so the client has the first attempt as text.
    if (
        question == "stumble"
        and not has_call
        and "tool_c" in "".join(re.findall(r'(?:content|text|delta)":"([^"]*)', text))
    ):
        return "unmended"
    assert reply.status == 200 and has_call and "<tool" not in text and set(re.findall(r"token\d+", text)) == {token}, (
        text
    )
    return "right"


def test_a_soak_ends_with_flat_memory_and_descriptors_and_no_wrong_reply():
    port, done, sizes = servers.free_port(), threading.Event(), []

    def client(seed):
        dice, outcomes = random.Random(seed), collections.Counter()
        while not done.is_set():
            outcomes[outcome := one_request(proxy.port, dice)] += 1
            time.sleep(0.05 if outcome == "error" else 0)
        return outcomes

    def watch():
        """As an open status page does."""
        while not done.wait(1):
            assert requests.get(f"{proxy.url}/_proxy/turns", timeout=60).json()["backend"]

    settings = {"log_level": "error", "tools_retries": "1"}
    with servers.proxy(f"127.0.0.1:{port}", binary=install.binary("--release"), **settings) as proxy:
        time.sleep(1)
        idle = process.descriptors(proxy)
        with ThreadPoolExecutor(17) as pool:
            page = pool.submit(watch)
            clients = pool.map(client, range(16))
            try:
                for _ in range(10):
                    with servers.start([sys.executable, "-c", BACKEND, str(port)], port):
                        time.sleep(SECONDS / 10)
                        sizes.append(process.resident_mb(proxy))
            finally:
                done.set()
            outcomes = sum(clients, collections.Counter())
            page.result()
        metrics = requests.get(f"{proxy.url}/_proxy/metrics", timeout=60).text
        assert all(f'replays_total{{reason="{reason}"}}' in metrics for reason in ["route", "refused", "retry"])
        time.sleep(10)
        print(f"\nsoak: {dict(outcomes)}; resident MB {[round(size, 1) for size in sizes]}")
        print(f"descriptors: {idle} before, {process.descriptors(proxy)} after")
        assert process.descriptors(proxy) == idle and min(sizes[-3:]) < max(sizes[1:4]) * 1.15
        assert outcomes["right"] > outcomes["error"] > 0 and outcomes["unmended"] <= 10 * 16


def test_two_replicas_carry_an_agent_loop_through_a_restart():
    def script(request):
        results = re.findall(r"<tool_response>\\n(\d+)", json.dumps(request))
        time.sleep(0.05)
        return scripted.tagged("count", to=len(results) + 1) if len(results) < 60 else " ".join(results)

    def agent(url):
        question = {"role": "user", "content": "Count to 60."}
        client, messages = openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0), [question]
        while True:
            with client.chat.completions.stream(
                model="m", messages=messages, tools=[{"type": "function", "function": {"name": "count"}}]
            ) as stream:
                message = stream.get_final_completion().choices[0].message
            if not message.tool_calls:
                return message.content
            call = message.tool_calls[0]
            result = str(json.loads(call.function.arguments)["to"])
            messages += [message.model_dump(), {"role": "tool", "tool_call_id": call.id, "content": result}]

    with contextlib.ExitStack() as stack:
        backend = stack.enter_context(scripted.serve(scripted.model(script)))
        one, other = (stack.enter_context(servers.proxy(backend.url, tools_mode="prompt")) for _ in range(2))
        balancer = stack.enter_context(
            servers.nginx(one.port, other.port, location="proxy_next_upstream error non_idempotent;")
        )
        answer = stack.enter_context(ThreadPoolExecutor()).submit(agent, balancer.url)
        one.wait_for(" turn ")
        one.process.terminate()
        assert one.process.wait() == 0
        again = stack.enter_context(servers.proxy(backend.url, port=one.port, tools_mode="prompt"))
        assert answer.result() == " ".join(map(str, range(1, 61)))
        assert " turn " in again.log() and " turn " in other.log()
