"""The official SDKs as clients, answered in process by a function from request body to served reply."""

import functools
import json
from dataclasses import dataclass

import anthropic
import httpx2
import openai
from support.wire import CHAT, MESSAGES, RESPONSES

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


@dataclass
class Seen:
    text: str
    calls: list  # (id, name, arguments as JSON text)
    input: int
    output: int
    echo: list  # What a usual client adds to its history.
    raw: object


class Relay(httpx2.BaseTransport):
    answer = None

    def handle_request(self, request):
        content_type, body, *status = self.answer(json.loads(request.read()))
        return httpx2.Response(*status or [200], headers={"content-type": content_type}, content=body)


RELAY = Relay()


@functools.cache
def sdk(make):
    client = httpx2.Client(transport=RELAY)
    return make(api_key="fake", base_url="http://127.0.0.1", max_retries=0, http_client=client)


def read_with_sdk(protocol, stream, answer, history=({"role": "user", "content": "Hi"},), model="model"):
    RELAY.answer = answer
    return {CHAT: _chat, RESPONSES: _responses, MESSAGES: _messages}[protocol](stream, list(history), model)


def results_for(protocol, outputs):
    """The history entries that answer the calls with these ids."""
    if protocol == CHAT:
        return [{"role": "tool", "tool_call_id": key, "content": text} for key, text in outputs.items()]
    if protocol == RESPONSES:
        return [
            {"type": "function_call_output", "call_id": key, "output": text} for key, text in outputs.items()
        ]
    blocks = [{"type": "tool_result", "tool_use_id": key, "content": text} for key, text in outputs.items()]
    return [{"role": "user", "content": blocks}]


def _chat(stream, history, model):
    api = sdk(openai.OpenAI).chat.completions
    tools = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]
    options = {"model": model, "messages": history, "tools": tools}
    if stream:
        with api.stream(**options, stream_options={"include_usage": True}) as events:
            raw = events.get_final_completion()
    else:
        raw = api.create(**options)
    message = raw.choices[0].message
    calls = [(call.id, call.function.name, call.function.arguments) for call in message.tool_calls or ()]
    # Only the standard fields, as most frameworks do.
    sent = [{"id": i, "type": "function", "function": {"name": n, "arguments": a}} for i, n, a in calls]
    echo = {"role": "assistant", "content": message.content, "tool_calls": sent}
    tokens = (raw.usage.prompt_tokens, raw.usage.completion_tokens) if raw.usage else (0, 0)
    return Seen(message.content or "", calls, *tokens, [echo], raw)


def _responses(stream, history, model):
    api = sdk(openai.OpenAI).responses
    tools = [{"type": "function", "name": "weather", "parameters": CITY}]
    options = {"model": model, "input": history, "tools": tools}
    if stream:
        with api.stream(**options) as events:
            deltas = "".join(event.delta for event in events if event.type == "response.output_text.delta")
            raw = events.get_final_response()
        assert deltas == raw.output_text
    else:
        raw = api.create(**options)
    calls = [(item.call_id, item.name, item.arguments) for item in raw.output if item.type == "function_call"]
    tokens = (raw.usage.input_tokens, raw.usage.output_tokens) if raw.usage else (0, 0)
    return Seen(raw.output_text, calls, *tokens, raw.output, raw)


def _messages(stream, history, model):
    api = sdk(anthropic.Anthropic).messages
    tools = [{"name": "weather", "input_schema": CITY}]
    options = {"model": model, "max_tokens": 2000, "messages": history, "tools": tools}
    if stream:
        with api.stream(**options) as events:
            raw = events.get_final_message()
    else:
        raw = api.create(**options)
    text = "".join(block.text for block in raw.content if block.type == "text")
    calls = [(b.id, b.name, json.dumps(b.input)) for b in raw.content if b.type == "tool_use"]
    usage = raw.usage
    tokens = (
        usage.input_tokens + (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)
    )
    return Seen(
        text, calls, tokens, usage.output_tokens, [{"role": "assistant", "content": raw.content}], raw
    )
