"""The CPU that a proxy spends on a call, and the latency that it adds. Calls go one at a time."""

import asyncio
import itertools
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from statistics import median

import aiohttp
import orjson

from benchmarks import gateways
from benchmarks.gateways import Gateway
from benchmarks.peers import LITELLM, PORTKEY
from benchmarks.processes import cpu_seconds, require
from benchmarks.table import Row, against, amount, at_most
from benchmarks.upstream import CHUNKS, MODEL, Upstream, answer, paced_chunks, upstream

PEERS = LITELLM, PORTKEY
ROUNDS = 5
WARM_UP_ROUNDS = 2

_SETTLE_S = 0.1
"""Proxies write their logs after they reply, and that CPU counts too."""
_KILOBYTE = ('The test said "expected 2", so I read it:\n\tassert double(1) == 2  # naïve\n' * 20)[:860]
_call_numbers = itertools.count()


@dataclass(frozen=True)
class Load:
    name: str
    calls: int
    """In each round."""
    targets: Mapping[str, float]
    kilobytes: int = 2
    stream: bool = False
    path: str = "/chat/completions"

    def request(self) -> tuple[bytes, str]:
        """A conversation that no cache has seen, and the reply that it must get."""
        texts = [_KILOBYTE] * self.kilobytes + [f"Go on with step {next(_call_numbers)}."]
        roles = itertools.cycle(("user", "assistant"))
        messages = [{"role": next(roles), "content": text} for text in texts]
        body = {"model": MODEL, "max_tokens": 1024, "stream": self.stream, "messages": messages}
        return orjson.dumps(body), "".join(paced_chunks(answer(*texts))) if self.stream else answer(*texts)

    def text_of(self, reply: bytes) -> str:
        if not self.stream:
            return str(orjson.loads(reply)["choices"][0]["message"]["content"])
        events = [orjson.loads(line[6:]) for line in reply.splitlines() if line.startswith(b"data: {")]
        if self.path == "/messages":
            return "".join(event.get("delta", {}).get("text", "") for event in events)
        return "".join(
            choice["delta"].get("content") or "" for event in events for choice in event["choices"]
        )


SMALL = Load("2 KB call", 150, {LITELLM.name: 15, PORTKEY.name: 2.5})
LOADS = (
    SMALL,
    Load("200 KB call", 30, {LITELLM.name: 8, PORTKEY.name: 4}, kilobytes=200),
    Load(f"stream of {CHUNKS} chunks, passed through", 3, {LITELLM.name: 6}, stream=True),
    Load(f"stream of {CHUNKS} chunks, translated", 3, {LITELLM.name: 4}, stream=True, path="/messages"),
)


@dataclass
class Samples:
    cpu_ms: list[float] = field(default_factory=list)
    """Per call, one for each round."""
    latency_ms: list[float] = field(default_factory=list)


async def _call(session: aiohttp.ClientSession, gateway: Gateway, load: Load) -> float:
    body, expected = load.request()
    headers = {"content-type": "application/json", **gateway.headers}
    began = time.perf_counter()
    async with session.post(gateway.url + load.path, data=body, headers=headers) as response:
        reply = await response.read()
    latency_ms = 1000 * (time.perf_counter() - began)
    gateway.calls += 1
    require(response.ok and load.text_of(reply) == expected, f"{gateway.name} replied {reply[:500]!r}")
    return latency_ms


async def _compare(model: Upstream, sides: list[Gateway], load: Load) -> dict[str, Samples]:
    samples = {gateway.name: Samples() for gateway in sides}
    async with aiohttp.ClientSession() as session:
        for number, gateway in itertools.product(range(-WARM_UP_ROUNDS, ROUNDS), sides):
            with model.expecting(load.calls, gateway.name):
                before = cpu_seconds(gateway.pid)
                latencies = [await _call(session, gateway, load) for _ in range(load.calls)]
                await asyncio.sleep(_SETTLE_S)
                spent = cpu_seconds(gateway.pid) - before
            if number >= 0:
                samples[gateway.name].cpu_ms.append(1000 * spent / load.calls)
                samples[gateway.name].latency_ms += latencies
    return samples


def _latency_row(samples: dict[str, Samples]) -> Row:
    direct = median(samples.pop("direct").latency_ms)
    added = {name: median(each.latency_ms) - direct for name, each in samples.items()}
    ours = added.pop("canaryone")
    peers = ", ".join(f"{name} {amount(ms, 'ms')}" for name, ms in added.items())
    return at_most(f"Median latency added to a {SMALL.name}", ours, "ms", 2, peers)


def measure() -> Iterator[Row]:
    with ExitStack() as stack:
        model = stack.enter_context(upstream())
        ours = stack.enter_context(gateways.canaryone(model))
        starters = {LITELLM: gateways.litellm, PORTKEY: gateways.portkey}
        peers = [stack.enter_context(start(model)) for peer, start in starters.items() if peer.installed]
        direct = Gateway("direct", os.getpid(), model.url("paced"), {})
        rows = []
        for load in LOADS:
            sides = [ours, *(peer for peer in peers if peer.name in load.targets)]
            samples = asyncio.run(_compare(model, [*sides, direct] if load is SMALL else sides, load))
            cpu = {name: median(each.cpu_ms) for name, each in samples.items()}
            for peer, target in load.targets.items():
                work = f"Proxy CPU per {load.name}"
                rows.append(against(work, cpu[ours.name], peer, cpu.get(peer), "ms", target))
            if load is SMALL:
                rows.append(_latency_row(samples))
    # Only now has our log been checked.
    yield from rows
