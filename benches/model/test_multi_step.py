"""The parts of the multi-step benchmark that its figures rest on."""

import json
from pathlib import Path

import pytest
import requests
from meter import Cost, Meter
from multi_step import interval
from rig import scripted


def test_the_interval_is_wilsons() -> None:
    assert interval(0.5, 10) == pytest.approx((0.237, 0.763), abs=0.001)
    assert interval(0, 26) == pytest.approx((0, 0.129), abs=0.001)


def test_a_repeated_request_is_counted_but_not_sent(tmp_path: Path) -> None:
    seen: list[int] = []

    def answer(exchange: scripted.Exchange) -> None:
        seen.append(json.loads(exchange.body)["seed"])
        exchange.reply({"usage": {"prompt_tokens": 7, "completion_tokens": len(seen)}})

    with scripted.serve(answer) as backend:
        meter = Meter(backend.url, tmp_path)
        with scripted.serve(meter) as front:
            for seed, call in [(1, "a"), (1, "b"), (2, "a")]:
                body = {"seed": seed, "messages": [{"tool_call_id": call}]}
                requests.post(f"{front.url}/v1/chat/completions", json=body, timeout=60).raise_for_status()
    assert seen == [1, 2] and meter.cost == Cost(requests=3, input_tokens=21, output_tokens=4)
