"""Compares many tools sent whole with their shortened forms, on Granite 4.0 350M through llama-server.

The tasks are a seeded sample of those in the Berkeley Function Calling Leaderboard (the Gorilla project,
UC Berkeley; Apache-2.0) that need one call. Their tools are hidden among others of its tools, in one catalogue
for all tasks. Replies are unstreamed, at temperature 0 on one thread, and each arm starts with an empty cache.

An arm is SIZE-FORM or SIZE-FORM-later, as in 191-search:
  whole   no tool is shortened
  stubs   a budget that holds stubs and about eight whole tools
  search  a budget that holds only find_tools, the names and about eight whole tools
  later   the task follows a greeting, so the choice of whole tools knows nothing of it

PROXY_BINARY names a build to use.
"""

import argparse
import json
import random
import re
import signal
import statistics
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

import bfcl
import marking
import requests
from bfcl import Json, Task
from rig import granite, process, scripted, servers
from rig.install import CACHE

# Among only 60, so many tools pass for the agent's own that no budget leaves room for stubs and shortens much.
ARMS = ["60-whole", "60-search", "60-search-later", "191-whole", "191-stubs", "191-search", "191-search-later"]
GREETING = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hello! How can I help?"}]
MAX_TOKENS, NAME_TOKENS = 128, 24
# Budgets in the proxy's count: for the whole tools, and for each tool of the catalogue.
WHOLE_BUDGET, BUDGET_PER_TOOL = 1600, {"stubs": 75, "search": 10}


@dataclass
class Round:
    request: Json
    prompt_tokens: int
    tokens_read: int = 0
    called: list[str] = field(default_factory=list)


@dataclass
class Outcome:
    task: str
    is_right: bool
    was_whole: bool
    prompt_tokens: int
    tokens_read: int
    calls_by_round: list[list[str]]
    name_without_grammar: str | None
    seconds: float
    cpu_seconds: float
    reply: Json


@dataclass
class Relay:
    """Stands between the proxy and llama-server, and notes each round."""

    backend: servers.Server
    only_counts: bool
    rounds: list[Round] = field(default_factory=list)

    def post(self, path: str, body: Json) -> Json:
        response = requests.post(self.backend.url + path, json=body, timeout=7200)
        response.raise_for_status()
        return dict(response.json())

    def tokens(self, request: Json) -> list[int]:
        return list(self.post("/tokenize", {"content": self.post("/apply-template", request)["prompt"]})["tokens"])

    def name_without_grammar(self, request: Json) -> str | None:
        text = self.post("/completion", {"prompt": self.tokens(request), "n_predict": NAME_TOKENS})["content"]
        return match[1] if (match := re.search(r'"name": "([^"]*)', text)) else None

    def answer(self, exchange: scripted.Exchange) -> None:
        if not scripted.wire_of(exchange.path):
            url = self.backend.url + exchange.path
            response = requests.request(exchange.command, url, data=exchange.body, timeout=60)
            return exchange.reply(response.content, response.status_code)
        request = json.loads(exchange.body)
        if self.only_counts:
            self.rounds.append(Round(request, len(self.tokens(request))))
            return exchange.say("Counted.")
        reply = self.post(exchange.path, request)
        called = [call.name for call in marking.calls_in(reply["choices"][0]["message"])]
        self.rounds.append(Round(request, reply["usage"]["prompt_tokens"], reply["timings"]["prompt_n"], called))
        exchange.reply(reply)


def draw(count: int, size: int, seed: int) -> tuple[list[Task], list[Json]]:
    """The tasks, which do not depend on `size`, and a catalogue that holds their tools."""
    shuffler, pile = random.Random(seed), bfcl.load("simple") + bfcl.load("multiple")
    shuffler.shuffle(pile)
    tasks: list[Task] = []
    functions: dict[str, Json] = {}
    for task in pile:
        if len(tasks) < count and all(one["name"] not in functions for one in task.functions):
            tasks.append(task)
            functions |= {one["name"]: one for one in task.functions}
    if len(functions) > size:
        raise ValueError(f"{count} tasks have more than {size} tools of their own")
    for one in (one for task in pile for one in task.functions):
        if len(functions) < size:
            functions.setdefault(one["name"], one)
    return tasks, [{"type": "function", "function": one} for one in shuffler.sample(list(functions.values()), size)]


