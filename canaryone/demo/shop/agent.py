"""A shop's support agent. It reads a customer's message on stdin and prints its answer."""

import json
import os
import sys
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

HERE = Path(__file__).parent
MAX_TURNS = 8


def look_up_order(order: str) -> str:
    """Get an order's item, price, status and history."""
    orders = json.loads((HERE / "orders.json").read_bytes())
    return json.dumps(orders.get(order, "There is no such order."))


def read_policy(order: str) -> str:
    """Get the refund policy that applies to an order."""
    return (HERE / "policy.md").read_text(encoding="utf-8")


def refund(order: str) -> str:
    """Pay an order back in full."""
    with (HERE / "refunds.txt").open("a", encoding="utf-8") as ledger:
        print(order, file=ledger)
    return f"Order {order} was refunded."


TOOLS = {tool.__name__: tool for tool in (look_up_order, read_policy, refund)}
PARAMETERS = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}


def ask_model(messages: list[dict[str, Any]]) -> Any:
    tools = [
        {
            "type": "function",
            "function": {"name": name, "description": tool.__doc__, "parameters": PARAMETERS},
        }
        for name, tool in TOOLS.items()
    ]
    # canaryone points these two variables at its proxy, where any OpenAI SDK would find them too.
    url, key = urlsplit(os.environ["OPENAI_BASE_URL"]), os.environ["OPENAI_API_KEY"]
    connection = HTTPConnection(url.netloc)
    connection.request(
        "POST",
        f"{url.path}/chat/completions",
        json.dumps({"model": "support", "messages": messages, "tools": tools}),
        {"Authorization": f"Bearer {key}", "Content-Type": "application/json"},
    )
    response = connection.getresponse()
    if response.status != 200:
        sys.exit(f"The model answered {response.status}: {response.read().decode()}")
    return json.load(response)["choices"][0]["message"]


def answer(question: str) -> str:
    system = (HERE / "prompts/system.md").read_text(encoding="utf-8")
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    for _ in range(MAX_TURNS):
        reply = ask_model(messages)
        if not reply.get("tool_calls"):
            return str(reply["content"])
        messages.append(reply)
        for call in reply["tool_calls"]:
            result = TOOLS[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    sys.exit(f"No answer after {MAX_TURNS} turns.")


if __name__ == "__main__":
    print(answer(sys.stdin.read()))
