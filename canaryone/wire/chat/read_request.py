"""Reads a Chat Completions request."""

from typing import Any

from canaryone.wire import reading
from canaryone.wire.memory import Memory
from canaryone.wire.model import (
    Content,
    Image,
    Json,
    Message,
    Part,
    Reasoning,
    Refusal,
    Request,
    Text,
    ToolCall,
    ToolResult,
)
from canaryone.wire.tools import custom_arguments, custom_tool, flat_name, function_tool
from canaryone.wire.values import dig, label, maybe, need, objects

_FIELDS = (
    *("messages", "tools", "tool_choice", "parallel_tool_calls", "max_tokens", "max_completion_tokens"),
    *("stop", "response_format", "reasoning_effort", "prompt_cache_key", "stream_options", "n"),
)
_MESSAGE_FIELDS = frozenset(
    ("role", "content", "tool_calls", "tool_call_id", "refusal", "reasoning", "reasoning_content")
)


def decode_request(body: Json, memory: Memory | None = None) -> Request:
    return reading.read_request(body, memory, _FIELDS, lambda request: _read(request, body))


def _read(request: Request, body: Json) -> None:
    request.messages = [_message(request, message) for message in need(body["messages"], list)]
    for tool in objects(body.get("tools")):
        if (kind := tool.get("type", "function")) == "function":
            request.tools.append(function_tool(tool["function"], tool["function"].get("parameters")))
        elif kind == "custom":
            request.tools.append(custom_tool(tool["custom"]))
        else:
            request.changes.append(f"dropped the provider's own tool `{kind}`")
    reading.read_openai_settings(request, body)
    reading.read_openai_format(request, body.get("response_format"))
    request.max_tokens = maybe(body.get("max_completion_tokens") or body.get("max_tokens"), int)
    request.stop = reading.stop_sequences(body.get("stop"))
    request.effort = maybe(body.get("reasoning_effort"), str)
    request.stream_usage = bool(dig(body, "stream_options", "include_usage"))
    if body.get("n") not in (None, 1):
        request.blockers.append("it asks for several choices with `n`")
    request.blockers.extend(f"it uses `{key}`" for key in ("functions", "audio") if body.get(key))


def _message(request: Request, message: Json) -> Message:
    role = message["role"]
    if not _MESSAGE_FIELDS.issuperset(message):
        reading.drop_others(request, message, _MESSAGE_FIELDS, "messages[].")
    content = _content(request, message.get("content"))
    if role == "tool":
        return Message("user", [ToolResult(need(message["tool_call_id"], str), content)])
    if role == "function":
        request.blockers.append("it uses `functions`")
        return Message("user", list(content))
    if role != "assistant":
        return Message(reading.ROLES[role], list(content))
    parts: list[Part] = []
    if reasoning := label(message.get("reasoning_content") or message.get("reasoning")):
        parts.append(Reasoning(reasoning))
    parts.extend(content)
    if refusal := message.get("refusal"):
        parts.append(Refusal(need(refusal, str)))
    parts.extend(map(_call, objects(message.get("tool_calls"))))
    return Message("assistant", parts)


def _call(call: Json) -> ToolCall:
    if custom := call.get("custom"):
        return ToolCall(need(call["id"], str), flat_name(custom["name"]), custom_arguments(custom["input"]))
    function = call["function"]
    arguments = maybe(function.get("arguments"), str) or "{}"
    return ToolCall(need(call["id"], str), flat_name(function["name"]), arguments)


def _content(request: Request, content: Any) -> list[Content]:
    if isinstance(content, str):
        return [Text(content)]
    parts: list[Content] = []
    for part in objects(content):
        kind = part["type"]
        request.cache = request.cache or "cache_control" in part
        if kind in ("text", "refusal"):
            parts.append(Text(need(part[kind], str)))
        elif kind == "image_url":
            image = part[kind] if isinstance(part[kind], dict) else {"url": part[kind]}
            parts.append(Image(need(image["url"], str), maybe(image.get("detail"), str)))
        elif kind == "file" and (document := reading.read_openai_file(part["file"])):
            parts.append(document)
        else:
            reading.block_part(request, kind)
    return parts
