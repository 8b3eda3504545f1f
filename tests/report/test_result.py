import json
from pathlib import Path

import pytest
from support.runs import StoredRun, call, score

from canaryone.errors import UsageError
from canaryone.gate import Policy
from canaryone.model.result import Result
from canaryone.model.run import Blame
from canaryone.model.snapshot import Change
from canaryone.model.usage import Spend
from canaryone.report import findings
from canaryone.report.build import build_result, render_json, write_report
from canaryone.report.headline import subject

TEN = "P" * 10


@pytest.fixture
def run(tmp_path):
    return StoredRun(tmp_path)


@pytest.fixture
def gated(tmp_path):
    return StoredRun(tmp_path, "test")


def test_json_has_the_promised_fields_and_types(gated):
    gated.add("a", "x", "PPFP", before=TEN, judge=80)
    data = json.loads(render_json(gated.finish()), parse_constant=pytest.fail)
    assert {"version", "run_id", "run_dir", "exit_code", "blame"} <= data.keys()
    lane, cell, trial = data["lanes"][0], data["cells"][0], data["trials"][0]
    assert (lane["lane"], lane["pass_rate"], lane["judge"]) == ("x", 0.75, 80)
    assert lane["usd_per_pass"] == pytest.approx(0.01 / 0.75)
    assert lane["weighted_usd_per_pass"] == pytest.approx(0.01 / 0.75 / 0.8)
    assert [cell[key] for key in ("task", "lane", "passes", "runs", "errors")] == ["a", "x", 3, 4, 0]
    expected = {"status": "pass", "reason": None, "calls": 1, "cost_usd": 0.01, "judge": 80, "ttft_ms": 200}
    expected |= {"stop": "complete", "input_tokens": 1000, "cache_read_tokens": 0}
    expected |= {"cache_write_tokens": None, "output_tokens": 100}
    assert expected.items() <= trial.items()


def test_a_stored_result_reads_back_the_same(gated):
    result = gated.add("a", "x", "FFFFFF", before=TEN).finish()
    with pytest.raises(UsageError, match="canaryone report"):
        gated.folder.read_result()
    write_report(gated.folder, result, gated.trials)
    assert gated.folder.read_result() == result


def test_the_docs_name_every_field_of_the_result():
    page = (Path(__file__).parents[2] / "docs" / "reports.md").read_text()
    schema = Result.model_json_schema()
    own = (
        "TrialResult",
        "CellResult",
        "LaneResult",
        "Traffic",
        "Ranking",
        "RouteGap",
        "Spending",
        "Comparison",
    )
    fields = {
        name for model in (schema, *(schema["$defs"][name] for name in own)) for name in model["properties"]
    }
    assert {name for name in fields if f"`{name}`" not in page} == set()


def test_errors_count_as_spend_but_not_in_rates(run):
    result = run.add("a", "x", "PP").add("a", "x", "EE", cost=0.5).finish()
    lane = result.lanes[0]
    assert (lane.passes, lane.runs, lane.errors, lane.pass_rate, lane.usd_per_pass) == (2, 2, 2, 1, 0.01)
    assert result.spend.total_usd == pytest.approx(1.02)
    assert "2 trials ended in an error" in result.warnings[0]
    assert "429 after 5 attempts (×2)" in result.warnings[0]


def test_a_lane_weighs_its_tasks_equally(run):
    assert run.add("a", "x", "F" * 18).add("b", "x", "PP").finish().lanes[0].pass_rate == 0.5


def test_no_pass_or_no_price_is_unknown_and_never_zero(run):
    result = run.add("a", "failing", "FF").add("a", "unpriced", "PP", cost=None).finish()
    assert [lane.usd_per_pass for lane in result.lanes] == [None, None]
    assert result.spend.total_usd is None
    assert findings.spend_text(result).startswith("Spent at least $0.02 ")
    assert any(note.startswith("unpriced: no known price") for note in result.notes)


def test_a_refused_call_leaves_the_spend_known(run):
    refused = call(error="429", status=429, cost_usd=None, input_tokens=None, output_tokens=None)
    run.add("a", "x", "P").add("a", "x", "E", calls=[refused]).add("a", "x", "E", calls=[])
    assert run.finish().spend.total_usd == 0.01


