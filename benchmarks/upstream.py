"""The model behind every side: an OpenAI Chat server in a process of its own.

Its reply says how much text it was sent, so a right reply shows that the whole request arrived.
"""

import asyncio
import sys
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import orjson
from aiohttp import web

from benchmarks.processes import free_port, listening, require, serving

Manner = Literal["instant", "paced", "late"]
"""A `paced` stream has CHUNKS chunks, 1 ms apart. A `late` reply starts after DELAY_MS."""

CHUNKS = 200
DELAY_MS = 100
MODEL = "gpt-4o-mini"
FAKE_KEY = "sk-benchmark-not-a-real-key"

_USAGE = {"prompt_tokens": 500, "completion_tokens": 200, "total_tokens": 700}


def answer(*texts: str) -> str:
    return f"Heard {sum(map(len, texts))} characters."


def paced_chunks(text: str) -> list[str]:
    return [text, *(f" word{number}" for number in range(1, CHUNKS))]


@dataclass(frozen=True)
class Upstream:
    port: int

    def url(self, manner: Manner = "instant") -> str:
        return f"http://127.0.0.1:{self.port}/{manner}/v1"

    def lane(self, manner: Manner = "instant") -> dict[str, Any]:
        return {"base_url": self.url(manner), "model": MODEL, "price": {"input": 0.15, "output": 0.6}}

    def calls(self) -> int:
        with urllib.request.urlopen(f"http://127.0.0.1:{self.port}/calls") as reply:
            return int(reply.read())

    @contextmanager
    def expecting(self, calls: int, side: str) -> Iterator[None]:
        before = self.calls()
        yield
        made = self.calls() - before
        require(made == calls, f"{side} made {made} calls to the model, not {calls}")


@contextmanager
def upstream() -> Iterator[Upstream]:
    port = free_port()
    with serving([sys.executable, "-m", __name__, str(port)], listening(port)):
        yield Upstream(port)


def _completion(kind: str, **fields: object) -> bytes:
    return orjson.dumps({"id": "chatcmpl-1", "object": kind, "created": 1, "model": MODEL, **fields})


def _event(**fields: object) -> bytes:
    return b"data: %s\n\n" % _completion("chat.completion.chunk", **fields)


def _texts(messages: list[dict[str, Any]]) -> Iterator[str]:
    for message in messages:
        content = message["content"]
        yield from [content] if isinstance(content, str) else (part["text"] for part in content)


class _Server:
    calls = 0

    async def count(self, _: web.Request) -> web.Response:
        return web.Response(text=str(self.calls))

    async def chat(self, request: web.Request) -> web.StreamResponse:
        body, manner = orjson.loads(await request.read()), request.match_info["manner"]
        text = answer(*_texts(body["messages"]))
        self.calls += 1
        if manner == "late":
            await asyncio.sleep(DELAY_MS / 1000)
        if body.get("stream"):
            return await self._stream(request, paced_chunks(text) if manner == "paced" else [text])
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        whole = _completion("chat.completion", choices=[choice], usage=_USAGE)
        return web.Response(body=whole, content_type="application/json")

    async def _stream(self, request: web.Request, chunks: list[str]) -> web.StreamResponse:
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for number, chunk in enumerate(chunks):
            if number:
                await asyncio.sleep(0.001)
            delta = {"content": chunk} if number else {"role": "assistant", "content": chunk}
            await response.write(_event(choices=[{"index": 0, "delta": delta, "finish_reason": None}]))
        stop = _event(choices=[{"index": 0, "delta": {}, "finish_reason": "stop"}])
        await response.write_eof(stop + _event(choices=[], usage=_USAGE) + b"data: [DONE]\n\n")
        return response


if __name__ == "__main__":
    server, app = _Server(), web.Application(client_max_size=1 << 26)
    app.add_routes([web.get("/calls", server.count), web.post("/{manner}/v1/chat/completions", server.chat)])
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, shutdown_timeout=0.1)
