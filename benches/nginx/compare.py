"""Measures a release build beside nginx forwarding the same traffic unread.

The two take turns within one run, and each line gives the medians of several rounds after a warm-up.
"""

import argparse
import resource
import statistics

from rig import install, scripted, servers
from scenarios import SCENARIOS, Bench


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS), help=", ".join(SCENARIOS))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.scenarios) - set(SCENARIOS):
        parser.error(f"no such scenario: {', '.join(unknown)}")
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    binary = install.binary("--release")

    print("| Scenario | Unit | Proxy | nginx | Ratio |\n|---|---|---:|---:|---:|")
    for name in options.scenarios:
        unit, measure = SCENARIOS[name]
        with (
            scripted.serve(lambda exchange: exchange.reply({}, 404)) as backend,
            servers.proxy(backend.url, binary=binary) as proxy,
            servers.nginx(backend.server_port) as nginx,
        ):
            pair = [Bench(backend, proxy, converts=True), Bench(backend, nginx, converts=False)]
            rounds = [[measure(bench) for bench in pair] for _ in range(options.rounds + 1)][1:]
        ours, theirs = (statistics.median(figures) for figures in zip(*rounds, strict=True))
        # A difference of two latencies can be zero or less, so it has no ratio.
        ratio = "" if "added" in unit else f"{statistics.median(one / other for one, other in rounds):.2f}"
        print(f"| `{name}` | {unit} | {ours:.1f} | {theirs:.1f} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()
