"""An MCP server on standard input and output, whose one tool multiplies two numbers."""

import json
import sys

NUMBER = {"type": "integer"}
SCHEMA = {"type": "object", "properties": {"a": NUMBER, "b": NUMBER}, "required": ["a", "b"]}
TOOL = {"name": "multiply", "description": "Multiplies.", "inputSchema": SCHEMA, "annotations": {"readOnlyHint": True}}


def answer(method, params):
    match method:
        case "initialize":
            server = {"name": "sums", "version": "1"}
            version = params["protocolVersion"]
            return {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": server}}
        case "tools/list":
            return {"result": {"tools": [TOOL]}}
        case "tools/call":
            product = params["arguments"]["a"] * params["arguments"]["b"]
            return {"result": {"content": [{"type": "text", "text": f"result-{product}"}]}}
    return {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = answer(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
