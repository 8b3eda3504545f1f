import random
import textwrap
from collections import Counter

from support import shop
from support.briefs import write_home
from support.inprocess import run

from canaryone.gate import Outcome, Policy
from canaryone.model.outcomes import Cell
from canaryone.plan.planner import make_plan
from canaryone.plan.selection import Options
from canaryone.run.baseline_checkout import baseline_checkout
from canaryone.run.blame import rerun_result, rerun_sizes
from canaryone.run.observer import Observer

APP = """\
    import pathlib, client
    system = "".join(path.read_text() for path in sorted(pathlib.Path("prompts").iterdir()))
    assert "45" in client.chat("A refund?", system)
"""
VAGUE = "Refunds are accepted within a month.\n"
REFUND = Cell("refund", "main")


def blamed(project, observer=None, **options):
    result = run(project, "test", observer, blame=True, **options)
    assert result.exit_code == 1
    return result.blame


def test_the_one_guilty_file_of_three_is_named(project):
    project.write("app.py", APP)
    project.write("prompts/greeting.md", "Say hello.\n")
    shop.stock(project, [{"name": "refund", "run": "python -S app.py"}], workspace={"context": "prompts"})
    run(project, "record")
    project.commit("Record")
    (project.root / "prompts/greeting.md").unlink()
    project.write("prompts/policy.md", VAGUE)
    project.write("prompts/tone.md", "Be terse.\n")
    blame = project.canaryone("test", "--blame", "--json", expect=1).json["blame"]
    assert (blame["cause"], blame["files"]) == ("change", ["prompts/policy.md"])


def test_the_rerun_may_reach_what_todays_config_allows(project):
    project.write("app.py", f"import os; open(os.path.expanduser('~/settings'))\n{textwrap.dedent(APP)}")
    write_home("settings", "")
    tasks, allowing = [{"name": "refund", "run": "python -S app.py"}], {"allow": {"read": "~/settings"}}
    shop.stock(project, tasks, workspace={"context": "prompts", **allowing})
    run(project, "record")
    shop.configure(project, tasks, workspace={"context": "prompts"})
    project.commit("Record")
    shop.configure(project, tasks, workspace={"context": "prompts", **allowing})
    project.write("prompts/policy.md", VAGUE)
    blame = blamed(project)
    assert (blame.cause, blame.files) == ("change", ["prompts/policy.md"])


def test_a_provider_that_changed_is_drift(recorded):
    recorded.write("rules.yaml", shop.with_rules({"when": {"user": "refund"}, "say": "Ask someone else."}))
    recorded.write("prompts/policy.md", shop.POLICY + "\n")
    blame = blamed(recorded)
    assert (blame.cause, blame.files) == ("drift", [])
    assert "temperature is not as recorded" in blamed(recorded, temperature=1.0).explanation


def test_a_rise_in_cost_is_traced_to_its_file(recorded):
    recorded.write("prompts/policy.md", shop.POLICY * 40)
    blame = blamed(recorded, baseline="HEAD")
    assert (blame.cause, blame.files) == ("change", ["prompts/policy.md"])


def test_a_lane_that_slipped_as_a_whole_is_rerun_as_a_whole(project):
    rules = shop.with_rules(
        {"when": {"system": "sloppy"}, "chance": 0.35, "say": "No."}, {"chance": 0.05, "say": "No."}
    )
    shop.stock(project, [{**shop.ASKS[0], "name": f"t{n}"} for n in range(14)], rules)
    run(project, "record")
    project.commit("Record")
    project.write("prompts/policy.md", shop.POLICY + "Be sloppy.")
    blame = blamed(project)
    assert (blame.cause, blame.files) == ("change", ["prompts/policy.md"])


def test_another_model_is_the_change_though_no_file_is(recorded):
    recorded.write("weak.yaml", {"rules": [{"say": "No idea."}]})
    shop.configure(recorded, lane={"model": "weak.yaml"})
    blame = blamed(recorded)
    assert (blame.cause, blame.files) == ("change", [])
    assert "model went from rules.yaml to weak.yaml" in blame.explanation


def test_a_bad_spell_that_has_passed_is_not_put_on_an_innocent_file(recorded):
    class Recovery(Observer):
        def stage(self, text):
            if text.startswith("Blame"):
                recorded.write("rules.yaml", shop.RULES)

    recorded.write("rules.yaml", shop.with_rules({"when": {"user": "refund"}, "say": "Ask someone else."}))
    recorded.write("prompts/policy.md", shop.POLICY + "\n")
    blame = blamed(recorded, Recovery())
    assert (blame.cause, blame.files) == ("unclear", [])
    assert "did not clearly repeat" in blame.explanation


def test_a_tight_budget_ends_the_search_and_is_kept(recorded):
    recorded.write("prompts/policy.md", VAGUE)
    budget = run(recorded, "test", jobs=1).spend.total_usd * 1.3
    result = run(recorded, "test", blame=True, budget=budget, jobs=1)
    assert (result.exit_code, result.blame.cause) == (1, "unclear")
    assert "budget" in result.blame.explanation


def test_a_snapshot_committed_without_its_files_leaves_the_cause_unclear(recorded):
    recorded.write("prompts/policy.md", "You have 45 days for a refund.\n")
    run(recorded, "record")
    recorded.write("prompts/policy.md", VAGUE)
    recorded.commit()
    blame = blamed(recorded)
    assert blame.cause == "unclear"
    assert "prompts/policy.md" in blame.explanation


def test_code_or_checks_that_cannot_be_put_back_rule_out_drift(project):
    def doubt():
        return baseline_checkout(make_plan(project.suite(), Options("test")), [REFUND]).doubt

    project.write("check.sh", "true\n")
    shop.stock(project, [{"name": "refund", "run": shop.CALL, "hidden": "check.sh"}, shop.ASKS[1]])
    run(project, "record", runs=4)
    project.commit("Record")
    assert doubt() is None
    project.write("check.sh", "false\n")
    assert doubt() == "the hidden check check.sh has changed"

    project.commit("Break the code")
    run(project, "record", tasks=("email",))
    project.commit("Record another task")
    assert "may be newer than the recording" in doubt()


def test_a_flaky_rerun_is_seldom_taken_for_the_wrong_side():
    draw = random.Random(1)

    def outcomes(rate, count):
        return [Outcome(draw.random() < rate) for _ in range(count)]

    def rerun(rate):
        recorded = {REFUND: [Outcome(n > 0) for n in range(10)]}
        tested = {REFUND: [Outcome(n < 2) for n in range(12)]}
        trials = outcomes(rate, 24)
        for look, size in enumerate(rerun_sizes(1, 12)):
            again = {REFUND: trials[:size]}
            if (found := rerun_result((recorded, again), (again, tested), Policy(), look == 0)) != "unsure":
                break
        return found

    for rate, right, wrong in ((0.9, "recovered", "broken"), (0.3, "broken", "recovered")):
        found = Counter(rerun(rate) for _ in range(200))
        assert found[wrong] <= 4
        assert found[right] >= 150
