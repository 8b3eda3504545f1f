"""A trial's tokens as they would have been billed had the provider's cache been empty at its start.

Ten recorded trials warm a prompt cache and two tested ones do not, so billed tokens cannot be compared.
"""

import heapq
import operator
import re
from collections import defaultdict
from collections.abc import Iterable

from canaryone.providers.table import CONVERSE, MESSAGES
from canaryone.providers.tokens import Tokens
from canaryone.proxy.call import Call

# A wholly warm trial reports no write, so the calls alone cannot tell who bills for one.
_BILLS_WRITES = re.compile(r"claude|amazon[./]nova|gpt-(5\.[6-9]|[6-9])")


def cold_tokens(calls: Iterable[Call]) -> dict[str, Tokens]:
    """By the model that was sent. Calls that used no tokens are left out."""
    by_model = defaultdict(list)
    for call in sorted(calls, key=lambda call: call.started_at):
        if call.input_tokens is not None or call.output_tokens is not None:
            by_model[call.sent_model or ""].append(call)
    return {model: _cold(model, its_calls) for model, its_calls in by_model.items()}


def _cold(model: str, calls: list[Call]) -> Tokens:
    writes = bool(_BILLS_WRITES.search(model.lower())) or any(
        call.cache_write_tokens or call.upstream_protocol in (MESSAGES, CONVERSE) for call in calls
    )
    total, cached = Tokens(), 0
    pending: list[tuple[float, int]] = []
    for call in calls:
        # A prompt is in the cache once its reply has begun, so parallel calls do not help each other.
        while pending and pending[0][0] <= call.started_at:
            cached = max(cached, heapq.heappop(pending)[1])
        uncached, read, written, output = Tokens.split(
            call.input_tokens, call.cache_read_tokens, call.cache_write_tokens, call.output_tokens
        )
        excess = max(0, read - cached)
        cold = Tokens(uncached + excess * (not writes), read - excess, written + excess * writes, output)
        total = Tokens(*map(operator.add, total, cold))
        cacheable = (writes and read + written) or call.input_tokens or 0
        heapq.heappush(pending, (call.started_at + (call.ttft_ms or call.total_ms or 0) / 1000, cacheable))
    return total
