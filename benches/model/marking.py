"""Says whether calls are the expected ones, and whether they fit their schemas."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bfcl import Expected, Json

TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Any


def calls_in(message: Json) -> list[Call]:
    """Arguments that are not JSON text become None, which nothing accepts."""
    calls = []
    for call in message.get("tool_calls") or []:
        try:
            arguments = json.loads(call["function"].get("arguments"))
        except (TypeError, ValueError):
            arguments = None
        calls.append(Call(call["function"].get("name", ""), arguments))
    return calls


def folded(text: str) -> str:
    """Without case, spaces and separators. A number keeps its sign and its point."""
    return re.sub(r"""[\s,/_*^'"]|(?<=\w)-|[.-](?!\d)""", "", text.casefold())


def matches(given: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return has_arguments(given, wanted)
    if isinstance(wanted, list):
        return isinstance(given, list) and len(given) == len(wanted) and all(map(matches, given, wanted))
    if isinstance(wanted, str):
        return isinstance(given, str) and folded(given) == folded(wanted)
    return isinstance(given, bool) == isinstance(wanted, bool) and bool(given == wanted)


def has_arguments(given: Any, accepted: Json) -> bool:
    if not isinstance(given, dict) or given.keys() - accepted.keys():
        return False
    choices = {key: value if isinstance(value, list) else [value] for key, value in accepted.items()}
    return all(
        any(matches(given[key], value) for value in values) if key in given else "" in values or not values
        for key, values in choices.items()
    )


def is_right(calls: list[Call], expected: list[Expected]) -> bool:
    """Whether the calls pair off with the expected ones, in any order."""
    if len(calls) != len(expected):
        return False
    return not calls or any(
        calls[0].name == one.name
        and has_arguments(calls[0].arguments, one.arguments)
        and is_right(calls[1:], expected[:index] + expected[index + 1 :])
        for index, one in enumerate(expected)
    )


def faults(value: Any, schema: Json, place: str = "arguments") -> Iterator[str]:
    """JSON Schema validation, for the keywords that assert something in these tasks."""
    kind = "integer" if isinstance(value, float) and value.is_integer() else TYPES.get(type(value), "null")
    if schema.get("type", kind) != kind and (schema["type"], kind) != ("number", "integer"):
        yield f"{place} is {kind}, not {schema['type']}"
    elif "enum" in schema and value not in schema["enum"]:
        yield f"{place} is not in its enum"
    elif kind in ("integer", "number") and value > schema.get("maximum", value):
        yield f"{place} is over its maximum"
    elif kind == "array":
        if not schema.get("minItems", 0) <= len(value) <= schema.get("maxItems", len(value)):
            yield f"{place} has the wrong length"
        for index, item in enumerate(value):
            yield from faults(item, schema.get("items", {}), f"{place}[{index}]")
    elif kind == "object":
        yield from (f"{place}.{key} is missing" for key in schema.get("required", []) if key not in value)
        for key, item in value.items():
            yield from faults(item, schema.get("properties", {}).get(key, {}), f"{place}.{key}")


def schema_fault(call: Call, functions: list[Json]) -> str | None:
    schema = next((one["parameters"] for one in functions if one["name"] == call.name), None)
    return f"{call.name} is not declared" if schema is None else next(faults(call.arguments, schema), None)


def has_warning(log_line: str) -> bool:
    return bool(re.search(r'\bwarnings="?[^"\s]*\binvalid_call\b', log_line))
