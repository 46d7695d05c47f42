"""Counts the multi-step tasks that a small model on Ollama finishes: directly, through the proxy, and through forge.

The tasks, their tools and the checks of their answers are forge's 26 scenarios (Antoine Zambelli; MIT), which are
downloaded on first use. The agent is this project's own plain loop, so the figures compare arms and are not forge's.
Each task is played once for each seed, at temperature 0.7 on one thread.

An arm is WAY-TEMPLATE, as in proxy-plain. The way is direct, proxy or forge. The template is tools, or plain,
with which Ollama refuses tools.

PROXY_BINARY names a build to use.
"""

import argparse
import contextlib
import json
import math
import signal
import time
from collections import Counter
from dataclasses import asdict, dataclass

import forge_package
import models
from bfcl import Json
from meter import Cost, Meter
from rig import backends, scripted, servers
from rig.install import CACHE

ARMS = [f"{way}-{template}" for template in ("tools", "plain") for way in ("direct", "proxy", "forge")]
TEMPERATURE, MAX_TOKENS, WINDOW = 0.7, 256, 8192


@dataclass
class Run:
    arm: str
    scenario: str
    seed: int
    ending: str
    cost: Cost
    messages: list[Json]
    # The proxy's log line for each turn.
    turns: list[Json]


@dataclass
class Arm:
    name: str
    url: str
    model: str
    meter: Meter
    proxy: servers.Server | None = None

    def play(self, scenario: str, seed: int) -> Run:
        self.meter.cost, earlier = Cost(), len(self.turns())
        fields = {"model": self.model, "seed": seed, "temperature": TEMPERATURE, "max_tokens": MAX_TOKENS}
        played = forge_package.agent(self.url, scenario, json.dumps(fields))
        turns = self.turns()[earlier:]
        return Run(self.name, scenario, seed, played["ending"], self.meter.cost, played["messages"], turns)

    def turns(self) -> list[Json]:
        lines = self.proxy.log().splitlines() if self.proxy else []
        return [json.loads(line) for line in lines if '"outcome"' in line]


def connect(stack: contextlib.ExitStack, name: str, ollama: servers.Server, model_name: str) -> Arm:
    way, template = name.split("-")
    model = models.load(ollama, model_name, "tools" if template == "tools" else "plain")
    meter = Meter(ollama.url, CACHE / "replies" / f"multi-step-{model_name}")
    meter.folder.mkdir(parents=True, exist_ok=True)
    backend = stack.enter_context(scripted.serve(meter))
    if way == "direct":
        return Arm(name, backend.url, model, meter)
    if way == "forge":
        return Arm(name, stack.enter_context(forge_package.proxy(backend.url, template == "tools")).url, model, meter)
    proxy = stack.enter_context(servers.proxy(backend.url, log_format="json"))
    return Arm(name, proxy.url, model, meter, proxy)


def interval(share: float, scenarios: int) -> tuple[float, float]:
    """Wilson's 95% interval. The runs of one scenario are alike, so more seeds do not narrow it."""
    weight = 1.96**2 / scenarios
    middle, reach = share + weight / 2, math.sqrt(weight * share * (1 - share) + weight**2 / 4)
    return max(0.0, (middle - reach) / (1 + weight)), (middle + reach) / (1 + weight)


def report(runs: list[Run]) -> None:
    print("| Arm | Finished | 95% interval | Backend requests | Input tokens | Output tokens | The others ended in |")
    print("|---|---:|---:|---:|---:|---:|---|")
    for arm in dict.fromkeys(run.arm for run in runs):
        own = [run for run in runs if run.arm == arm]
        endings = Counter(run.ending for run in own)
        finished = endings.pop("finished", 0)
        low, high = interval(finished / len(own), len({run.scenario for run in own}))
        costs = [f"{sum(asdict(run.cost)[key] for run in own):,}" for key in asdict(Cost())]
        others = ", ".join(f"{ending} {count}" for ending, count in endings.most_common())
        print(f"| `{arm}` | {finished}/{len(own)} | {low:.0%} to {high:.0%} | {' | '.join(costs)} | {others} |")
    report_further_rounds([turn for run in runs for turn in run.turns])


def report_further_rounds(turns: list[Json]) -> None:
    asked, paid = Counter[str](), Counter[str]()
    for turn in turns:
        kinds = [count.partition(":")[0] for count in turn.get("replays", "").replace(",", " ").split()]
        asked.update(kinds)
        if turn["outcome"] == "calls" and "invalid_call" not in turn:
            paid.update(kinds)
    print(f"\nOf the proxy's {len(turns)} turns:")
    for kind, count in asked.most_common():
        print(f"{count:5} had a further round for `{kind}`, and {paid[kind]} of them ended in valid calls")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="benches/model/multi-step", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", choices=models.NAMES, help=models.HELP)
    parser.add_argument("arms", nargs="*", default=ARMS, metavar="ARM", help="default: all")
    parser.add_argument("--seeds", type=int, default=1, metavar="N", help="plays seeds 1 to N; default: %(default)s")
    parser.add_argument("--scenario", action="append", metavar="NAME", help="may be repeated; default: all")
    options = parser.parse_args()
    known = forge_package.agent()
    if unknown := set(options.arms) - set(ARMS) | set(options.scenario or []) - set(known):
        parser.error(f"no such arm or scenario: {', '.join(unknown)}")
    # The servers have their own process groups, and end only if the stack unwinds.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    path = CACHE / "replies" / f"multi-step-{options.model}-{time.strftime('%Y%m%d-%H%M%S')}.jsonl"
    print(f"transcripts go to {path}", flush=True)
    runs: list[Run] = []
    with contextlib.ExitStack() as stack:
        ollama = stack.enter_context(backends.ollama(OLLAMA_CONTEXT_LENGTH=str(WINDOW), OLLAMA_KEEP_ALIVE="24h"))
        arms = [connect(stack, name, ollama, options.model) for name in options.arms]
        transcripts = stack.enter_context(path.open("w"))
        for seed in range(1, options.seeds + 1):
            for scenario in options.scenario or known:
                for arm in arms:
                    runs.append(arm.play(scenario, seed))
                    print(json.dumps(asdict(runs[-1])), file=transcripts, flush=True)
                    print(f"seed {seed} {scenario:38}{arm.name:14}{runs[-1].ending}", flush=True)
    report(runs)


if __name__ == "__main__":
    main()
