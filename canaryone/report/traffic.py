"""What a lane's calls add up to: speed, tokens, who served them and what the proxy changed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import quantiles

from canaryone.cost.spend import known_sum
from canaryone.model.call import Call
from canaryone.model.result import Percentiles, Tally, Traffic
from canaryone.model.trial import Trial


def tally(texts: Iterable[str | None]) -> list[Tally]:
    return [Tally(text=text, count=count) for text, count in Counter(filter(None, texts)).most_common()]


def summarise_traffic(trials: Sequence[Trial]) -> Traffic:
    calls = [call for trial in trials for call in trial.calls]
    # A refusal comes back fast and an embedding is no reply, so either would flatter the lane.
    replies = [call for call in calls if call.protocol and not call.error]
    return Traffic(
        calls=len(calls),
        attempts=sum(call.attempts for call in calls),
        failed_calls=sum(call.error is not None for call in calls),
        truncated=sum(call.stop == "length" for call in calls),
        silent=[
            f"{trial.id} call {number}"
            for trial in trials
            for number, call in enumerate(trial.calls, 1)
            if _is_silent(call)
        ],
        estimated=sum(call.estimated for call in calls),
        ttft_ms=_percentiles(call.ttft_ms for call in replies),
        total_ms=_percentiles(call.total_ms for call in replies),
        input_tokens=known_sum(trial.spend.input_tokens for trial in trials),
        output_tokens=known_sum(trial.spend.output_tokens for trial in trials),
        cache_share=_cache_share(trials),
        served_models=tally(call.served_model for call in replies),
        served_by=tally(call.served_by for call in replies),
        mixed_models=_is_mixed((call.sent_model, call.served_model) for call in replies),
        mixed_hosts=_is_mixed((call.sent_model, call.served_by) for call in replies),
        request_changes=tally(change for call in calls for change in dict.fromkeys(call.changes)),
    )


def _is_silent(call: Call) -> bool:
    billed = bool(call.cost_usd or call.output_tokens)
    return billed and call.protocol is not None and call.ttft_ms is None and not call.tool_calls


def _percentiles(values: Iterable[float | None]) -> Percentiles | None:
    known = [value for value in values if value is not None]
    if not known:
        return None
    twentieths = quantiles(known, n=20, method="inclusive") if len(known) > 1 else known * 19
    return Percentiles(median=twentieths[9], p95=twentieths[18])


def _cache_share(trials: Sequence[Trial]) -> float | None:
    spends = [trial.spend for trial in trials if trial.spend.cache_read_tokens is not None]
    sent = sum(spend.input_tokens or 0 for spend in spends)
    return sum(spend.cache_read_tokens or 0 for spend in spends) / sent if sent else None


def _is_mixed(pairs: Iterable[tuple[str | None, str | None]]) -> bool:
    """An agent may ask for several models on purpose, so answers are compared for each one apart."""
    answers: dict[str | None, set[str]] = defaultdict(set)
    for sent, served in pairs:
        if served:
            answers[sent].add(served)
    return any(len(served) > 1 for served in answers.values())
