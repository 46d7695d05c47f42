"""Starts servers on free loopback ports, and ends only what it started."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import install

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int
    log_file: Path

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def wait_for(self, words: str) -> str:
        """The log, once it holds `words`."""
        deadline = time.monotonic() + 30
        while words not in self.log():
            if time.monotonic() > deadline:
                raise RuntimeError(f"{words!r} is not in the log:\n{self.log()[-3000:]}")
            time.sleep(0.05)
        return self.log()

    def is_up(self, path: str | None) -> bool:
        try:
            if path is None:
                socket.create_connection(("127.0.0.1", self.port), 1).close()
            else:
                DIRECT.open(self.url + path, timeout=5).close()
        except OSError:
            return False
        return True


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def start(
    command: Sequence[str | Path], port: int, ready: str | None = None, env: dict[str, str] | None = None
) -> Iterator[Server]:
    """Runs `command` in an empty folder until `ready` answers, or without it until the port is open."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TOOLCALL_PROXY_")}
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "log"), "wb") as log:
        environment = {**inherited, **(env or {})}
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log, start_new_session=True)
        server, deadline = Server(process, port, Path(log.name)), time.monotonic() + 180
        try:
            while not server.is_up(ready):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start:\n{server.log()[-3000:]}")
                time.sleep(0.05)
            yield server
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def proxy(
    upstream: str, *flags: str | Path, binary: Path | None = None, port: int = 0, **settings: str
) -> contextlib.AbstractContextManager[Server]:
    """The proxy, with settings such as `tools_mode="prompt"`."""
    port = port or free_port()
    env = {f"TOOLCALL_PROXY_{key.upper()}": value for key, value in settings.items()}
    return start([binary or install.binary(), "--listen", str(port), "--upstream", upstream, *flags], port, env=env)


def redis(folder: Path, port: int, password: str) -> contextlib.AbstractContextManager[Server]:
    """Redis that writes each change to `folder` at once, as plain text, and so can be killed and started again."""
    options = f"--port {port} --bind 127.0.0.1 --appendonly yes --appendfsync always --aof-use-rdb-preamble no"
    program = install.debian("redis-server", "redis-server")
    return start([program, *options.split(), "--dir", folder, "--requirepass", password], port)


@contextlib.contextmanager
def nginx(*upstream_ports: int, location: str = "", workers: str = "auto") -> Iterator[Server]:
    """nginx as an unbuffered reverse proxy with kept-alive backend connections."""
    port, servers = free_port(), " ".join(f"server 127.0.0.1:{one} max_fails=0;" for one in upstream_ports)
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        paths = " ".join(
            f"{kind}_temp_path {folder}/{kind};" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        )
        config = Path(folder, "nginx.conf")
        config.write_text(f"""
            daemon off; pid {folder}/pid; worker_processes {workers}; worker_rlimit_nofile 16384;
            events {{ worker_connections 8000; }}
            http {{
                {paths}
                access_log off; keepalive_requests 100000000; client_max_body_size 0; client_body_buffer_size 16m;
                upstream next {{ {servers} keepalive 128; keepalive_requests 100000000; }}
                server {{
                    listen 127.0.0.1:{port} backlog=4096;
                    location / {{
                        proxy_pass http://next; proxy_http_version 1.1; proxy_buffering off;
                        proxy_set_header Connection ""; proxy_set_header Host $http_host; {location}
                    }}
                }}
            }}""")
        with start([install.debian("nginx", "nginx-light"), "-e", "stderr", "-c", config], port) as server:
            yield server
