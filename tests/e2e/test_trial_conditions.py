"""What a trial is given, and how its end is classed."""

import sqlite3
from pathlib import Path

from support import shop

AWKWARD = "-n {braces} $(touch pwned) `x` 'single' \"double\" \\n\ttab\r\n  é ✓ ${HOME}\n\n"


def by_task(result):
    return {trial["task"]: trial for trial in result["trials"]}


def test_each_ending_is_put_down_to_the_right_party(project):
    agent = {"command": "python -S client.py email; echo fixed > answer.txt; exit 3"}
    tasks = [
        {"name": "passes", "run": shop.CALL, "verify": [{"contains": "@"}]},
        {"name": "exits", "run": f"{shop.CALL}; exit 3"},
        {"name": "no-program", "run": f"{shop.CALL}; no-such-program"},
        {"name": "no-verifier", "ask": "Your email?", "verify": [{"run": "no-such-program"}]},
        {"name": "no-service", "run": shop.CALL, "services": ["broken"]},
        {"name": "no-call", "run": "true"},
        {"name": "too-slow", "run": f"{shop.CALL}; sleep 60", "timeout": 2},
        {"name": "silent-provider", "ask": "slow", "timeout": 0.2},
        {"name": "empty", "ask": "empty"},
        {"name": "agent", "prompt": "Fix it.", "agent": agent, "verify": [{"run": "grep fixed answer.txt"}]},
        {
            "name": "outage",
            "prompt": "Fix it.",
            "agent": {"command": "python -S client.py down; true"},
            "verify": [{"run": "false"}],
        },
        {
            "name": "missing",
            "prompt": "Fix it.",
            "agent": {"command": "./nowhere"},
            "verify": [{"run": "false"}],
        },
    ]
    rules = shop.with_rules(
        {"when": {"user": "slow"}, "delay": "3s", "say": "At last."},
        {"when": {"user": "empty"}, "say": ""},
        {"when": {"user": "down"}, "error": 503},
    )
    services = {"broken": {"start": "seq 1000; echo the cause; exit 1"}}
    result = (
        shop.stock(project, tasks, rules, services=services)
        .canaryone("run", "--runs", 1, "--json", expect=4)
        .json
    )
    trials = by_task(result)
    assert {name: trial["status"] for name, trial in trials.items()} == {
        **dict.fromkeys(["passes", "agent"], "pass"),
        **dict.fromkeys(["exits", "too-slow", "empty"], "fail"),
        **dict.fromkeys(["no-call", "silent-provider", "outage", "missing"], "error"),
        **dict.fromkeys(["no-program", "no-verifier", "no-service"], "error"),
    }
    assert [cell["errors"] for cell in result["cells"] if cell["task"] == "no-verifier"] == [1]
    assert "no call reached the proxy" in trials["no-call"]["reason"]
    assert trials["no-call"]["cost_usd"] is None
    assert trials["no-service"]["reason"].endswith("the cause")
    assert "silent" in trials["silent-provider"]["reason"]


def test_a_prompt_arrives_byte_for_byte(project):
    project.write("expected", AWKWARD.encode())
    agent = {"command": f'cat > stdin; cp "$CANARYONE_PROMPT_FILE" file; {shop.CALL}'}
    verify = [{"run": "cmp expected stdin && cmp expected file && ! test -e pwned"}]
    shop.stock(project, [{"name": "echo", "prompt": AWKWARD, "agent": agent, "verify": verify}])
    assert project.canaryone("run", "--runs", 1, "--json").json["cells"][0]["passes"] == 1


def test_no_child_and_no_file_gets_a_real_key(project):
    secrets = {"OPENAI_API_KEY": "sk-real-openai-0001", "GITHUB_TOKEN": "ghs_real_token_0002"}
    project.write(".env", "GROQ_API_KEY=gsk-real-groq-0003\nGREETING=from-dotenv\n")
    env = {"APP_URL": "${OPENAI_BASE_URL}", "PRICE": "$5 $OTHER", "OPENAI_BASE_URL": "http://127.0.0.1:9"}
    verify = [
        {"not_contains": "-real-"},
        {"not_contains": "ghs_"},
        {"contains": "GREETING=from-dotenv"},
        {"contains": "PRICE=$5 $OTHER"},
        {"run": 'test "$APP_URL" = "$OPENAI_BASE_URL" && ! test -e .env && ! env | grep -e -real-'},
    ]
    shop.stock(project, [{"name": "env", "run": f"{shop.CALL}; env", "env": env, "verify": verify}])
    done = project.canaryone(
        "record", "--runs", 1, "--json", env={**secrets, "COPY": secrets["OPENAI_API_KEY"]}
    )
    assert done.json["trials"][0]["status"] == "pass", done.json["trials"]
    written = [path for name in (".canaryone", "snapshots") for path in (project.root / name).rglob("*")]
    everything = b"".join(path.read_bytes() for path in written if path.is_file()) + done.output.encode()
    assert not [key for key in (*secrets.values(), "gsk-real-groq-0003") if key.encode() in everything]
    assert str(project.root) not in (project.root / "snapshots/main.json").read_text()


def test_services_get_their_own_ports_and_stay_up_for_the_verifiers(project):
    fetch = (
        "python -S -c \"import os, socket; socket.create_connection(('127.0.0.1', os.environ['WEB_PORT']))\""
    )
    tasks = [
        {"name": "web", "run": f"{shop.CALL} && {fetch}", "services": ["web"], "verify": [{"run": fetch}]}
    ]
    shop.stock(project, tasks, services={"web": {"start": "python -m http.server --bind 127.0.0.1 $PORT"}})
    assert project.canaryone("run", "--runs", 3, "--json").json["cells"][0]["passes"] == 3


def test_record_says_which_task_proves_nothing(project):
    agent = {"command": f"{shop.CALL} > answer"}
    tasks = [
        {"name": "vacuous", "prompt": "Fix it.", "agent": agent, "verify": [{"run": "test -e client.py"}]},
        {"name": "real", "prompt": "Fix it.", "agent": agent, "verify": [{"run": "test -s answer"}]},
    ]
    said = shop.stock(project, tasks).canaryone("record", "--runs", 1).stdout
    assert "Task vacuous proves nothing" in said
    assert "Task real" not in said


def test_the_queries_in_the_docs_run_on_a_real_database(project):
    project.write("judge.yaml", {"rules": [{"say": '{"grounding": 20, "verification": 5, "reason": "x"}'}]})
    shop.stock(project, judge={"route": "sim", "model": "judge.yaml"})
    project.write("prompts/policy.md", "'); DROP TABLE trials; --")
    result = project.canaryone("run", "--runs", 2, "--json").json
    database = sqlite3.connect(project.root / ".canaryone/db.sqlite")
    assert database.execute("SELECT count(*), sum(status = 'pass') FROM trials").fetchone() == (4, 2)
    assert database.execute("SELECT run_id, exit_code FROM runs").fetchall() == [(result["run_id"], 0)]
    page = (Path(__file__).parents[2] / "docs/files.md").read_text()
    queries = [block.partition("```")[0] for block in page.split("```sql\n")[1:]]
    assert len(queries) >= 3
    assert all(database.execute(query).fetchall() for query in queries)