def play(proxy: servers.Server, relay: Relay, task: Task, tools: list[Json], arm: str) -> Outcome:
    messages = (GREETING if arm.endswith("later") else []) + task.messages
    body = {"model": granite.NAME, "messages": messages, "tools": tools, "temperature": 0, "max_tokens": MAX_TOKENS}
    relay.rounds.clear()
    started, cpu_before = time.monotonic(), process.cpu_seconds(relay.backend)
    response = requests.post(f"{proxy.url}/v1/chat/completions", json=body, timeout=7200)
    seconds, cpu_seconds = time.monotonic() - started, process.cpu_seconds(relay.backend) - cpu_before
    response.raise_for_status()
    reply, first, wanted = response.json()["choices"][0]["message"], relay.rounds[0], task.expected[0].name
    shown = {tool["function"]["name"]: tool for tool in first.request["tools"]}
    if ("find_tools" in shown) != ("search" in arm):
        raise RuntimeError(f"the budget for {arm} gave another form")
    is_suspect = wanted not in shown and first.called and "find_tools" not in first.called
    return Outcome(
        task=task.id,
        is_right=marking.is_right(marking.calls_in(reply), task.expected),
        was_whole=shown.get(wanted) in tools,
        prompt_tokens=first.prompt_tokens,
        tokens_read=sum(one.tokens_read for one in relay.rounds),
        calls_by_round=[one.called for one in relay.rounds],
        name_without_grammar=relay.name_without_grammar(first.request) if is_suspect else None,
        seconds=round(seconds, 1),
        cpu_seconds=round(cpu_seconds, 1),
        reply=reply,
    )


def run(arm: str, options: argparse.Namespace, path: Path) -> list[Outcome]:
    size, form = int(arm.split("-")[0]), arm.split("-")[1]
    budget = "off" if form == "whole" else str(WHOLE_BUDGET + size * BUDGET_PER_TOOL[form])
    tasks, tools = draw(options.tasks, size, options.seed)
    outcomes = []
    with granite.llama_server("-c", "32768", "-fa", "on") as backend:
        relay = Relay(backend, options.count)
        with scripted.serve(relay.answer) as between, servers.proxy(between.url, tools_max_tokens=budget) as proxy:
            for task in tasks:
                outcomes.append(play(proxy, relay, task, tools, arm))
                with path.open("a") as replies:
                    print(json.dumps({"arm": arm, **asdict(outcomes[-1])}), file=replies)
    return outcomes


def report(arm: str, outcomes: list[Outcome], only_counts: bool) -> None:
    rows = {
        "prompt tokens, mean": f"{statistics.mean(one.prompt_tokens for one in outcomes):.0f}",
        "the task's tool was whole": f"{sum(one.was_whole for one in outcomes)}/{len(outcomes)}",
    }
    if not only_counts:
        first, later = outcomes[0], outcomes[1:] or outcomes
        rows |= {
            "right": f"{sum(one.is_right for one in outcomes)}/{len(outcomes)}",
            "rounds, mean": f"{statistics.mean(len(one.calls_by_round) for one in outcomes):.1f}",
            "first task, seconds": f"{first.seconds} ({first.cpu_seconds} of the backend's CPU)",
            "later tasks, median CPU seconds": f"{statistics.median(one.cpu_seconds for one in later):.1f}",
        }
    print(arm, *(f"  {label:34}{figure}" for label, figure in rows.items()), sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="benches/model/many-tools", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("arms", nargs="*", default=ARMS, metavar="ARM", help=f"default: {' '.join(ARMS)}")
    parser.add_argument("--tasks", type=int, default=10, metavar="N", help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=1, metavar="S", help="default: %(default)s")
    parser.add_argument("--count", action="store_true", help="only count the prompts' tokens, which takes seconds")
    parser.add_argument("--replies", type=Path, metavar="FILE", help="default: a new JSONL file in the test cache")
    options = parser.parse_args()
    for arm in options.arms:
        if not re.fullmatch(r"\d+-(whole|stubs|search)(-later)?", arm):
            parser.error(f"{arm} is not an arm")
    # The servers have their own process groups, and end only if the stack unwinds.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    path = options.replies or CACHE / "replies" / f"many-tools-{time.strftime('%Y%m%d-%H%M%S')}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    print(f"replies go to {path}", flush=True)
    for arm in options.arms:
        report(arm, run(arm, options, path), options.count)


if __name__ == "__main__":
    main()
