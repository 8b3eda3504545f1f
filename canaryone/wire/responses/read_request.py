"""Reads an OpenAI Responses request."""

from typing import Any

from canaryone.wire import reading
from canaryone.wire.encoding import unseal
from canaryone.wire.memory import Memory
from canaryone.wire.model import (
    Content,
    Image,
    Json,
    Message,
    Part,
    Reasoning,
    Request,
    Text,
    Tool,
    ToolCall,
    ToolResult,
)
from canaryone.wire.tools import custom_arguments, custom_tool, flat_name, function_tool
from canaryone.wire.values import maybe, need, objects, shallow, to_text

CALLS = ("function_call", "custom_tool_call", "tool_search_call")
_FIELDS = (
    *("input", "instructions", "tools", "tool_choice", "parallel_tool_calls", "max_output_tokens", "text"),
    *("reasoning", "prompt_cache_key", "previous_response_id", "store", "include"),
)
_SERVER_STATE = ("conversation", "prompt", "background")
_SERVER_ITEMS = (
    *("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call"),
    *("mcp_call", "mcp_list_tools"),
)


def decode_request(body: Json, memory: Memory | None = None) -> Request:
    return reading.read_request(
        body, memory, _FIELDS, lambda request: _read(request, body, memory or Memory())
    )


def _read(request: Request, body: Json, memory: Memory) -> None:
    request.tools = _tools(request, body.get("tools"))
    _read_conversation(request, body, memory)
    reading.read_openai_settings(request, body)
    text, reasoning = body.get("text") or {}, body.get("reasoning") or {}
    reading.read_openai_format(request, text.get("format"))
    reading.drop_others(request, text, ("format",), "text.")
    request.effort = maybe(reasoning.get("effort"), str)
    reading.drop_others(request, reasoning, ("effort",), "reasoning.")
    request.max_tokens = maybe(body.get("max_output_tokens"), int)
    for extra in maybe(body.get("include"), list) or ():
        if extra != "reasoning.encrypted_content":
            request.changes.append(f"dropped `include: {extra}`")
    request.blockers.extend(
        f"it uses `{key}`, which lives at the provider" for key in _SERVER_STATE if body.get(key)
    )


def _read_conversation(request: Request, body: Json, memory: Memory) -> None:
    if previous := body.get("previous_response_id"):
        request.messages = memory.conversation(need(previous, str)) or []
        if not request.messages:
            request.blockers.append("its `previous_response_id` names no stored reply of this trial")
    items = body.get("input")
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else objects(items):
        _read_item(request, item, memory)
    if body.get("store") is not False:
        request.history = list(request.messages)
    # Instructions hold for one request only, so they stay out of the history.
    if instructions := body.get("instructions"):
        request.messages.insert(0, Message("system", [Text(need(instructions, str))]))


def _read_item(request: Request, item: Json, memory: Memory) -> None:
    kind = item.get("type") or ("message" if "role" in item else "item_reference")
    if kind == "message":
        role, content = reading.ROLES[item["role"]], _content(request, item["content"])
        if role == "assistant":
            _add_to_assistant(request, *content)
        else:
            request.messages.append(Message(role, list(content)))
    elif kind in CALLS:
        name, arguments = call_parts(item)
        _add_to_assistant(request, ToolCall(need(item["call_id"], str), name, arguments or "{}"))
    elif kind in ("function_call_output", "custom_tool_call_output", "tool_search_output"):
        output = _found_tools(request, item) if "tools" in item else _content(request, item["output"])
        request.messages.append(Message("user", [ToolResult(need(item["call_id"], str), output)]))
    elif kind == "reasoning":
        _add_to_assistant(request, _reasoning(item, memory))
    elif kind == "additional_tools":
        request.tools.extend(_tools(request, item["tools"]))
    elif kind == "item_reference":
        if part := memory.item(item["id"]):
            _add_to_assistant(request, part)
        else:
            request.blockers.append("an `item_reference` names no stored item of this trial")
    elif kind in _SERVER_ITEMS:
        request.changes.append(f"dropped an earlier `{kind}` item")
    else:
        reading.block_part(request, kind)


def _add_to_assistant(request: Request, *parts: Part) -> None:
    """One assistant turn is a run of items here."""
    if not request.messages or request.messages[-1].role != "assistant":
        request.messages.append(Message("assistant", []))
    request.messages[-1].parts.extend(parts)


def call_parts(item: Json) -> tuple[str, str]:
    """The name and arguments of any of the `CALLS`, as a function would have them."""
    if item["type"] == "tool_search_call":
        return "tool_search", to_text(item["arguments"])
    name = flat_name(item["name"], item.get("namespace"))
    if item["type"] == "custom_tool_call":
        return name, custom_arguments(item["input"])
    return name, maybe(item.get("arguments"), str) or ""


def reasoning_text(item: Json) -> str:
    return "\n\n".join(part["text"] for part in objects(item.get("summary") or item.get("content")))


def _reasoning(item: Json, memory: Memory) -> Reasoning:
    if token := maybe(item.get("encrypted_content"), str):
        return unseal(token) or Reasoning(reasoning_text(item), "openai-responses", shallow(item))
    stored = memory.item(item.get("id") or "")
    return stored if isinstance(stored, Reasoning) else Reasoning(reasoning_text(item))


def _content(request: Request, content: Any) -> list[Content]:
    if isinstance(content, str):
        return [Text(content)]
    parts: list[Content] = []
    for part in objects(content):
        kind = part["type"]
        if kind in ("input_text", "output_text", "text", "refusal"):
            parts.append(Text(need(part["refusal" if kind == "refusal" else "text"], str)))
        elif kind == "input_image" and part.get("image_url"):
            parts.append(Image(need(part["image_url"], str), maybe(part.get("detail"), str)))
        elif kind == "input_file" and (document := reading.read_openai_file(part)):
            parts.append(document)
        else:
            reading.block_part(request, kind)
    return parts


def _found_tools(request: Request, item: Json) -> list[Content]:
    found = _tools(request, item["tools"])
    request.tools.extend(found)
    return [Text(f"Tools that can now be called: {', '.join(tool.name for tool in found) or 'none'}.")]


def _tools(request: Request, specs: Any, namespace: str | None = None) -> list[Tool]:
    tools: list[Tool] = []
    for spec in objects(specs):
        kind = spec["type"]
        if spec.get("defer_loading"):
            request.changes.append("dropped `tools[].defer_loading`")
        if kind == "function":
            tools.append(function_tool(spec, spec.get("parameters"), namespace))
        elif kind == "custom":
            tools.append(custom_tool(spec, namespace))
        elif kind == "namespace":
            members = _tools(request, spec["tools"], need(spec["name"], str))
            if members and spec.get("description"):
                members[0].description = f"{spec['description']}\n\n{members[0].description}"
            tools.extend(members)
        elif kind == "tool_search" and spec.get("execution") == "client":
            tools.append(function_tool({**spec, "name": kind}, spec.get("parameters")))
            tools[-1].kind = "tool_search"
        else:
            request.changes.append(f"dropped the provider's own tool `{kind}`")
    return tools
