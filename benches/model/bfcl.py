"""Tasks from the Berkeley Function Calling Leaderboard (BFCL).

The data is the work of the Gorilla project at UC Berkeley and its contributors, under Apache-2.0:
https://github.com/ShishirPatil/gorilla. It is read from their `bfcl-eval` wheel, which is never installed.
"""

import hashlib
import itertools
import json
import random
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rig.install import CACHE, run

VERSION = "2026.3.23"
SHA256 = "3bb6dfa5f0c68ad403c9ec50b00db2bb3b4cc9b38ab1ff33f48fe30d853d3a0a"
KINDS = ["simple", "multiple", "parallel", "live_simple", "irrelevance"]
TYPES = {"dict": "object", "float": "number", "tuple": "array"}
Json = dict[str, Any]


@dataclass(frozen=True)
class Expected:
    """A call. Each argument has a list of accepted values, in which "" means that it may be left out."""

    name: str
    arguments: Json


@dataclass(frozen=True)
class Task:
    id: str
    kind: str
    messages: list[Json]
    functions: list[Json]
    expected: list[Expected]


def wheel() -> Path:
    path = CACHE / f"bfcl_eval-{VERSION}-py3-none-any.whl"
    if not path.exists():
        run(sys.executable, "-m", "pip", "download", "--no-deps", "-d", CACHE, f"bfcl-eval=={VERSION}")
    if hashlib.sha256(path.read_bytes()).hexdigest() != SHA256:
        raise RuntimeError(f"{path} has the wrong checksum; delete it and run again")
    return path


def tool_name(name: str) -> str:
    """The chat APIs allow no dots in a name."""
    return name.replace(".", "_")


def json_schema(source: Json) -> Json:
    """BFCL writes Python's type names, and has an `optional` keyword of its own."""
    schema = {key: value for key, value in source.items() if key != "optional"}
    if schema.get("type") == "any":
        del schema["type"]
    elif "type" in schema:
        schema["type"] = TYPES.get(schema["type"], schema["type"])
    if "properties" in schema:
        schema["properties"] = {name: json_schema(one) for name, one in schema["properties"].items()}
    if "items" in schema:
        schema["items"] = json_schema(schema["items"])
    if schema.get("type") == "array" and "enum" in schema:
        # These are the choices for an item: no array could equal one of them.
        schema["items"] = {**schema.get("items", {}), "enum": schema.pop("enum")}
    return schema


def load(kind: str) -> list[Task]:
    file = f"BFCL_v4_{'simple_python' if kind == 'simple' else kind}.json"
    with zipfile.ZipFile(wheel()) as archive:
        rows = archive.read(f"bfcl_eval/data/{file}").splitlines()
        keys = [] if kind == "irrelevance" else archive.read(f"bfcl_eval/data/possible_answer/{file}").splitlines()
    answers = {key["id"]: key["ground_truth"] for key in map(json.loads, keys)}
    tasks = []
    for row in map(json.loads, rows):
        functions = [
            {**one, "name": tool_name(one["name"]), "parameters": json_schema(one["parameters"])}
            for one in row["function"]
        ]
        calls = answers[row["id"]] if answers else []
        expected = [Expected(tool_name(name), arguments) for call in calls for name, arguments in call.items()]
        tasks.append(Task(row["id"], kind, row["question"][0], functions, expected))
    return tasks


def sample(count: int, seed: int) -> list[Task]:
    """Takes from each kind in turn, so a seed's smaller sample is the start of its larger one."""
    shuffler, piles = random.Random(seed), [load(kind) for kind in KINDS]
    for pile in piles:
        shuffler.shuffle(pile)
    tasks = list(itertools.chain.from_iterable(zip(*piles, strict=False)))
    if not 1 <= count <= len(tasks):
        raise ValueError(f"the number of tasks must be from 1 to {len(tasks)}")
    return tasks[:count]
