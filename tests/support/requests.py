"""One request that uses every feature, in each client protocol; and one shaped like Codex's."""

from support.wire import CHAT, MESSAGES, RESPONSES

PIXEL = "iVBORw0KGgo="
SCHEMA = {"type": "object", "properties": {"x": {"type": "string"}}, "additionalProperties": False}
_URL = f"data:image/png;base64,{PIXEL}"
_SHARED = {"model": "claude-sonnet-5", "temperature": 0}


def _chat_content(text):
    return [{"type": "text", "text": text}, {"type": "image_url", "image_url": {"url": _URL}}]


def _responses_content(text):
    return [{"type": "input_text", "text": text}, {"type": "input_image", "image_url": _URL}]


def _messages_content(text):
    source = {"type": "base64", "media_type": "image/png", "data": PIXEL}
    return [{"type": "text", "text": text}, {"type": "image", "source": source}]


FULL = {
    CHAT: {
        **_SHARED,
        "messages": [
            {"role": "developer", "content": "Be brief."},
            {"role": "user", "content": _chat_content("Look.")},
            {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "{}"}}]},
            {"role": "tool", "tool_call_id": "a", "content": _chat_content("Shot.")},
            {"role": "system", "content": "It is Monday."},
        ],
        "tools": [
            {"type": "function", "function": {"name": "f", "description": "Does.", "parameters": SCHEMA}}
        ],
        "tool_choice": {"type": "function", "function": {"name": "f"}},
        "parallel_tool_calls": False,
        "max_completion_tokens": 99,
        "response_format": {"type": "json_schema", "json_schema": {"name": "output", "schema": SCHEMA}},
    },
    RESPONSES: {
        **_SHARED,
        "instructions": "Be brief.",
        "input": [
            {"role": "user", "content": _responses_content("Look.")},
            {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "a", "output": _responses_content("Shot.")},
            {"role": "developer", "content": "It is Monday."},
        ],
        "tools": [{"type": "function", "name": "f", "description": "Does.", "parameters": SCHEMA}],
        "tool_choice": {"type": "function", "name": "f"},
        "parallel_tool_calls": False,
        "max_output_tokens": 99,
        "text": {"format": {"type": "json_schema", "name": "output", "schema": SCHEMA}},
    },
    MESSAGES: {
        **_SHARED,
        "system": "Be brief.",
        "messages": [
            {"role": "user", "content": _messages_content("Look.")},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {}}]},
            {
                "role": "user",
                "content": [
                    {"type": "tool_result", "tool_use_id": "a", "content": _messages_content("Shot.")}
                ],
            },
            {"role": "system", "content": "It is Monday."},
        ],
        "tools": [{"name": "f", "description": "Does.", "input_schema": SCHEMA}],
        "tool_choice": {"type": "tool", "name": "f", "disable_parallel_tool_use": True},
        "max_tokens": 99,
        "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
    },
}

_EXEC = {
    "type": "custom",
    "name": "exec",
    "format": {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"},
}
CODEX = {
    "model": "gpt-6.3-astra",
    "store": False,
    "reasoning": {"effort": "medium"},
    "tools": [{"type": "tool_search", "execution": "client", "parameters": SCHEMA}],
    "input": [
        {
            "type": "additional_tools",
            "role": "developer",
            "tools": [
                {"type": "namespace", "name": "functions", "tools": [_EXEC]},
                {"type": "namespace", "name": "mcp__docs", "tools": [{"type": "function", "name": "find"}]},
            ],
        },
        {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": "Be brief."}]},
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
        {"type": "reasoning", "summary": [], "encrypted_content": "theirs"},
        {"type": "custom_tool_call", "call_id": "a", "name": "exec", "input": "ls()"},
        {
            "type": "function_call",
            "call_id": "b",
            "namespace": "mcp__docs",
            "name": "find",
            "arguments": "{}",
        },
        {"type": "custom_tool_call_output", "call_id": "a", "output": "a.txt"},
        {"type": "function_call_output", "call_id": "b", "output": ""},
    ],
}
