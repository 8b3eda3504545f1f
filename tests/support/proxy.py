"""A running lane proxy with one trial's access to it, in front of a scripted provider."""

import asyncio
import json
from contextlib import AsyncExitStack
from dataclasses import dataclass

import aiohttp
import pytest
from support.provider import ScriptedProvider
from support.wire import CHAT, MESSAGES, RESPONSES

from canaryone.config.keys import Keys, Masker
from canaryone.config.lanes import Lane
from canaryone.cost.meter import Meter
from canaryone.proxy import retry, upstream_call
from canaryone.proxy.lane import LaneProxy
from canaryone.proxy.traffic import TrafficLog

KEY = "sk-real-0123456789abcdef"
PRICE = {"input": 1, "output": 10}
HELLO = [{"role": "user", "content": "Hello"}]
REQUESTS = {
    CHAT: ("/v1/chat/completions", {"model": "asked", "messages": HELLO}),
    RESPONSES: ("/v1/responses", {"model": "asked", "input": "Hello"}),
    MESSAGES: ("/v1/messages", {"model": "asked", "messages": HELLO, "max_tokens": 100}),
}


@dataclass
class Answer:
    status: int
    headers: dict
    data: bytes

    @property
    def json(self):
        return json.loads(self.data)


class Trial:
    async def start(self, stack, proxy, session, budgets):
        self.proxy, self.session = proxy, session
        self.meter = Meter("trial", "draw", budgets)
        self._stack = await stack.enter_async_context(AsyncExitStack())
        self.access = await self._stack.enter_async_context(proxy.access(self.meter))
        return self

    def open(self, protocol=CHAT, headers=None, **fields):
        path, body = REQUESTS[protocol]
        return self.request("POST", path, headers, json=body | fields)

    def request(self, method, path, headers=None, **options):
        headers = {"authorization": f"Bearer {self.access.key}", **(headers or {})}
        return self.session.request(method, self.access.base_url + path, headers=headers, **options)

    async def ask(self, protocol=CHAT, headers=None, **fields):
        return await _answer(self.open(protocol, headers, **fields))

    async def send(self, method, path, headers=None, **options):
        return await _answer(self.request(method, path, headers, **options))

    async def end(self):
        """The trial's calls."""
        await self._stack.aclose()
        return self.meter.calls

    async def only_call(self):
        (call,) = await self.end()
        return call


async def _answer(request):
    async with request as response:
        return Answer(response.status, response.headers, await response.read())


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.005)


@pytest.fixture
def provider():
    with ScriptedProvider() as provider:
        yield provider


@pytest.fixture
async def start(provider, tmp_path, monkeypatch):
    """`await start(**lane)` gives a Trial. The lane's address is always the scripted provider's."""
    monkeypatch.setattr(retry, "FIRST_DELAY_S", 0.005)
    monkeypatch.setattr(upstream_call, "GRACE_S", 0.3)
    masker = Masker([KEY])
    async with AsyncExitStack() as stack:
        traffic = await stack.enter_async_context(TrafficLog(tmp_path / "traffic.jsonl", masker))
        session = await stack.enter_async_context(aiohttp.ClientSession())

        async def start(*, budgets=(), env=None, flags=None, proxy=None, **lane):
            if proxy is None:
                address = {"base_url": provider.base_url, "api_key_env": "LANE_KEY"}
                lane = (
                    {"model": "lane-model", "price": PRICE}
                    | ({} if lane.get("route") == "sim" else address)
                    | lane
                )
                keys = Keys({"LANE_KEY": KEY, **(env or {})}, {}, {})
                shared = {"keys": keys, "masker": masker, "folder": tmp_path, "traffic": traffic}
                proxy = await stack.enter_async_context(
                    LaneProxy("main", Lane(**lane), **shared, **(flags or {}))
                )
            return await Trial().start(stack, proxy, session, budgets)

        start.traffic = traffic
        yield start
