import errno
import json

import pytest
from support.proxy import KEY, REQUESTS
from support.wire import CHAT, MESSAGES

from canaryone.config.keys import Masker
from canaryone.model.call import Call
from canaryone.proxy.traffic import TrafficLog, logged_calls
from canaryone.wire.model import Reply, Text

CALL = Call(started_at=1, path="/chat/completions", protocol=CHAT, cost_usd=0.5)


async def test_a_trials_exchanges_are_read_back_as_the_client_sent_them(start, tmp_path):
    trial = await start()
    body = REQUESTS[CHAT][1] | {"user": f"line\nbreak {KEY}"}
    await trial.send("POST", REQUESTS[CHAT][0], data=json.dumps(body, indent=2).replace("\n", "\r\n"))
    await trial.ask(MESSAGES, stream=True)
    await trial.send("POST", "/v1/embeddings", json={})
    calls = await trial.end()
    first, second = await start.traffic.exchanges("trial")
    assert (first[0], first[1], first[2].text) == (CHAT, body | {"user": "line\nbreak [masked]"}, "OK")
    assert second[0] == MESSAGES
    assert list(logged_calls(tmp_path / "traffic.jsonl")) == [("trial", call) for call in calls]


async def test_a_log_that_was_cut_off_is_continued(tmp_path):
    path = tmp_path / "traffic.jsonl"
    assert list(logged_calls(path)) == []
    for text in ("before", "after"):
        async with TrafficLog(path, Masker()) as log:
            log.add("trial", CALL, b"{}", Reply([Text(text)]))
            assert [reply.text for *_, reply in await log.exchanges("trial")] == [text]
        path.write_bytes(path.read_bytes() + b'{"trial": "cut')
    assert list(logged_calls(path)) == [("trial", CALL)] * 2


async def test_a_full_disk_surfaces(tmp_path):
    class FullDisk(Masker):
        def data(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        async with TrafficLog(tmp_path / "traffic.jsonl", FullDisk()) as log:
            log.add("trial", CALL)
