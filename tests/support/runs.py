"""Made-up run folders. Their verdicts come from the real gate."""

from collections import defaultdict

from canaryone.gate import Outcome, Policy, decide, detectable_drops, figures
from canaryone.model.call import Call
from canaryone.model.run import Blame, Comparison, Conclusion, HistoryPoint, LaneInfo, Manifest, TaskInfo
from canaryone.model.snapshot import Change
from canaryone.model.transcript import Thread, ToolUse, Transcript, Turn
from canaryone.model.trial import CheckResult, Score, ScorePart, Trial
from canaryone.model.usage import Spend
from canaryone.report.build import build_result, write_report
from canaryone.store.run_folder import RunFolder

START = 1_790_000_000.0
HOSTILE = (
    '::error::x </script><!-- <img src=//a.test onerror="hit=1"> | `` ` [a](http://a.test) @octocat\n'
    "::warning::y ##[error]z \x1b[35m\x00\x07\x9b\u202e\r ]]> &amp; {{ 7 }} **b**"
)
STATUSES = {"P": "pass", "F": "fail", "E": "error"}


def call(**fields):
    usual = {"path": "/chat/completions", "protocol": "openai-chat", "status": 200, "stop": "complete"}
    usage = {"input_tokens": 1000, "cache_read_tokens": 0, "output_tokens": 100, "cost_usd": 0.01}
    return Call(**{"started_at": START, "ttft_ms": 200, "total_ms": 900, **usual, **usage, **fields})


def score(total, narrated=False, evidence="Seen in the transcript."):
    part = ScorePart(points=total / 4, evidence=evidence)
    return Score(action=part, grounding=part, verification=part, efficiency=part, narrated=narrated)


def spend_of(calls):
    def total(name):
        values = [getattr(call, name) for call in calls]
        return None if None in values or not values else sum(values)

    return Spend(
        **{name: total(name) for name in ("cost_usd", "input_tokens", "cache_read_tokens", "output_tokens")}
    )


class StoredRun:
    def __init__(self, folder, command="run", **manifest):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = RunFolder.create(folder)
        self.manifest = Manifest(
            **{"run_id": self.folder.path.name, "command": command, "started_at": START}
            | {"config": "canaryone.yaml", "lanes": {}, "tasks": {}}
            | manifest
        )
        self.trials = []
        self.baseline = {}
        self._counts = defaultdict(int)

    def lane(self, name, **info):
        self.manifest.lanes[name] = LaneInfo(
            **{"route": "direct:acme", "provider": "acme", "model": "m1", **info}
        )
        return self

    def add(self, task, lane, outcomes="", before=None, cost=0.01, judge=None, calls=None, **fields):
        """`outcomes` and `before` are letters: P passed, F failed and E ended in an error."""
        tasks = self.manifest.tasks
        tasks.setdefault(task, TaskInfo(kind="ask", text=f"Do {task}.", line=10 + len(tasks)))
        if lane not in self.manifest.lanes:
            self.lane(lane)
        if before:
            self.baseline[task, lane] = [Outcome(letter == "P", 0.01, judge and 90) for letter in before]
        for letter in outcomes:
            made = [call(cost_usd=cost)] if calls is None else calls
            usual = {
                "reason": {"F": "the reply lacks 'Paris'", "E": "429 after 5 attempts"}.get(letter),
                "spend": spend_of(made),
                "score": None if judge is None else score(judge),
                "duration_s": 1.5,
            }
            index = self._counts[task, lane]
            self._counts[task, lane] += 1
            place = {"task": task, "lane": lane, "index": index, "started_at": START + index}
            self.trials.append(Trial(status=STATUSES[letter], calls=made, **place | usual | fields))
        return self

    def write(self, trial, output=None, diff=None, transcript=None):
        files = self.folder.files(trial.id)
        files.folder.mkdir(parents=True, exist_ok=True)
        dumped = transcript and transcript.model_dump_json(exclude_defaults=True)
        for path, text in ((files.output, output), (files.diff, diff), (files.transcript, dumped)):
            if text is not None:
                path.write_bytes(text if isinstance(text, bytes) else text.encode())

    def store(self):
        self.folder.save(self.manifest)
        for trial in self.trials:
            self.folder.append(trial)
        return self.folder

    def finish(self, exit_code=None, policy=None, **fields):
        """Store the run and build its result."""
        comparisons, regressed = self._compare(policy or Policy()) if self.baseline else ([], False)
        code = int(regressed) if exit_code is None else exit_code
        conclusion = Conclusion(
            exit_code=code, finished_at=START + 42, **{"comparisons": comparisons} | fields
        )
        self.store().save(conclusion)
        return build_result(self.folder, self.manifest, self.folder.trials(), conclusion)

    def page(self, **fields):
        write_report(self.folder, self.finish(**fields), self.folder.trials())
        return self.folder.report

    def _compare(self, policy):
        current = defaultdict(list)
        for t in self.trials:
            if t.status != "error":
                current[t.cell].append(Outcome(t.status == "pass", t.spend.cost_usd, t.judge))
        decision = decide(self.baseline, current, policy)
        drops = detectable_drops(self.baseline, current, policy)
        findings = [
            (task, lane, found, drops.cells[task, lane]) for (task, lane), found in decision.cells.items()
        ]
        findings += [(None, lane, found, drops.lanes[lane]) for lane, found in decision.lanes.items()]
        return [self._comparison(*finding) for finding in findings], decision.regressed

    def _comparison(self, task, lane, found, drop):
        tasks = [task] if task else [name for name, where in self.baseline if where == lane]
        recorded = figures({name: self.baseline[name, lane] for name in tasks})
        shared = {
            name: getattr(found, name) for name in ("verdict", "check", "before", "now", "drop", "cost_ratio")
        }
        weighted = recorded.judge is not None
        return Comparison(
            task=task, lane=lane, recorded=recorded, detectable_drop=drop, weighted=weighted, **shared
        )