def test_the_judge_and_blame_are_in_the_total_and_shown_apart(gated):
    gated.add("a", "x", "FFFFFF", before=TEN, judge_calls=[call(cost_usd=0.005)])
    result = gated.finish(
        blame=Blame(cause="drift", explanation="Drift.", cost_usd=0.2), other_cost_usd=0.001
    )
    assert result.spend.total_usd == pytest.approx(0.06 + 0.03 + 0.2 + 0.001)
    assert result.lanes[0].usd_per_trial == pytest.approx(0.01)
    assert findings.spend_text(result).endswith("Of that: judge $0.03, blame $0.20.")


def test_without_a_comparison_verdicts_only_count_passes(run):
    run.add("all", "x", "PP").add("none", "x", "FF").add("some", "x", "PF").add("cut", "x", "P")
    result = run.finish(exit_code=3, unfinished=[("cut", "x")])
    verdicts = [(cell.task, cell.verdict) for cell in result.cells]
    assert verdicts == [("none", "fail"), ("cut", "incomplete"), ("some", "flaky"), ("all", "pass")]


def test_a_tested_cell_with_no_comparison_is_incomplete(gated):
    result = gated.add("a", "x", TEN, before=TEN).add("b", "x", TEN).finish(exit_code=4)
    assert {cell.task: cell.verdict for cell in result.cells} == {"a": "pass", "b": "incomplete"}


def test_a_shard_holds_only_its_own_cells(tmp_path):
    result = StoredRun(tmp_path, "test", shard=(1, 3)).add("a", "x", "FF").add("b", "y").finish()
    assert [(cell.task, cell.lane) for cell in result.cells] == [("a", "x")]
    assert result.headline == "Shard 1/3 finished 2 trials; merge the shards for the verdict"
    assert result.verdict == "done"


@pytest.mark.parametrize(
    ("command", "outcomes", "exit_code", "verdict", "headline"),
    [
        ("test", TEN, 0, "pass", "No regression in 1 task on 1 lane"),
        ("test", "FFFFFF", 1, "fail", "Regression: pass rate fell for a on x"),
        ("test", "P", 3, "incomplete", "The budget ran out before a verdict: 1 of 1 cell did not finish"),
        ("test", "EEE", 4, "incomplete", "No verdict: 1 of 1 cell did not finish"),
        ("test", TEN, 4, "incomplete", "No verdict"),
        ("test", "", 130, "incomplete", "Interrupted before a verdict: 1 of 1 cell did not finish"),
        ("test", "FFFFFF", 130, "incomplete", "Interrupted, but pass rate fell for a on x"),
        ("record", "PF", 0, "done", "Recorded 1 task on 1 lane: 1 of 2 trials passed"),
        ("record", "E", 4, "incomplete", "Could not finish: 1 of 1 cell did not finish"),
        ("run", "FF", 0, "done", "Ran 1 task on 1 lane: 0 of 2 trials passed"),
        ("run", "", 3, "incomplete", "The budget ran out: 1 of 1 cell did not finish"),
        ("run", "", 130, "incomplete", "Interrupted: 1 of 1 cell did not finish"),
    ],
)
def test_headline(tmp_path, command, outcomes, exit_code, verdict, headline):
    run = StoredRun(tmp_path, command).add("a", "x", outcomes, before=TEN if command == "test" else None)
    result = run.finish(exit_code)
    assert (result.verdict, result.headline) == (verdict, headline)


def test_a_warning_is_not_called_a_clean_pass_and_strict_fails_it(tmp_path):
    def finished(**policy):
        run = StoredRun(tmp_path, "test").add("a", "x", TEN, before=TEN, cost=0.03)
        return run.finish(policy=Policy(cost="warn", **policy))

    assert finished().headline == "Passed with 1 warning: cost per pass rose for a on x"
    assert finished(strictness="strict").headline == "Regression: cost per pass rose for a on x"


