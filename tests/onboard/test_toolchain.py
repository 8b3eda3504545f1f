import json

import pytest

from canaryone.onboard.scan.findings import scan
from canaryone.onboard.scan.toolchain import ToolchainCommands, prepare_command, recipe_for
from canaryone.tasks.reporters import JUNIT_FLAGS

PYTEST = "python -m pytest -q test_a.py"


def package(**manifest):
    return json.dumps(manifest)


@pytest.mark.parametrize(
    ("files", "run", "install"),
    [
        ({"test_a.py": "x"}, PYTEST, None),
        ({"test_a.py": "class A(unittest.TestCase): pass"}, "python -m unittest test_a.py", None),
        ({"test_a.py": "import app", "src/app.py": "x"}, f"PYTHONPATH=src {PYTEST}", None),
        (
            {"a b/test_a.py": "x", "a b/requirements.txt": "openai"},
            f"cd 'a b' && {PYTEST}",
            "cd 'a b' && pip install -q -r requirements.txt pytest",
        ),
        (
            {
                "test_a.py": "x",
                "pyproject.toml": "[build-system]\n[project.optional-dependencies]\ntest=['pytest']",
            },
            PYTEST,
            "pip install -q -e '.[test]'",
        ),
        (
            {"test_a.py": "x", "pyproject.toml": "[project]\ndependencies = ['openai>=1', 'pytest']"},
            PYTEST,
            "pip install -q 'openai>=1' pytest",
        ),
        (
            {"test_a.py": "x", "pyproject.toml": "[dependency-groups]\ntest = ['pytest']", "uv.lock": ""},
            f"uv run --no-sync {PYTEST}",
            "uv sync --frozen --inexact --group test",
        ),
        (
            {"test_a.py": "x", "pyproject.toml": "[tool.poetry]\nname = 'a'"},
            f"poetry run {PYTEST}",
            "poetry install --no-interaction --no-root",
        ),
        ({"test_a.py": "x", "Pipfile": "pytest"}, f"pipenv run {PYTEST}", "pipenv install --dev"),
        (
            {"test_a.py": "import app", "src/app.py": "x", "requirements.txt": "", "pytest.ini": "[pytest]"},
            f"PYTHONPATH=src {PYTEST}",
            "pip install -q -r requirements.txt pytest",
        ),
        (
            {
                "a.test.js": "import 'bun:test'",
                "package.json": package(dependencies={"a": "1"}),
                "bun.lock": "",
            },
            "bun test a.test.js",
            "bun install --frozen-lockfile",
        ),
        ({"a.test.js": "import test from 'ava'"}, "npx --no-install ava a.test.js", None),
        (
            {"-a.test.js": "x", "package.json": "{broken"},
            f"node --test {JUNIT_FLAGS['node']} ./-a.test.js",
            None,
        ),
        (
            {"a.test.ts": "import 'node:test'", "package.json": package(devDependencies={"tsx": "4"})},
            f"node --import tsx --test {JUNIT_FLAGS['node']} a.test.ts",
            "npm install",
        ),
        (
            {
                "a.test.js": "x",
                "package.json": package(scripts={"test": "CI=1 jest -i"}, devDependencies={"jest": "30"}),
                "package-lock.json": "{}",
            },
            f"npm run test -- {JUNIT_FLAGS['jest']} --runTestsByPath a.test.js",
            "npm ci",
        ),
        (
            {
                "a.test.js": "x",
                "package.json": package(
                    scripts={"test": "mocha '*.test.js'"}, devDependencies={"mocha": "11"}
                ),
                "yarn.lock": "",
            },
            "yarn run mocha a.test.js",
            "yarn install --frozen-lockfile",
        ),
        (
            {
                "apps/web/a.test.ts": "import { test } from 'vitest'",
                "apps/web/package.json": package(dependencies={"core": "workspace:*"}),
                "core/package.json": package(name="core", main="dist/index.js", scripts={"build": "tsc"}),
                "pnpm-lock.yaml": "",
            },
            f"cd apps/web && pnpm exec vitest run {JUNIT_FLAGS['vitest']} a.test.ts",
            "pnpm install --frozen-lockfile && pnpm --filter core... run build",
        ),
    ],
)
def test_each_kind_of_project_gets_its_own_commands(project, files, run, install):
    for name, content in files.items():
        project.write(name, content)
    found = scan(project.root)
    assert recipe_for(found, found.tests[0].path) == ToolchainCommands(run, install)


def test_each_install_runs_once_and_from_the_configs_folder():
    recipes = [
        ToolchainCommands("", install) for install in ("cd a && npm ci", None, "cd a && npm ci", "uv sync")
    ]
    assert prepare_command(recipes) == "(cd a && npm ci) && uv sync"