def conversation(reply, system="Be helpful.", result="42"):
    use = ToolUse(name="lookup", arguments='{"order": 7}', result=result)
    turns = [Turn(role="user", text="Where is order 7?"), Turn(role="assistant", tool_uses=[use], call=0)]
    turns.append(Turn(role="assistant", text=reply, call=1))
    return Transcript(systems=[system], threads=[Thread(system=0, tools=["lookup"], turns=turns)])


def hostile_run(folder, command):
    """A run with HOSTILE in every text that a user, a provider or a model can write, and its result."""
    run = StoredRun(folder, command, config=HOSTILE, baseline_ref=HOSTILE, commit=HOSTILE)
    calls = [call(served_model=HOSTILE + end, served_by=HOSTILE + end, changes=[HOSTILE]) for end in "ab"]
    texts = {"reason": HOSTILE, "notes": [HOSTILE], "tampered": [HOSTILE], "unjudged": HOSTILE}
    check = CheckResult(kind="run", argument=HOSTILE, passed=False, output=HOSTILE)
    for lane in ("_x_", "y"):
        run.lane(lane, model=HOSTILE, provider=HOSTILE, router=HOSTILE, family=HOSTILE)
        before = "P" * 10 if command == "test" else None
        run.add("www.task.com", lane, "FFFFFFE", before=before, calls=calls, checks=[check], **texts)
    run.manifest.tasks["www.task.com"].text = HOSTILE
    run.trials[0].score = score(80, evidence=HOSTILE)
    for trial in run.trials:
        run.write(trial, HOSTILE.encode() + b"\xff", HOSTILE, conversation(HOSTILE, HOSTILE, HOSTILE))
    point = HistoryPoint(commit=HOSTILE, date=HOSTILE, subject=HOSTILE, lane="y", figures=figures({}))
    return run, run.finish(
        **{name: [HOSTILE] for name in ("problems", "notes", "accepted", "written")},
        changes=[Change(kind="file", subject=HOSTILE, text=HOSTILE)],
        blame=Blame(cause="change", files=[HOSTILE + "2"], explanation=HOSTILE),
        history=[point],
    )
