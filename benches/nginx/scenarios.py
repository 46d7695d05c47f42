"""The traffic. Each scenario returns one figure for one server."""

import contextlib
import json
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection

import flood
from rig import process, scripted
from rig.scripted import Exchange, Scripted
from rig.servers import Server

LINE = "When depth < limit, the walker keeps `seen[node]` in a {name: count} map.\nThen it moves on. "


@dataclass
class Bench:
    backend: Scripted
    server: Server
    converts: bool

    def play(self, answer: Callable[[Exchange], None], wire: str = "chat", takes_tools: bool = True) -> None:
        """The backend serves one wire, and passes for llama-server."""
        props = {"chat_template_caps": {"supports_tools": takes_tools}}

        def route(exchange: Exchange) -> None:
            if scripted.wire_of(exchange.path) == wire:
                answer(exchange)
            elif exchange.path == "/props":
                exchange.reply(props)
            else:
                exchange.reply({}, 404)

        self.backend.answer = route

    def connect(self, port: int = 0) -> contextlib.closing[HTTPConnection]:
        return contextlib.closing(HTTPConnection("127.0.0.1", port or self.server.port, timeout=120))

    def ask(self, connection: HTTPConnection, body: bytes, wire: str = "chat", expected: bytes = b"") -> None:
        connection.request("POST", scripted.PATHS[wire], body, {"content-type": "application/json"})
        response = connection.getresponse()
        reply = response.read()
        # Passing a call on as text would be cheap, and must not score.
        if response.status != 200 or b'"error"' in reply or (self.converts and expected not in reply):
            raise RuntimeError(f"a wrong reply: {response.status} {reply[-300:]!r}")

    def stream(self, body: bytes, wire: str = "chat", expected: bytes = b"") -> None:
        with self.connect() as connection:
            self.ask(connection, body, wire, expected)

    def cpu(self, work: Callable[[], object]) -> float:
        before = process.cpu_seconds(self.server)
        work()
        return process.cpu_seconds(self.server) - before


