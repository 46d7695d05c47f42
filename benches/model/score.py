"""Scores a small model on Ollama, directly or through the proxy, at temperature 0 on one thread.

The tasks are a seeded sample of the Berkeley Function Calling Leaderboard (the Gorilla project, UC Berkeley;
Apache-2.0), downloaded on first use: simple, multiple, parallel, live simple and irrelevance in equal shares.
The scorer is this project's own. Its figures compare set-ups and are not the leaderboard's.

A task is right if the reply makes exactly the expected calls, in any order, or none where none is needed.
Strings are compared without case, spaces and separators. The first 20 right single calls are then given a
made-up result, and are answered if the next reply holds its value and makes no call.

set-ups:
  direct       no proxy, a template with tools
  proxy-tools  the proxy, a template with tools
  proxy-plain  the proxy, a template without tools

PROXY_BINARY names a build to use, and TOOLCALL_PROXY_* variables reach the proxy.
"""

import argparse
import contextlib
import json
import os
import re
import signal
import time
import uuid
from dataclasses import asdict, dataclass
from pathlib import Path

import bfcl
import marking
import models
import requests
from bfcl import Json, Task
from rig import backends, servers
from rig.install import CACHE

PREFIX = "TOOLCALL_PROXY_"
# Enough for a little prose and for each call, yet a model that rambles is soon stopped.
BASE_TOKENS, TOKENS_PER_CALL, ANSWER_TOKENS = 128, 64, 80
FOLLOW_UPS = 20
VALUE = "7319"


@dataclass
class Reply:
    message: Json
    finish_reason: str | None
    error: str | None
    log: str | None
    seconds: float


@dataclass
class Outcome:
    task: Task
    reply: Reply
    is_right: bool
    faults: list[str]
    follow_up: Reply | None = None
    is_answered: bool | None = None

    @property
    def is_from_memory(self) -> bool:
        return bool(self.task.expected) and not self.reply.error and not self.reply.message.get("tool_calls")


@dataclass
class Client:
    server: servers.Server
    model: str
    is_proxied: bool

    def ask(self, task: Task, more: list[Json], max_tokens: int) -> Reply:
        request_id, started = uuid.uuid4().hex, time.monotonic()
        body = {
            "model": self.model,
            "messages": task.messages + more,
            "tools": [{"type": "function", "function": one} for one in task.functions],
            "temperature": 0,
            "max_tokens": max_tokens,
        }
        url = f"{self.server.url}/v1/chat/completions"
        response = requests.post(url, json=body, headers={"x-request-id": request_id}, timeout=3600)
        seconds, log = round(time.monotonic() - started, 2), None
        if self.is_proxied:
            mark = f'turn id="{request_id}"'
            log = next(line for line in self.server.wait_for(mark).splitlines() if mark in line)
        if not response.ok:
            return Reply({}, None, f"{response.status_code} {response.text}", log, seconds)
        choice = response.json()["choices"][0]
        return Reply(choice["message"], choice.get("finish_reason"), None, log, seconds)


def play(client: Client, task: Task, may_follow_up: bool) -> Outcome:
    reply = client.ask(task, [], BASE_TOKENS + TOKENS_PER_CALL * len(task.expected))
    calls = marking.calls_in(reply.message)
    faults = [fault for call in calls if (fault := marking.schema_fault(call, task.functions))]
    outcome = Outcome(task, reply, not reply.error and marking.is_right(calls, task.expected), faults)
    if may_follow_up and outcome.is_right and len(calls) == 1:
        call_id = reply.message["tool_calls"][0].get("id")
        result = {"role": "tool", "tool_call_id": call_id, "content": json.dumps({"result": int(VALUE)})}
        outcome.follow_up = client.ask(task, [reply.message, result], ANSWER_TOKENS)
        message = outcome.follow_up.message
        text = (message.get("content") or "").replace(",", "")
        outcome.is_answered = VALUE in text and not message.get("tool_calls") and not re.search("</?tool", text)
    return outcome


