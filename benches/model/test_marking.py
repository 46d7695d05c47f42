"""Run with `tests/rig/python -m pytest -p no:cacheprovider benches/model`. Needs no model and no download."""

from typing import Any

import pytest
from bfcl import Expected, json_schema
from marking import Call, calls_in, has_arguments, has_warning, is_right, matches, schema_fault


@pytest.mark.parametrize(
    ("given", "wanted"),
    [("new york, ny", "New York NY"), (2, 2.0), ([{"a": 1}], [{"a": [1, 2], "b": ["", 3]}])],
)
def test_equal_values(given: Any, wanted: Any) -> None:
    assert matches(given, wanted)


@pytest.mark.parametrize(
    ("given", "wanted"),
    [("2", 2), (1, True), ("-5", "5"), ("1.5", "15"), ([2, 1], [1, 2]), ([1], [1, 2]), (None, "")],
)
def test_different_values(given: Any, wanted: Any) -> None:
    assert not matches(given, wanted)


def test_only_optional_arguments_may_be_left_out_and_none_added() -> None:
    accepted = {"city": ["Oslo"], "unit": ["", "C"]}
    assert has_arguments({"city": "Oslo"}, accepted)
    assert not has_arguments({"unit": "C"}, accepted)
    assert not has_arguments({"city": "Oslo", "unit": "F"}, accepted)
    assert not has_arguments({"city": "Oslo", "day": 1}, accepted)


def test_calls_pair_off_in_any_order() -> None:
    expected = [Expected("f", {"n": [1, 2]}), Expected("f", {"n": [1]})]
    one, two = Call("f", {"n": 1}), Call("f", {"n": 2})
    assert is_right([one, two], expected) and is_right([two, one], expected) and is_right([], [])
    for calls in [[], [one], [two, two], [one, two, two], [one, Call("g", {"n": 2})]]:
        assert not is_right(calls, expected)
    assert not is_right([one], [])


def test_schemas_become_json_schema() -> None:
    pair = {"type": "tuple", "items": {"type": "float"}, "optional": True}
    assert json_schema({"type": "dict", "properties": {"type": pair, "optional": {"type": "any"}}}) == {
        "type": "object",
        "properties": {"type": {"type": "array", "items": {"type": "number"}}, "optional": {}},
    }


def test_schema_faults() -> None:
    properties = {"n": {"type": "integer"}, "tags": {"type": "array", "items": {"enum": ["a"]}}}
    functions = [{"name": "f", "parameters": {"type": "object", "properties": properties, "required": ["n"]}}]
    assert schema_fault(Call("f", {"n": 2.0, "tags": ["a"], "extra": 1}), functions) is None
    for arguments in [{}, {"n": True}, {"n": "2"}, {"n": 2.5}, {"n": None}, {"n": 1, "tags": ["b"]}]:
        assert schema_fault(Call("f", arguments), functions)
    assert schema_fault(Call("g", {"n": 1}), functions)
    assert schema_fault(calls_in({"tool_calls": [{"function": {"name": "f", "arguments": "{"}}]})[0], functions)


def test_a_warning_counts_only_in_its_field() -> None:
    assert has_warning('WARN turn id="a" warnings="overflow:1,invalid_call:2" ms=1')
    assert not has_warning('WARN turn id="a" warnings="overflow:1" replays="invalid_call"')