def test_the_headline_claims_no_pairing_that_did_not_fail(gated):
    for task, lane in ("ax", "ay", "bx", "by"):
        gated.add(task, lane, "F" * 12 if task + lane in ("ax", "by") else "P" * 12, before=TEN)
    assert gated.finish().headline == "Regression: pass rate fell for a and b across 2 lanes"


def test_a_regression_that_only_the_pool_shows_names_the_lane_and_its_worst_tasks(gated):
    for number in range(12):
        gated.add(f"t{number}", "x", "PFPFPP" if number else "FPFPFP", before=TEN)
    result = gated.finish()
    assert result.headline.startswith("Regression: pass rate fell for lane x")
    finding = findings.explain(result, findings.troubled(result)[0])
    assert finding.evidence[0].startswith("Worst tasks: t0 (10/10 → 3/6)")


@pytest.mark.parametrize(("cost", "named"), [(0.01, False), (0.014, True)])
def test_a_lanes_cost_is_blamed_only_if_a_broken_task_does_not_explain_it(gated, cost, named):
    result = gated.add("a", "x", "F" * 12, before=TEN).add("b", "x", TEN, before=TEN, cost=cost).finish()
    result.lanes[0].comparison.check, result.cells[1].verdict = "cost", "pass"
    assert [subject(standing) for standing in findings.troubled(result)] == ["lane x"] * named + ["a on x"]


def test_a_regression_names_the_check_the_reasons_and_its_own_changes(gated):
    gated.add("a", "x", "FFFFFF", before=TEN).add("b", "x", TEN, before=TEN)
    changes = [Change(kind="file", subject=t, text=f"{t}.md changed", tasks=[t], lanes=["x"]) for t in "ab"]
    result = gated.finish(changes=changes)
    [finding] = [findings.explain(result, standing) for standing in findings.troubled(result)]
    assert finding.statement == "pass rate fell from 10/10 (72–100%) to 0/6 (0–39%)"
    assert [(reason.count, reason.text) for reason in finding.reasons] == [(6, "the reply lacks 'Paris'")]
    assert finding.evidence == ["Since the snapshot: a.md changed"]


def test_a_fall_in_the_judge_explains_a_cost_regression(gated):
    result = gated.add("a", "x", TEN, before=TEN, judge=30, score=score(30, narrated=True)).finish()
    finding = findings.explain(result, result.cells[0])
    assert finding.statement.startswith("weighted $/pass rose to 3.0×")
    assert {"Judge: 90 → 30", "10 passes called none of the tools on offer"} <= set(finding.evidence)


def test_a_pass_says_what_it_would_have_caught_and_what_it_could_not(gated):
    result = gated.add("a", "x", TEN, before=TEN).add("weak", "x", "F" * 10, before="F" * 10).finish()
    drop = next(cell.comparison.detectable_drop for cell in result.cells if cell.task == "a")
    assert f"{round(drop * 100)} points in one task" in findings.sensitivity(result)
    assert "leaves out 1 cell" in findings.sensitivity(result)


def test_a_killed_run_is_interrupted(run):
    folder = run.add("a", "x", "PP").store()
    result = build_result(folder, folder.manifest(), folder.trials(), None)
    assert (result.exit_code, result.cells[0].verdict, result.spend.total_usd) == (130, "incomplete", None)
    assert "canaryone run --resume" in result.problems[0]


def test_a_clearly_cheaper_lane_is_named_best(run):
    result = run.add("a", "dear", TEN * 2, cost=0.036).add("a", "cheap", TEN * 2).finish()
    assert [lane.lane for lane in result.lanes] == ["cheap", "dear"]
    assert (result.ranking.best, result.ranking.spread) == ("cheap", pytest.approx(3.6))
    assert result.ranking.front == ["cheap"]


def test_lanes_within_each_others_intervals_are_tied(run):
    ranking = run.add("a", "x", "PPF").add("a", "y", "PPF", cost=0.011).finish().ranking
    assert (ranking.best, ranking.tied) == (None, ["x", "y"])
    assert "cannot tell x and y apart" in ranking.text


