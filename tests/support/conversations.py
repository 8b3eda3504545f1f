"""Conversations as an agent would hold them, resending the history on every call."""

import itertools
import json

from canaryone.judge.transcript import build_transcript
from canaryone.wire.codec import client_codec_for
from canaryone.wire.model import Failure, Message, Reply, Request, Text, Tool, ToolCall, ToolResult

_ids = itertools.count()


class Conversation:
    def __init__(self, prompt="Fix it.", system="Be careful.", tools=("shell",), protocol=None, log=None):
        self.system, self.tools, self.protocol = system, tools, protocol or "openai-chat"
        self.history = [Message("user", [Text(prompt)])]
        self.log = [] if log is None else log

    def send(self, reply):
        system = [Message("system", [Text(self.system)])] if self.system else []
        request = Request("m", system + self.history, [Tool(name) for name in self.tools], max_tokens=100)
        body, _ = client_codec_for(self.protocol).encode_request(request)
        self.log.append((self.protocol, body, reply))
        return self

    def use(self, command, result, failed=False, before=()):
        call = ToolCall(f"call_{next(_ids)}", "shell", json.dumps({"command": command}))
        self.send(Reply([*before, call], "tool_use"))
        content = [Text(result)] if isinstance(result, str) else result
        self.history += [
            Message("assistant", [call]),
            Message("user", [ToolResult(call.id, content, failed)]),
        ]
        return self

    def say(self, text):
        self.send(Reply([Text(text)]))
        self.history.append(Message("assistant", [Text(text)]))
        return self

    def hear(self, text):
        self.history.append(Message("user", [Text(text)]))
        return self

    def fail(self, message="Overloaded"):
        return self.send(Reply(stop="error", error=Failure(message, status=529)))

    @property
    def transcript(self):
        return build_transcript(self.log)
