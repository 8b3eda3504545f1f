"""What the calls of one trial share."""

from dataclasses import dataclass, field, replace
from time import monotonic

from canaryone.config.keys import Masker
from canaryone.cost.meter import Meter
from canaryone.model.call import Call
from canaryone.proxy.traffic import TrafficLog
from canaryone.wire.memory import Memory
from canaryone.wire.model import Failure, Reasoning, Reply

_MAX_ERROR = 2000


@dataclass
class TrialTraffic:
    meter: Meter
    masker: Masker
    traffic: TrafficLog
    memory: Memory = field(default_factory=Memory)
    reasoning: dict[str, list[Reasoning]] = field(default_factory=dict)
    """By the id of the tool call that it led to."""
    opened_at: float = field(default_factory=monotonic)

    def masked(self, failure: Failure) -> Failure:
        mask = self.masker.text
        code, kind = (text and mask(text) for text in (failure.code, failure.type))
        return replace(failure, message=mask(failure.message)[:_MAX_ERROR], code=code, type=kind)

    def record(self, call: Call, request: bytes | None = None, reply: Reply | None = None) -> None:
        self.meter.calls.append(call)
        self.traffic.add(self.meter.trial_id, call, request, reply)
