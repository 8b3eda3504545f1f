"""What a run stores about its trials."""

from typing import Annotated, Literal

from pydantic import Field

from canaryone.judge.score import Score
from canaryone.providers.tokens import Tokens
from canaryone.proxy.call import Call
from canaryone.record import Record

Status = Literal["pass", "fail", "error"]
Usd = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class CheckResult(Record):
    """What one verifier found."""

    kind: str
    """run, contains, not_contains, equals or regex."""
    argument: str
    passed: bool
    output: str = ""
    """The start and end of what a command printed."""


class Spend(Record):
    """Tokens and dollars of one trial. Unknown is None."""

    cost_usd: Usd | None = None
    cold_cost_usd: Usd | None = None
    """What the trial would have cost with nothing in the provider's cache at its start."""
    input_tokens: int | None = None
    """Cache reads and writes included."""
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    """Reasoning included."""
    cold_tokens: dict[str, Tokens] = {}
    """The tokens behind `cold_cost_usd`, by the model that was sent, so that they can be priced again."""


class Trial(Record):
    task: str
    lane: str
    index: int
    """Its place among the cell's trials, in the order that they started, from 0."""
    attempt: int = 0
    """How many trials at this index ended in `error` before it."""
    status: Status
    reason: str | None = None
    """Why it did not pass, in one line."""
    started_at: float
    duration_s: float
    spend: Spend = Spend()
    calls: list[Call] = []
    """Empty on the `native` route, where `spend` is what the agent reported."""
    checks: list[CheckResult] = []
    tampered: list[str] = []
    """Protected files that the agent changed."""
    notes: list[str] = []
    score: Score | None = None
    unjudged: str | None = None
    """Why the judge gave no score."""
    judge_calls: list[Call] = []

    @property
    def id(self) -> str:
        return trial_id(self.task, self.lane, self.index, self.attempt)

    @property
    def cell(self) -> tuple[str, str]:
        return self.task, self.lane

    @property
    def judge(self) -> float | None:
        return self.score.total if self.score else None


def trial_id(task: str, lane: str, index: int, attempt: int) -> str:
    """Also the name of the trial's folder. `@` and `+` cannot be part of a name."""
    return f"{task}@{lane}+{index + 1}" + (f".{attempt}" if attempt else "")
