"""An MCP server on standard input and output, whose last tool multiplies two numbers.

Its argument is how many tools it has, one by default. The others are only there to take up room.
"""

import itertools
import json
import sys
from typing import Any

Json = dict[str, Any]

NUMBER = {"type": "integer"}
SCHEMA = {"type": "object", "properties": {"a": NUMBER, "b": NUMBER}, "required": ["a", "b"]}
TOOL = {"name": "multiply", "description": "Multiplies.", "inputSchema": SCHEMA, "annotations": {"readOnlyHint": True}}
VERBS = "list get create update delete archive restore export import share lock copy move rename".split()  # noqa: SIM905
NOUNS = "issue branch invoice ticket event page user team label report alert order note board".split()  # noqa: SIM905


def command(count: int = 1) -> list[str]:
    return [sys.executable, __file__, str(count)]


def filler(verb: str, noun: str) -> Json:
    """About as large as the average tool of a public server."""
    properties = {
        key: {"type": "string", "description": f"The {key} of the {noun} to {verb}, exactly as the service shows it."}
        for key in ["id", "owner", "workspace", "revision", "region"]
    }
    about = f"Asks the service to {verb} one {noun}. It needs the right to do so, and fails if the {noun} is in use."
    schema = {"type": "object", "properties": properties, "required": ["id"]}
    return {"name": f"{verb}_{noun}", "description": about, "inputSchema": schema}


def answer(method: str, params: Json, count: int) -> Json:
    match method:
        case "initialize":
            server = {"name": "sums", "version": "1"}
            version = params["protocolVersion"]
            return {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": server}}
        case "tools/list":
            others = [filler(verb, noun) for verb, noun in itertools.product(VERBS, NOUNS)]
            return {"result": {"tools": [*others[: count - 1], TOOL]}}
        case "tools/call":
            product = params["arguments"]["a"] * params["arguments"]["b"]
            return {"result": {"content": [{"type": "text", "text": f"result-{product}"}]}}
    return {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = answer(request["method"], request.get("params", {}), int(sys.argv[1]) if sys.argv[1:] else 1)
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
