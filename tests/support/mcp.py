"""An MCP server with one tool, `lookup`."""

import json

MCP_SERVER = """
    import json, sys

    tool = {"name": "lookup", "description": "Look.", "inputSchema": {"type": "object", "properties": {}}}
    for message in map(json.loads, sys.stdin):
        version = message.get("params", {}).get("protocolVersion")
        result = {
            "initialize": {
                "protocolVersion": version,
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "notes", "version": "1"},
            },
            "tools/list": {"tools": [tool]},
            "tools/call": {"content": [{"type": "text", "text": "FROM-THE-MCP-SERVER"}]},
        }.get(message["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        if "id" in message:
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
"""


def codex_server(name, server):
    return f"[mcp_servers.{name}]\n" + "".join(
        f"{key} = {json.dumps(value)}\n" for key, value in server.items()
    )
