"""The scan of 10,000 files at its worst: all 8,000 modules lead to a model."""

import random
import time
from collections.abc import Iterator
from statistics import median
from string import Template

from benchmarks.processes import require
from benchmarks.project import Project
from benchmarks.table import Row, at_most
from canaryone.onboard.scan.findings import scan

MODULES, IN_A_FOLDER, IMPORTS, FUNCTIONS = 4_000, 50, 4, 12
"""In each language. One module in four has a file of tests."""
ROUNDS = 5
TARGET_S = 2

PYTHON = {
    "module": "app/$module.py",
    "test": "tests/${module}_test.py",
    "client": "from openai import OpenAI\n\ndef f0(value):\n    return OpenAI().ask(value)\n",
    "head": '"""A module."""\nimport json\nimport os\n',
    "import": "from app.$dotted import f0 as g$n\n",
    "function": """

def f$n(value, other=None):
    \"""Does a thing.\"""
    # A note.
    result = g$n(value) + len("some text here")
    if other is None:
        return json.dumps({"a": result})
    return os.path.join(result, other)
""",
    "check": "\n\ndef test_$n():\n    assert g0('x') == 'y'\n",
}
TYPESCRIPT = {
    "module": "web/$module.ts",
    "test": "web/$module.test.ts",
    "client": "import OpenAI from 'openai';\nexport const f0 = (value) => new OpenAI().ask(value);\n",
    "head": "import path from 'node:path';\n",
    "import": "import { f0 as g$n } from '../$module';\n",
    "function": """
/** Does a thing. */
export function f$n(value: string, other?: string) {
  const result = g$n(value) + "some text here".length;
  if (!other) {
    return JSON.stringify({ a: result });
  }
  return path.join(result, other);
}
""",
    "check": "\ntest('t$n', () => {\n  expect(g0('x')).toBe('y');\n});\n",
}


def sources(language: dict[str, str]) -> dict[str, str]:
    """A folder's first module imports the client, and each other one imports some before it."""

    def fill(part: str, module: str = "", n: int = 0) -> str:
        return Template(language[part]).substitute(module=module, dotted=module.replace("/", "."), n=n)

    draw, files = random.Random(1), {fill("module", "llm/client"): language["client"]}
    modules = [f"p{n // IN_A_FOLDER}/m{n}" for n in range(MODULES)]
    functions, checks = ("".join(fill(part, n=n) for n in range(FUNCTIONS)) for part in ("function", "check"))
    for number, module in enumerate(modules):
        earlier = modules[number - number % IN_A_FOLDER : number] or ["llm/client"]
        imports = "".join(fill("import", draw.choice(earlier), n) for n in range(IMPORTS))
        files[fill("module", module)] = language["head"] + imports + functions
        if number % 4 == 3:
            files[fill("test", module)] = fill("import", module) + checks
    return files


def measure() -> Iterator[Row]:
    project, seconds = Project(sources(PYTHON) | sources(TYPESCRIPT)), []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        found = scan(project.root)
        seconds.append(time.perf_counter() - began)
        require(len(found.having("live")) == MODULES // 2, found.tally)
    yield at_most("Scanning 10,000 files that all lead to a model", median(seconds), "s", TARGET_S)
