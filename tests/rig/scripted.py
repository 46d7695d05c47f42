"""Scripted servers on loopback, for when a real model is beside the point."""

import contextlib
import json
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


class Exchange(BaseHTTPRequestHandler):
    """One request, with the means to answer it."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    server: "Scripted"

    def do_POST(self) -> None:
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        try:
            self.server.answer(self)
        except OSError:
            self.close_connection = True

    do_GET = do_POST

    def log_message(self, *_: object) -> None:
        pass

    def reply(self, body: bytes | Json, status: int = 200) -> None:
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.wfile.write(
            b"HTTP/1.1 %d X\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s"
            % (status, len(data), data)
        )

    def begin(self) -> None:
        kind = b"application/x-ndjson" if wire_of(self.path) == "ollama" else b"text/event-stream"
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-type: %s\r\ntransfer-encoding: chunked\r\n\r\n" % kind)

    def send(self, data: bytes) -> None:
        """Sends a chunk. An empty one ends the stream."""
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def say(self, text: str) -> None:
        """Answers in the wire and the manner that the request asks for."""
        wire = wire_of(self.path) or "chat"
        if not json.loads(self.body).get("stream"):
            return self.reply(whole(wire, text))
        self.begin()
        for frame in [*frames(wire, text, 5), b""]:
            self.send(frame)

    def stream_chat_call(self, call_id: str, name: str, arguments: Json | str, finish: str = "tool_calls") -> None:
        """Answers as a chat backend that parsed the model's call itself, with the arguments in pieces."""
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        pieces: list[Json] = [{"id": call_id, "type": "function", "function": {"name": name, "arguments": ""}}]
        pieces += [{"function": {"arguments": text[at : at + 5]}} for at in range(0, len(text), 5)]
        self.begin()
        for delta in [{"role": "assistant"}, *({"tool_calls": [{"index": 0, **piece}]} for piece in pieces), {}]:
            choice = {"index": 0, "delta": delta, "finish_reason": None if delta else finish}
            chunk = {**whole("chat", ""), "object": "chat.completion.chunk", "choices": [choice]}
            self.send(b"data: %s\n\n" % json.dumps(chunk).encode())
        self.send(b"data: [DONE]\n\n")
        self.send(b"")


class Scripted(ThreadingHTTPServer):
    request_queue_size = 4096
    answer: Callable[[Exchange], None]

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, *_: object) -> None:
        """Clients that leave are part of the tests."""


@contextlib.contextmanager
def serve(answer: Callable[[Exchange], None], port: int = 0) -> Iterator[Scripted]:
    with Scripted(("127.0.0.1", port), Exchange) as server:
        server.answer = answer
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def model(script: Callable[[Json], str]) -> Callable[[Exchange], None]:
    """A backend whose model says what `script` makes of each request."""
    return lambda exchange: (
        exchange.say(script(json.loads(exchange.body))) if wire_of(exchange.path) else exchange.reply({}, 404)
    )


def tagged(name: str, **arguments: object) -> str:
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


PATHS = {
    "chat": "/v1/chat/completions",
    "ollama": "/api/chat",
    "messages": "/v1/messages",
    "responses": "/v1/responses",
}


def wire_of(path: str) -> str | None:
    return next((wire for wire, known in PATHS.items() if path.partition("?")[0] == known), None)


def whole(wire: str, text: str) -> Json:
    message, usage = {"role": "assistant", "content": text}, {"input_tokens": 9, "output_tokens": 9}
    if wire == "chat":
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return {"id": "chatcmpl-7", "object": "chat.completion", "created": 7, "model": "m", "choices": [choice]}
    if wire == "ollama":
        return {
            "model": "m",
            "created_at": "2026-01-01T00:00:00Z",
            "message": message,
            "done": True,
            "done_reason": "stop",
        }
    if wire == "messages":
        content = [{"type": "text", "text": text}]
        return {
            "id": "msg_7",
            "type": "message",
            "model": "m",
            **message,
            "content": content,
            "stop_reason": "end_turn",
            "usage": usage,
        }
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"id": "msg_7", "type": "message", "status": "completed", **message, "content": [part]}
    base = {"id": "resp_7", "object": "response", "created_at": 7, "model": "m", "status": "completed"}
    return {**base, "output": [item], "usage": {**usage, "total_tokens": 18}}


def frames(wire: str, text: str, size: int) -> list[bytes]:
    """A streamed reply, in tokens of `size` characters."""
    tokens, last = [text[at : at + size] for at in range(0, len(text), size)], whole(wire, text)
    events: list[Json]

    def dump(event: Json) -> bytes:
        return json.dumps(event, separators=(",", ":")).encode()

    if wire == "chat":
        deltas = [{"role": "assistant"}, *({"content": token} for token in tokens), {}]
        choices = [{"index": 0, "delta": delta, "finish_reason": None if delta else "stop"} for delta in deltas]
        events = [{**last, "object": "chat.completion.chunk", "choices": [choice]} for choice in choices]
        return [b"data: %s\n\n" % data for data in [*map(dump, events), b"[DONE]"]]
    if wire == "ollama":
        times = (f"2026-01-01T00:00:00.{number:09}Z" for number in range(len(tokens)))
        events = [
            {"model": "m", "created_at": next(times), "message": {"role": "assistant", "content": token}, "done": False}
            for token in tokens
        ]
        return [dump(event) + b"\n" for event in [*events, whole(wire, "")]]
    if wire == "messages":
        events = [
            {"type": "message_start", "message": {**last, "content": [], "stop_reason": None}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            *(
                {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": token}}
                for token in tokens
            ),
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": last["usage"]},
            {"type": "message_stop"},
        ]
    else:
        item, place = last["output"][0], {"item_id": "msg_7", "output_index": 0, "content_index": 0}
        events = [
            {"type": "created", "response": {**last, "status": "in_progress", "output": []}},
            {"type": "output_item.added", "output_index": 0, "item": {**item, "status": "in_progress", "content": []}},
            {"type": "content_part.added", **place, "part": {**item["content"][0], "text": ""}},
            *({"type": "output_text.delta", **place, "delta": token} for token in tokens),
            {"type": "output_text.done", **place, "text": text},
            {"type": "content_part.done", **place, "part": item["content"][0]},
            {"type": "output_item.done", "output_index": 0, "item": item},
            {"type": "completed", "response": last},
        ]
        events = [
            {**event, "type": f"response.{event['type']}", "sequence_number": number}
            for number, event in enumerate(events)
        ]
    return [b"event: %s\ndata: %s\n\n" % (event["type"].encode(), dump(event)) for event in events]
