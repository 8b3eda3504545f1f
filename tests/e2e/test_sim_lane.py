"""A sim lane, through the real command line."""

CLIENT = """
    import json, os, sys, urllib.request

    body = {"model": sys.argv[1], "messages": [{"role": "user", "content": "Who are you?"}]}
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    print(urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)).read())
"""


def run(project, rules, tasks, *args, expect=0):
    project.write("model.yaml", rules)
    project.write(
        "canaryone.yaml", {"lanes": {"dry": {"route": "sim", "model": "model.yaml"}}, "tasks": tasks}
    )
    project.commit()
    return project.canaryone("run", "--json", *args, expect=expect).json["trials"]


def test_a_rule_sees_the_model_that_the_client_asked_for(project):
    project.write("client.py", CLIENT)
    rules = "rules: [{when: {model: petit modèle}, say: small}, {say: large}]"
    tasks = [
        {"name": size, "run": f"python client.py '{model}'", "verify": {"contains": size}}
        for size, model in [("small", "petit modèle"), ("large", "grand")]
    ]
    assert [trial["status"] for trial in run(project, rules, tasks, "--runs", 1)] == ["pass", "pass"]


def test_a_gap_in_the_rules_is_an_error_and_not_a_failure(project):
    trials = run(
        project, "rules: {when: {user: x}, say: y}", {"name": "t", "ask": "Hi"}, "--runs", 1, expect=4
    )
    assert {trial["status"] for trial in trials} == {"error"}
    assert "No sim rule matches" in trials[0]["reason"]


def test_a_seeded_run_does_not_depend_on_jobs(project):
    rules = "rules: [{chance: 0.5, delay: 5ms, say: heads}, {say: tails}]"
    task = {"name": "toss", "ask": "Toss.", "runs": 30, "verify": {"equals": "heads"}}
    serial, parallel = (
        [trial["status"] for trial in run(project, rules, task, "--seed", 3, "--jobs", jobs)]
        for jobs in (1, 8)
    )
    assert serial == parallel
    assert set(serial) == {"pass", "fail"}
