"""Writes an OpenAI Responses reply."""

import time

from canaryone.model.usage import Usage
from canaryone.wire.decoding import Prose
from canaryone.wire.encoding import BlockEncoder, native_state, seal
from canaryone.wire.failures import openai_error
from canaryone.wire.memory import item_id_for
from canaryone.wire.model import Event, Failure, Json, Reasoning, Refusal, Reply, Request, Text, ToolCall
from canaryone.wire.sse import named_event
from canaryone.wire.tools import arguments_object, custom_input
from canaryone.wire.values import present

# For each kind of prose: the events of its text, the events of its part, and the name of its part's index.
_PROSE = {
    Text: ("response.output_text", "response.content_part", "content_index"),
    Refusal: ("response.refusal", "response.content_part", "content_index"),
    Reasoning: ("response.reasoning_summary_text", "response.reasoning_summary_part", "summary_index"),
}
# For each kind of call that streams: the events of its input, and the field that holds it.
_CALL_INPUTS = {
    "function_call": ("response.function_call_arguments", "arguments"),
    "custom_tool_call": ("response.custom_tool_call_input", "input"),
}


def encode_reply(reply: Reply, request: Request) -> Json:
    items = [_item(part, request, index) for index, part in enumerate(reply.parts)]
    return _response(request) | _outcome(reply, items)


class ResponsesEncoder(BlockEncoder):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._response = _response(request)
        self._items: list[Json] = []
        self._place: Json = {}  # The fields that tie an event to the open item.
        self._sequence = 0
        self._has_part = False

    def _start(self) -> None:
        self._send("response.created", response=self._response)
        self._ping()

    def _open(self, first: Event) -> None:
        item = _item(first, self._request, self._index)
        self._place = {"item_id": item["id"], "output_index": self._index}
        self._has_part = False
        empty: Json = {"content": [], "summary": [], "input": "", "status": "in_progress"}
        if item["type"] == "function_call":
            empty["arguments"] = ""
        item = present(
            **{key: empty.get(key, value) for key, value in item.items()} | {"encrypted_content": None}
        )
        self._send("response.output_item.added", output_index=self._index, item=item)

    def _delta(self, kind: Prose, text: str) -> None:
        text_events, part_events, index = _PROSE[kind]
        if not self._has_part:
            self._has_part = True
            self._place[index] = 0
            self._send(f"{part_events}.added", **self._place, part=_part(kind("")))
            if kind is Text:
                self._place["logprobs"] = []
        self._send(f"{text_events}.delta", **self._place, delta=text)

    def _close(self, part: Event) -> None:
        item = _item(part, self._request, self._index) | {"id": self._place["item_id"]}
        if item["type"] in _CALL_INPUTS:
            events, key = _CALL_INPUTS[item["type"]]
            self._send(f"{events}.delta", **self._place, delta=item[key])
            self._send(f"{events}.done", **self._place, name=item["name"], **{key: item[key]})
        elif self._has_part and not isinstance(part, ToolCall):
            text_events, part_events, _ = _PROSE[type(part)]
            key = "refusal" if isinstance(part, Refusal) else "text"
            self._send(f"{text_events}.done", **self._place, **{key: part.text})
            self._place.pop("logprobs", None)
            self._send(f"{part_events}.done", **self._place, part=_part(part))
        self._items.append(item)
        self._send("response.output_item.done", output_index=self._index, item=item)

    def _ping(self) -> None:
        # Codex counts only events, not comments, as a sign of life.
        self._send("response.in_progress", response=self._response)

    def _end(self, reply: Reply) -> None:
        response = self._response | _outcome(reply, self._items)
        self._send(f"response.{response['status']}", response=response)

    def _abort(self, failure: Failure) -> None:
        # The SDKs raise on the first event, and Codex reads the second.
        error = {"code": failure.code or "server_error", "message": failure.message}
        self._send("error", **error, param=None, **openai_error(failure))
        self._send("response.failed", response=self._response | {"status": "failed", "error": error})

    def _send(self, kind: str, **fields: object) -> None:
        self._out.append(named_event({"type": kind, "sequence_number": self._sequence, **fields}))
        self._sequence += 1


def _response(request: Request) -> Json:
    return {
        "id": f"resp_{request.id}",
        "object": "response",
        "created_at": int(time.time()),
        "model": request.model,
        "status": "in_progress",
        "output": [],
        "error": None,
        "incomplete_details": None,
        "parallel_tool_calls": request.parallel_tools is not False,
        "tool_choice": request.tool_choice or "auto",
        "tools": [],
        "usage": None,
    }


def _outcome(reply: Reply, items: list[Json]) -> Json:
    outcome = present(model=reply.model, status="completed", output=items, usage=_usage(reply.usage))
    if reply.stop == "length" or (reply.stop == "refusal" and not reply.refusal):
        reason = "max_output_tokens" if reply.stop == "length" else "content_filter"
        outcome |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    return outcome


def _item(part: Event, request: Request, index: int) -> Json:
    if isinstance(part, ToolCall):
        return _call(part, request, index)
    if not isinstance(part, Reasoning):
        head = {"type": "message", "id": item_id_for("msg", request, index)}
        return head | {"status": "completed", "role": "assistant", "content": [_part(part)]}
    item: Json = {"type": "reasoning", "id": item_id_for("rs", request, index)}
    item["summary"] = [_part(part)] if part.text else []
    if native := native_state(part, "openai-responses"):
        return item | native
    return item | {"encrypted_content": seal(part)}


def _part(part: Text | Refusal | Reasoning) -> Json:
    if isinstance(part, Refusal):
        return {"type": "refusal", "refusal": part.text}
    if isinstance(part, Reasoning):
        return {"type": "summary_text", "text": part.text}
    return {"type": "output_text", "text": part.text, "annotations": []}


def _call(call: ToolCall, request: Request, index: int) -> Json:
    tool = request.tool_for(call)
    named = present(name=tool.client_name or tool.name, namespace=tool.namespace)
    if tool.kind == "custom":
        prefix, fields = "ctc", {"type": "custom_tool_call", **named, "input": custom_input(call)}
    elif tool.kind == "tool_search":
        prefix = "tsc"
        fields = {"type": "tool_search_call", "execution": "client", "arguments": arguments_object(call)}
    else:
        prefix, fields = "fc", {"type": "function_call", **named, "arguments": call.arguments}
    return fields | {"id": item_id_for(prefix, request, index), "call_id": call.id, "status": "completed"}


def _usage(usage: Usage) -> Json | None:
    """Clients need every detail, so an unknown one shows as 0. The meter reads the provider's reply."""
    if usage.input is None or usage.output is None:
        return None
    return {
        "input_tokens": usage.input,
        "input_tokens_details": {
            "cached_tokens": usage.cache_read or 0,
            "cache_write_tokens": usage.cache_write or 0,
        },
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning or 0},
        "total_tokens": usage.input + usage.output,
    }