def test_the_judge_moves_a_narrating_lane_down(run):
    result = run.add("a", "talker", TEN, judge=20).add("a", "worker", TEN, cost=0.02, judge=95).finish()
    assert [lane.lane for lane in result.lanes] == ["worker", "talker"]
    assert result.ranking.front == ["talker", "worker"]


def test_a_lane_cannot_win_by_missing_a_task_or_the_judge(run):
    for task in "ab":
        run.add(task, "whole", TEN, judge=90).add(task, "dear", TEN, cost=0.1, judge=90)
        run.add(task, "unjudged", TEN, cost=0.001)
    result = run.add("a", "partial", TEN, cost=0.001, judge=90).finish()
    assert result.ranking.best == "whole"
    assert [lane.unranked for lane in result.lanes[2:]] == ["unjudged", "not every task has a result"]


def test_a_cost_gap_within_a_family_is_split_into_price_and_tokens(run):
    run.lane("near", family="k").lane("far", family="k").add("a", "near", TEN).add("a", "other", TEN)
    run.add("a", "far", TEN, calls=[call(cost_usd=0.06, input_tokens=2100, ttft_ms=500)])
    [gap] = run.finish().families
    assert (gap.lane, gap.against, gap.ttft_delta_ms) == ("far", "near", 300)
    assert (gap.cost_ratio, gap.price_ratio, gap.token_ratio) == pytest.approx((6, 3, 2))


def test_a_gap_is_not_split_when_output_tokens_are_unknown(run):
    run.lane("near", family="k").lane("far", family="k").add("a", "near", TEN)
    [gap] = run.add("a", "far", TEN, calls=[call(cost_usd=0.06, output_tokens=None)]).finish().families
    assert (gap.cost_ratio, gap.price_ratio, gap.token_ratio) == (pytest.approx(6), None, None)


def test_speed_leaves_out_failed_calls_and_names_silent_ones(run):
    calls = [call(ttft_ms=ms, cache_read_tokens=500) for ms in range(100, 201)]
    calls += [call(ttft_ms=None, tool_calls=1), call(ttft_ms=None, stop="length", attempts=3)]
    result = run.add("a", "x", "P", calls=[*calls, call(ttft_ms=1, error="cut")]).finish()
    traffic = result.lanes[0].traffic
    assert (traffic.ttft_ms.median, traffic.ttft_ms.p95) == (150, 195)
    assert (traffic.calls, traffic.attempts, traffic.failed_calls, traffic.truncated) == (104, 106, 1, 1)
    assert traffic.cache_share == pytest.approx(101 * 500 / 104_000)
    assert "x: 1 billed call showed no text: a@x+1 call 103." in result.warnings


def test_only_different_answers_to_one_model_are_a_mix(run):
    run.add("a", "two", "P", calls=[call(sent_model=m, served_model=m, served_by=m) for m in "mn"])
    run.add(
        "a", "mixed", "P", calls=[call(sent_model="m", served_model=m, served_by=m.upper()) for m in "mmn"]
    )
    assert run.finish().warnings == [
        "mixed: calls were served by a mix of hosts: M (×2); N (×1).",
        "mixed: calls were answered by a mix of models: m (×2); n (×1).",
    ]


def test_everything_that_qualifies_a_figure_is_marked(run):
    run.lane("sim", simulated=True).lane("own", native=True)
    run.add("a", "sim", "P", calls=[call(estimated=True, changes=["dropped top_k"])], unjudged="junk reply")
    run.add(
        "a", "own", "P", calls=[], spend=Spend(cost_usd=1), tampered=["test/a.py"], notes=["Hooks were off."]
    )
    result = run.finish(notes=["From the runner."])
    text = "\n".join([*result.warnings, *result.notes, findings.spend_text(result)])
    marks = ["sim: simulated", "own: cost is as the agent reported", "sim: some usage is estimated"]
    marks += ["All lanes: unjudged", "dropped top_k (×1)", "junk reply", "test/a.py", "Hooks were off."]
    marks += ["From the runner.", "partly simulated, partly agent-reported, partly estimated"]
    assert [mark for mark in marks if mark not in text] == []