def prose(size: int) -> str:
    return (LINE * (size // len(LINE) + 1))[:size]


def call(size: int) -> str:
    return scripted.tagged("tool_0", text=prose(size))


def whole_call() -> bytes:
    """It has token counts, as llama-server's replies do. Without them the proxy reads the history to estimate them."""
    usage = {"prompt_tokens": 900, "completion_tokens": 60, "total_tokens": 960}
    return json.dumps({"usage": usage, **scripted.whole("chat", call(200))}).encode()


def request(stream: bool, history_kb: int = 1, tools: int = 10) -> bytes:
    properties = {key: {"type": "string", "description": f"The {key} to use."} for key in ["text", "path", "mode"]}
    schema = {"type": "object", "properties": properties, "required": ["text"]}
    functions = [
        {"name": f"tool_{number}", "description": "Does one thing.", "parameters": schema} for number in range(tools)
    ]
    messages = [{"role": ["user", "assistant"][number % 2], "content": prose(960)} for number in range(history_kb)]
    declared = [{"type": "function", "function": function} for function in functions]
    return json.dumps({"model": "m", "stream": stream, "messages": messages, "tools": declared}).encode()


def paced(text: str, wire: str, client_wire: str, bench: Bench) -> float:
    """50 streams of 100 events a second, each event in a write of its own."""
    frames, body = scripted.frames(wire, text, 4), request(True)

    def answer(exchange: Exchange) -> None:
        exchange.begin()
        for frame in [*frames, b""]:
            exchange.send(frame)
            time.sleep(0.01)

    bench.play(answer, wire)
    ask = partial(
        bench.stream, body, client_wire if bench.converts else wire, b'"tool_calls"' if "<tool_call>" in text else b""
    )
    with ThreadPoolExecutor(50) as pool:
        return bench.cpu(lambda: list(pool.map(lambda _: ask(), range(50)))) / (50 * len(frames)) * 1e6


def whole(history_kb: int, tools: int, takes_tools: bool, bench: Bench) -> float:
    """Unstreamed requests on one connection, each answered with a call."""
    body, reply = request(False, history_kb, tools), whole_call()
    bench.play(lambda exchange: exchange.reply(reply), takes_tools=takes_tools)
    with bench.connect() as connection:

        def ask_often() -> None:
            for _ in range(500):
                bench.ask(connection, body, expected=b'"tool_calls"')

        return bench.cpu(ask_often) / 500 * 1e6


def large_call(size: int, bench: Bench) -> float:
    """One call at full speed, in deltas of 16 bytes."""
    stream = b"".join(scripted.frames("chat", call(size), 16))

    def answer(exchange: Exchange) -> None:
        exchange.begin()
        for at in range(0, len(stream), 1 << 16):
            exchange.send(stream[at : at + (1 << 16)])
        exchange.send(b"")

    bench.play(answer)
    return bench.cpu(partial(bench.stream, request(True), expected=b'"tool_calls"')) * 1e3


def open_streams(bench: Bench) -> float:
    frames, all_open, measured = scripted.frames("chat", LINE, 8), threading.Barrier(1001), threading.Event()

    def answer(exchange: Exchange) -> None:
        exchange.begin()
        exchange.send(b"".join(frames[:-2]))
        all_open.wait(60)
        measured.wait(60)
        exchange.send(b"".join(frames[-2:]))
        exchange.send(b"")

    bench.play(answer)
    with ThreadPoolExecutor(1000) as pool:
        replies = pool.map(bench.stream, [request(True)] * 1000)
        all_open.wait(60)
        time.sleep(0.3)
        size = process.resident_mb(bench.server)
        measured.set()
        list(replies)
    return size


def added_latency(percentile: int, bench: Bench) -> float:
    """500 requests a second, of which every other goes straight to the backend."""
    body, reply = request(False), whole_call()
    bench.play(lambda exchange: exchange.reply(reply))
    times: list[list[float]] = [[], []]
    with bench.connect() as through, bench.connect(bench.backend.server_port) as direct:
        begun = time.perf_counter()
        for number in range(2000):
            time.sleep(max(0, begun + number / 500 - time.perf_counter()))
            started = time.perf_counter()
            bench.ask([through, direct][number % 2], body)
            times[number % 2].append(time.perf_counter() - started)
    proxied, unproxied = (statistics.quantiles(samples, n=100)[percentile - 1] for samples in times)
    return (proxied - unproxied) * 1e6


def saturation(bench: Bench) -> float:
    return flood.requests_per_second(bench.converts, request(False), whole_call().decode())


SCENARIOS: dict[str, tuple[str, Callable[[Bench], float]]] = {
    "text": ("CPU µs/event", partial(paced, prose(800), "chat", "chat")),
    **{
        f"text-{wire}": ("CPU µs/event", partial(paced, prose(800), wire, wire))
        for wire in ["ollama", "messages", "responses"]
    },
    "translated": ("CPU µs/event", partial(paced, prose(800), "chat", "messages")),
    "call": ("CPU µs/event", partial(paced, call(750), "chat", "chat")),
    "request": ("CPU µs/request", partial(whole, 100, 30, True)),
    "request-1MB": ("CPU µs/request", partial(whole, 1000, 30, True)),
    "request-300-tools": ("CPU µs/request", partial(whole, 100, 300, True)),
    "prompt": ("CPU µs/request", partial(whole, 100, 30, False)),
    "prompt-1MB": ("CPU µs/request", partial(whole, 1000, 30, False)),
    "prompt-300-tools": ("CPU µs/request", partial(whole, 100, 300, False)),
    "call-400KB": ("CPU ms", partial(large_call, 400_000)),
    "call-4MB": ("CPU ms", partial(large_call, 4_000_000)),
    "idle": ("MB", lambda bench: process.resident_mb(bench.server)),
    "1000-streams": ("MB", open_streams),
    "latency-p50": ("µs added", partial(added_latency, 50)),
    "latency-p99": ("µs added", partial(added_latency, 99)),
    "saturation": ("requests/s", saturation),
}
