"""Saturation. A Python backend would be the limit, so here the backend is nginx with a fixed reply.

The proxy has one serving thread, and so the nginx beside it has one worker.
"""

import contextlib
import selectors
import socket
import time

from rig import install, servers

CONNECTIONS, SECONDS = 64, 2


def requests_per_second(is_proxy: bool, body: bytes, reply: str) -> float:
    literal = reply.replace("\\", "\\\\")
    fixed = f"default_type application/json; return 200 '{literal}';"
    with contextlib.ExitStack() as stack:
        backend = stack.enter_context(servers.nginx(1, location=fixed))
        front = (
            servers.proxy(backend.url, binary=install.binary("--release"))
            if is_proxy
            else servers.nginx(backend.port, workers="1")
        )
        port = stack.enter_context(front).port
        request = b"POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n%s" % (
            len(body),
            body,
        )
        ending = b'"tool_calls"}]}' if is_proxy else reply[-16:].encode()

        selector = stack.enter_context(selectors.DefaultSelector())
        for _ in range(CONNECTIONS):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            selector.register(connection, selectors.EVENT_READ, connection)
            connection.sendall(request)
        answered, deadline = 0, time.monotonic() + SECONDS
        while time.monotonic() < deadline:
            for key, _ in selector.select(1):
                if key.data.recv(65536).endswith(ending):
                    answered += 1
                    key.data.sendall(request)
    if answered < CONNECTIONS:
        raise RuntimeError("the replies were not the expected ones")
    return answered / SECONDS
