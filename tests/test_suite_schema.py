import json

import jsonschema
import pytest
import yaml
from support.shared import ROOT

from canaryone.errors import UsageError
from canaryone.suite import config_schema

SCHEMA = jsonschema.Draft202012Validator(json.loads(config_schema()))


def test_the_committed_schema_is_what_the_command_prints(project):
    committed = (ROOT / "canaryone.schema.json").read_text()
    assert project.canaryone("schema").stdout == committed, "Run: canaryone schema > canaryone.schema.json"
    SCHEMA.check_schema(json.loads(committed))


@pytest.mark.parametrize(
    "text",
    [
        "tasks: [{name: a, prompt: Fix, agent: codex, verify: {run: make}, tags: smoke, protect: test/}]",
        "defaults: {agent: {name: codex, args: [-x, 1]}}\ntasks: {name: 1, run: true, timeout: 90}",
        "defaults: {agent: {command: ./x}, env: {A: 1, B: no}}\ntasks: [{name: a, ask: Hi, timeout: 1h30m}]",
        "lanes: {a: {route: openrouter, tags: dev, params: {seed: null}}}\ntasks: [{name: a, run: x}]",
        "workspace: {copy: .env.test, context: [a, b]}\ntasks: [{name: a, ask: x, verify: [{equals: 4}]}]",
    ],
)
def test_the_schema_accepts_what_the_loader_accepts(project, text):
    project.suite(text)
    SCHEMA.validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    "text",
    [
        "tasks: []",
        "task: [{name: a, run: x}]",
        "tasks: [{name: a, run: x, runs: 0}]",
        "tasks: [{name: a, prompt: x, agent: claude, verify: {run: x}}]",
        "tasks: [{name: a, ask: x, verify: {contain: x}}]",
        "gate: {cost: ignore}\ntasks: [{name: a, run: x}]",
    ],
)
def test_the_schema_refuses_what_the_loader_refuses(project, text):
    with pytest.raises(UsageError):
        project.suite(text)
    assert not SCHEMA.is_valid(yaml.safe_load(text))
