"""A small suite on a simulated model, whose answers depend on the prompt files."""

import json
import os
import time

import psutil

from canaryone.store.run_folder import stored_runs

RULES = {
    "seed": 1,
    "price": {"input": 1000, "output": 1000},
    "rules": [
        {"when": {"user": "refund", "system": "45 days"}, "say": "You have 45 days."},
        {"when": {"user": "email"}, "say": "Write to help@shop.test."},
        {"say": "I do not know."},
    ],
}
POLICY = "Refunds are accepted within 45 days.\n"
ASKS = [
    {
        "name": "refund",
        "ask": "A refund?",
        "system_file": "prompts/policy.md",
        "verify": [{"contains": "45"}],
    },
    {
        "name": "email",
        "ask": "Your email?",
        "system_file": "prompts/policy.md",
        "verify": [{"contains": "@"}],
    },
]
# One call with the standard library alone, which starts quickly. It prints the reply.
CLIENT = """\
import http.client, json, os, sys

def chat(user, system="", model="app-model"):
    _, _, host, prefix = os.environ["OPENAI_BASE_URL"].split("/", 3)
    messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
    connection = http.client.HTTPConnection(host)
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
    body = {"model": model, "messages": messages, "max_tokens": 20}
    connection.request("POST", f"/{prefix}/chat/completions", json.dumps(body), headers)
    return json.load(connection.getresponse())["choices"][0]["message"]["content"]

if __name__ == "__main__":
    print(chat(*sys.argv[1:]))
"""
CALL = "python -S client.py email"


def stock(project, tasks=ASKS, rules=RULES, **settings):
    project.write("rules.yaml", rules)
    project.write("prompts/policy.md", POLICY)
    project.write("client.py", CLIENT)
    configure(project, tasks, **settings)
    project.commit("Open the shop")
    return project


def configure(project, tasks=ASKS, lane=(), **settings):
    lanes = {"main": {"route": "sim", "model": "rules.yaml", "retries": 0, **dict(lane)}}
    project.write("canaryone.yaml", {"lanes": lanes, **settings, "tasks": tasks})


def with_rules(*first, **settings):
    return {**RULES, **settings, "rules": [*first, *RULES["rules"]]}


def verdicts(result):
    return {cell["task"]: cell["verdict"] for cell in result["cells"]}


def snapshot(project, lane="main"):
    return json.loads((project.root / f"snapshots/{lane}.json").read_text())


def stored_trials(project):
    runs = stored_runs(project.root)
    return runs[0].trials() if runs else []


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)


def processes_marked(mark):
    """Those still alive whose command line holds the mark."""
    return [
        process
        for process in psutil.process_iter(["cmdline", "status"])
        if mark in " ".join(process.info["cmdline"] or ())
        and process.info["status"] != psutil.STATUS_ZOMBIE
        and process.pid != os.getpid()
    ]
