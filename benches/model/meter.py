"""Stands in front of a backend, and counts the requests and tokens that reach it."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from pathlib import Path

import requests
from rig import scripted
from rig.scripted import Exchange

INPUT_TOKENS = re.compile(r'"(?:prompt_tokens|prompt_eval_count)":\s*(\d+)')
OUTPUT_TOKENS = re.compile(r'"(?:completion_tokens|eval_count)":\s*(\d+)')
# Calls' ids are random, and no template here shows them to the model.
CALL_ID = re.compile(r'"(?:id|tool_call_id)": "[^"]*"')


@dataclass
class Cost:
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass
class Meter:
    """Equal requests get the same reply, which is kept in `folder`. So arms differ only where their requests do,
    never by the rounding that comes with the state of a prefix cache, and a run that was stopped soon catches up."""

    upstream: str
    folder: Path
    cost: Cost = field(default_factory=Cost)

    def __call__(self, exchange: Exchange) -> None:
        if not scripted.wire_of(exchange.path):
            status, text = self.forward(exchange)
            return exchange.reply(text.encode(), status)
        request = CALL_ID.sub("", json.dumps([exchange.path, json.loads(exchange.body)])).encode()
        kept = self.folder / hashlib.sha256(request).hexdigest()
        if not kept.exists():
            kept.write_text(json.dumps(self.forward(exchange)))
        status, text = json.loads(kept.read_text())
        self.cost.requests += 1
        self.cost.input_tokens += sum(map(int, INPUT_TOKENS.findall(text)))
        self.cost.output_tokens += sum(map(int, OUTPUT_TOKENS.findall(text)))
        exchange.reply(text.encode(), status)

    def forward(self, exchange: Exchange) -> tuple[int, str]:
        url, headers = self.upstream + exchange.path, {"content-type": "application/json"}
        response = requests.request(exchange.command, url, data=exchange.body, headers=headers, timeout=3600)
        return response.status_code, response.content.decode()