def share(outcomes: list[Outcome]) -> str:
    return f"{sum(one.is_right for one in outcomes)}/{len(outcomes)}"


def report(outcomes: list[Outcome], is_proxied: bool) -> None:
    answers = [one.is_answered for one in outcomes if one.is_answered is not None]
    unwarned = sum(len(one.faults) for one in outcomes if not marking.has_warning(one.reply.log or ""))
    rows = {
        "right": share(outcomes),
        "need a call": share([one for one in outcomes if one.task.expected]),
        **{f"  {kind}": share([one for one in outcomes if one.task.kind == kind]) for kind in bfcl.KINDS[:-1]},
        "need none": share([one for one in outcomes if not one.task.expected]),
        "answered from memory": sum(one.is_from_memory for one in outcomes),
        "calls that fail their schema": sum(len(one.faults) for one in outcomes),
        **({"  with no warning": unwarned} if is_proxied else {}),
        "answered after a result": f"{sum(answers)}/{len(answers)}",
        "cut by the token limit": sum(one.reply.finish_reason == "length" for one in outcomes),
        "errors": sum(one.reply.error is not None for one in outcomes),
    }
    for label, figure in rows.items():
        print(f"{label:30}{figure}")


def connect(stack: contextlib.ExitStack, model: str, setup: str) -> Client:
    ollama = stack.enter_context(backends.ollama())
    name = models.load(ollama, model, "plain" if setup == "proxy-plain" else "tools")
    if setup == "direct":
        return Client(ollama, name, is_proxied=False)
    settings = {key.removeprefix(PREFIX): value for key, value in os.environ.items() if key.startswith(PREFIX)}
    if settings.get("CONFIG"):
        settings["CONFIG"] = str(Path(settings["CONFIG"]).resolve())
    # The warnings are read from the log.
    settings |= {"LOG_FORMAT": "text", "LOG_LEVEL": "info"}
    proxy = stack.enter_context(servers.proxy(ollama.url, binary=None, port=0, **settings))
    return Client(proxy, name, is_proxied=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="benches/model/run", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", choices=models.NAMES, help=models.HELP)
    parser.add_argument("setup", choices=["direct", "proxy-tools", "proxy-plain"])
    parser.add_argument("--tasks", type=int, default=150, metavar="N", help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=1, metavar="S", help="default: %(default)s")
    parser.add_argument("--replies", type=Path, metavar="FILE", help="default: a new JSONL file in the test cache")
    options = parser.parse_args()
    # The servers have their own process groups, and end only if the stack unwinds.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        tasks = bfcl.sample(options.tasks, options.seed)
    except ValueError as error:
        parser.error(str(error))
    label = f"{options.model}-{options.setup}-seed{options.seed}-{len(tasks)}"
    path = options.replies or CACHE / "replies" / f"{label}-{time.strftime('%Y%m%d-%H%M%S')}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    print(f"{label}: replies go to {path}", flush=True)
    outcomes: list[Outcome] = []
    with contextlib.ExitStack() as stack:
        client = connect(stack, options.model, options.setup)
        replies, started = stack.enter_context(path.open("w")), time.monotonic()
        for done, task in enumerate(tasks, 1):
            outcome = play(client, task, sum(one.follow_up is not None for one in outcomes) < FOLLOW_UPS)
            outcomes.append(outcome)
            print(json.dumps(asdict(outcome)), file=replies, flush=True)
            pace = (time.monotonic() - started) / done
            verdict = "right" if outcome.is_right else "error" if outcome.reply.error else "miss"
            left = pace * (len(tasks) - done) / 60
            print(f"{done:4}/{len(tasks)} {task.id:26}{verdict:7}{left:.0f} min left", flush=True)
    report(outcomes, client.is_proxied)
    print(f"{'seconds per task':30}{pace:.1f}")


if __name__ == "__main__":
    main()
