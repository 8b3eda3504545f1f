"""Calls and trials whose bill never came still count against the budget."""

import json
import os
import signal

import pytest
from support import shop
from support.provider import FOREVER, Raw, says

from canaryone.store.run_folder import stored_runs

SILENT = Raw([], delay=FOREVER)
RECORD = ("record", "--no-preflight", "--json")


def dimes(project, provider, task=None, **settings):
    """Each call reserves $0.10, and an answered one costs that."""
    lane = {"base_url": provider.base_url, "model": "m", "price": {"input": 0, "output": 100}, "retries": 0}
    asking = {"name": "t", "ask": "Hi", "params": {"max_tokens": 1000}, "runs": 20, **(task or {})}
    project.write("canaryone.yaml", {"jobs": 3, "lanes": {"a": lane}, "tasks": [asking], **settings})
    project.commit()
    provider.default = says(output=1000)


def test_calls_that_time_out_use_up_the_budget_and_their_spend_is_unknown(project, provider):
    dimes(project, provider, {"timeout": "1s"}, budget=0.3)
    provider.default = SILENT
    result = project.canaryone(*RECORD, expect=3).json
    assert (len(provider.calls), result["spend"]["total_usd"]) == (3, None)
    assert "cut off" in result["problems"][0]
    project.canaryone(*RECORD, "--resume", expect=3)
    assert len(provider.calls) == 3


@pytest.mark.parametrize("whose", ["run", "task"])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_calls_in_flight_at_the_end_count_after_a_resume(project, provider, ending, whose):
    dimes(project, provider, **({"budget": 1} if whose == "run" else {"task": {"budget": 1}}))
    provider.script(says(output=1000), says(output=1000), SILENT, SILENT, SILENT)
    process = project.start(*RECORD)
    shop.wait_until(lambda: len(provider.calls) == 5, process)
    process.send_signal(ending)
    process.communicate()
    spend = project.canaryone(*RECORD, "--resume", expect=3).json["spend"]
    assert len(provider.calls) == 10
    assert (spend["total_usd"], spend["other_usd"], spend["known_usd"]) == (None, None, pytest.approx(0.7))


def test_a_merge_counts_what_its_shards_abandoned(project, provider, tmp_path):
    dimes(project, provider, {"timeout": "1s", "runs": 6}, budget=0.6)
    provider.default = SILENT
    for shard in ("1/2", "2/2"):
        project.canaryone(*RECORD, "--shard", shard, expect=3)
    shards = (project.root / ".canaryone/runs").rename(tmp_path / "shards")
    project.canaryone(*RECORD, "--merge", shards, expect=3)
    assert len(provider.calls) == 6


def test_a_run_from_before_the_ledger_resumes_with_its_spend_counted_once(project, provider):
    dimes(project, provider, budget=0.3)
    project.canaryone(*RECORD, expect=3)
    stored_runs(project.root)[0].ledger.unlink()
    for budget in (0.5, 0.8):
        result = project.canaryone(*RECORD, "--resume", "--budget", budget, expect=3).json
        assert (len(provider.calls) / 10, result["spend"]["total_usd"]) == pytest.approx((budget, budget))


def native(project, tmp_path, finishing, timeout="1s"):
    """The environment for an agent whose first trials cost $0.20 each, and whose later ones never end."""
    usage = {"model": {"inputTokens": 9, "costBasis": "list"}}
    ending = json.dumps({"type": "result", "result": "Done", "total_cost_usd": 0.2, "modelUsage": usage})
    script = f"""\
        #!/bin/sh
        [ "$1" = --version ] && echo 2.1.0 && exit
        echo '{{"type": "system"}}'
        echo >> {tmp_path}/starts
        [ "$(wc -l < {tmp_path}/starts)" -gt {finishing} ] && exec sleep 20
        echo '{ending}'
    """
    project.write(tmp_path / "bin/claude", script, executable=True)
    task = {"name": "t", "prompt": "Fix.", "agent": "claude-code", "verify": [{"contains": "Done"}]}
    workspace = {"allow": {"write": str(tmp_path / "starts")}}
    project.write(
        "canaryone.yaml",
        {"jobs": 1, "budget": 0.6, "workspace": workspace, "tasks": [task | {"timeout": timeout}]},
    )
    (tmp_path / "starts").touch()
    return {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}


@pytest.mark.parametrize(("finishing", "starts"), [(0, {1}), (1, {2, 3})])
def test_a_native_trial_that_times_out_counts_also_after_a_resume(project, tmp_path, finishing, starts):
    env = native(project, tmp_path, finishing)
    for options in ([], ["--resume"]):
        result = project.canaryone("run", "--json", *options, env=env, expect=3).json
        assert len((tmp_path / "starts").read_text()) in starts
        assert result["spend"]["total_usd"] is None


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_native_trial_that_is_interrupted_counts_after_a_resume(project, tmp_path, ending):
    env = native(project, tmp_path, 0, timeout="1m")
    process = project.start("run", env=env)
    shop.wait_until((tmp_path / "starts").read_text, process)
    process.send_signal(ending)
    process.communicate()
    project.canaryone("run", "--resume", env=env, expect=3)
    assert (tmp_path / "starts").read_text() == "\n"


@pytest.mark.parametrize(("price", "usd"), [({"input": 0, "output": 0}, 0), (None, None)])
def test_blame_that_costs_nothing_is_told_from_blame_of_unknown_cost(project, price, usd):
    shop.stock(project, shop.ASKS[:1], {**shop.RULES, "price": price})
    project.canaryone("record")
    project.commit()
    project.write("prompts/policy.md", "No refunds.")
    spend = project.canaryone("test", "--blame", "--json", expect=1).json["spend"]
    assert (spend["blame_usd"], spend["total_usd"]) == (usd, usd)
