"""Some hosts number tool calls from 0 on every turn, and Claude Code discards a call whose id it has seen."""

import re
from typing import Any

from canaryone.wire.model import Request, ToolCall
from canaryone.wire.values import need

_SUFFIX = re.compile(r"__c1_[0-9a-f]{8}$")


def unique_id(call_id: str, request: Request) -> str:
    parts = (part for message in request.messages for part in message.parts)
    used = any(isinstance(part, ToolCall) and part.id == call_id for part in parts)
    return f"{call_id}__c1_{request.id[-8:]}" if used else call_id


def original_id(call_id: Any) -> str:
    """The id as the provider gave it, which some models' templates depend on."""
    return _SUFFIX.sub("", need(call_id, str))
