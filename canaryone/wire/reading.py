"""What reading a client's request takes in every protocol."""

from collections.abc import Callable, Collection
from typing import Any

from canaryone.wire.memory import Memory
from canaryone.wire.model import Document, Json, JsonOutput, Request, Role, Tool, WireError
from canaryone.wire.tools import flat_name
from canaryone.wire.values import MALFORMED, maybe, need, shallow

SAMPLING = ("temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty")
ROLES: dict[str, Role] = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}


def read_request(
    body: Json, memory: Memory | None, fields: Collection[str], read: Callable[[Request], None]
) -> Request:
    """Read what all protocols share, let `read` do `fields`, and report every other field as dropped."""
    try:
        request = Request(maybe(body.get("model"), str) or "", [], stream=bool(body.get("stream")))
        request.sampling = {key: _number(body[key]) for key in SAMPLING if body.get(key) is not None}
        read(request)
        _check_tools(request)
        shallow(request.output and request.output.schema)
        drop_others(request, body, {"model", "stream", *SAMPLING, *fields})
    except MALFORMED as error:
        fault = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise WireError(f"The request is malformed ({fault}). Fix the client that sent it.") from error
    if memory:
        memory.restore_reasoning(request.messages)
    return request


def _number(value: Any) -> float:
    return value if isinstance(value, float) else need(value, int)


def drop_others(request: Request, source: Json, known: Collection[str], prefix: str = "") -> None:
    for key, value in source.items():
        if key not in known and value is not None and value != [] and value != {}:
            request.changes.append(f"dropped `{prefix}{key}`")


def stop_sequences(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else [need(text, str) for text in maybe(value, list) or ()]


def _check_tools(request: Request) -> None:
    by_name: dict[str, Tool] = {}
    for tool in request.tools:
        earlier = by_name.get(tool.name, tool)
        if earlier.namespace != tool.namespace:
            request.blockers.append(f"two tools would both be named `{tool.name}`")
        if tool.client_name:
            request.changes.append("renamed tools that have a namespace or a name that providers reject")
        if tool.kind == "custom":
            request.changes.append("sent free-text tools as functions, with no grammar enforced")
        by_name[tool.name] = tool
    request.tools = list(by_name.values())
    if request.forced_tool and request.forced_tool not in by_name:
        request.blockers.append(f"it forces the tool `{request.forced_tool}`, which the provider would lack")


def read_openai_settings(request: Request, body: Json) -> None:
    """The settings that Chat and Responses spell alike."""
    request.parallel_tools = maybe(body.get("parallel_tool_calls"), bool)
    request.cache_key = maybe(body.get("prompt_cache_key"), str)
    choice = body.get("tool_choice")
    if choice is None or choice in ("auto", "none", "required"):
        request.tool_choice = choice
        return
    kind = choice["type"]
    spec = choice.get(kind, choice)
    if kind == "allowed_tools":
        allowed = {_chosen_name(tool.get(tool["type"], tool)) for tool in spec["tools"]}
        request.tools = [tool for tool in request.tools if tool.name in allowed]
        request.tool_choice = "required" if spec.get("mode") == "required" else "auto"
        request.changes.append("sent only the tools that `tool_choice` allows")
    else:
        request.tool_choice, request.forced_tool = "required", _chosen_name(spec)


def _chosen_name(spec: Json) -> str:
    return flat_name(spec.get("name") or spec["type"], spec.get("namespace"))


def read_openai_format(request: Request, shape: Json | None) -> None:
    if not shape or shape["type"] == "text":
        return
    if shape["type"] == "json_object":
        request.output = JsonOutput()
    elif shape["type"] == "json_schema":
        spec = shape.get("json_schema", shape)
        name, strict = maybe(spec.get("name"), str), maybe(spec.get("strict"), bool)
        request.output = JsonOutput(need(spec["schema"], dict), name or "output", strict)
        drop_others(request, spec, ("type", "name", "schema", "strict"), "json_schema.")
    else:
        request.blockers.append(f"it asks for output of type `{shape['type']}`")


def read_openai_file(spec: Json) -> Document | None:
    """None for a file that is stored at the provider."""
    name = maybe(spec.get("filename"), str)
    if data := maybe(spec.get("file_data"), str):
        return Document(data if ":" in data[:8] else f"data:application/pdf;base64,{data}", name)
    return Document(url, name) if (url := maybe(spec.get("file_url"), str)) else None


def block_part(request: Request, kind: Any) -> None:
    request.blockers.append(f"it holds a part of type `{kind}` that only its own protocol can carry")
