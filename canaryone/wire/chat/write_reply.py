"""Writes a Chat Completions reply."""

import time
from collections.abc import Iterable

import orjson

from canaryone.model.usage import Usage
from canaryone.wire.chat.write_request import attach_state
from canaryone.wire.encoding import native_state
from canaryone.wire.failures import openai_error
from canaryone.wire.model import Event, Json, Reasoning, Refusal, Reply, Request, Text, ToolCall
from canaryone.wire.sse import data_event
from canaryone.wire.tools import custom_input
from canaryone.wire.values import present

_FIELDS = {Text: "content", Reasoning: "reasoning_content", Refusal: "refusal"}


def encode_reply(reply: Reply, request: Request) -> Json:
    calls = [_call(call, request) for call in reply.tool_calls]
    message: Json = {
        "role": "assistant",
        "content": reply.text or (None if calls or reply.refusal else ""),
        "refusal": reply.refusal or None,
        **present(reasoning_content=reply.reasoning or None, tool_calls=calls or None),
    }
    for part in reply.parts:
        if isinstance(part, Reasoning):
            attach_state(message, native_state(part, "openai-chat"), calls)
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _finish_reason(reply)}
    head = _head(request, "chat.completion", reply.model)
    return head | present(choices=[choice], usage=_usage(reply.usage))


class ChatEncoder:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._head = _head(request, "chat.completion.chunk")
        # All chunks open alike, and this runs for each of them.
        self._opening = b'data: %b,"choices":[{"index":0,"delta":' % orjson.dumps(self._head)[:-1]
        self._started = False
        self._calls = 0
        self._call_extras: Json = {}

    def feed(self, events: Iterable[Event]) -> bytes:
        return b"".join([self._begin() + self._chunk(delta) for delta in map(self._delta, events) if delta])

    def ping(self) -> bytes:
        return self._begin() + b": keep-alive\n\n"

    def finish(self, reply: Reply) -> bytes:
        if reply.error:
            return data_event(openai_error(reply.error))
        ending = self._begin() + self._chunk({}, orjson.dumps(_finish_reason(reply)))
        if self._request.stream_usage and (usage := _usage(reply.usage)):
            ending += data_event(self._head | {"choices": [], "usage": usage})
        return ending + b"data: [DONE]\n\n"

    def _delta(self, event: Event) -> Json:
        if isinstance(event, ToolCall):
            extra = self._call_extras.get(str(self._calls))
            call = _call(event, self._request) | present(index=self._calls, extra_content=extra)
            self._calls += 1
            return {"tool_calls": [call]}
        delta = {_FIELDS[type(event)]: event.text} if event.text else {}
        if isinstance(event, Reasoning) and (state := native_state(event, "openai-chat")):
            attach_state(delta, state, [])
            self._call_extras |= state.get("call_extras", {})
        return delta

    def _begin(self) -> bytes:
        if self._started:
            return b""
        self._started = True
        return self._chunk({"role": "assistant"})

    def _chunk(self, delta: Json, reason: bytes = b"null") -> bytes:
        return b'%b%b,"finish_reason":%b}]}\n\n' % (self._opening, orjson.dumps(delta), reason)


def _head(request: Request, kind: str, model: str | None = None) -> Json:
    return {
        "id": f"chatcmpl-{request.id}",
        "object": kind,
        "created": int(time.time()),
        "model": model or request.model,
    }


def _call(call: ToolCall, request: Request) -> Json:
    tool = request.tool_for(call)
    name = tool.client_name or tool.name
    if tool.kind == "custom":
        return {"id": call.id, "type": "custom", "custom": {"name": name, "input": custom_input(call)}}
    return {"id": call.id, "type": "function", "function": {"name": name, "arguments": call.arguments}}


def _finish_reason(reply: Reply) -> str:
    if reply.stop == "length":
        return "length"
    if reply.stop == "refusal" and not reply.refusal:
        return "content_filter"
    return "tool_calls" if reply.tool_calls else "stop"


def _usage(usage: Usage) -> Json | None:
    if usage.input is None or usage.output is None:
        return None
    cache = present(cached_tokens=usage.cache_read, cache_write_tokens=usage.cache_write)
    return present(
        prompt_tokens=usage.input,
        completion_tokens=usage.output,
        total_tokens=usage.input + usage.output,
        prompt_tokens_details=cache or None,
        completion_tokens_details=present(reasoning_tokens=usage.reasoning) or None,
    )
