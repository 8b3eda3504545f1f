"""A user's app on a scripted provider, whose answers a test changes between `record` and `test`."""

from support import shop
from support.provider import says

OK = [{"equals": "ok"}]
PRICE = {"input": 1000, "output": 1000}
PYTEST = "python -m pytest -q"


def configure(project, provider, tasks, lane=(), **settings):
    main = {"base_url": provider.base_url, "model": "scripted", "price": PRICE, "retries": 0, **dict(lane)}
    main = {key: value for key, value in main.items() if value is not None}
    project.write("canaryone.yaml", {"lanes": {"main": main}, **settings, "tasks": tasks})


def build(project, provider, tasks, files=(), **settings):
    provider.default = says("ok")
    for name, content in {"client.py": shop.CLIENT, **dict(files)}.items():
        project.write(name, content)
    configure(project, provider, tasks, **settings)
    project.commit("Write the app")


def script(project, provider, code, count=1, files=(), **task):
    tasks = [{"name": f"t{n}", "run": "python -S app.py", **task} for n in range(count)]
    build(project, provider, tasks, {"app.py": f"from client import chat\n{code}\n", **dict(files)})


def pytest_file(code):
    return f"import os, pytest\nfrom client import chat\n{code}\n"


def asks(*names, verify=OK):
    return [{"name": name, "ask": name, "verify": verify} for name in names]


def question(seen):
    return seen.json["messages"][-1]["content"]


def answering(**answers):
    """A model that says "ok" to any other question. An answer is text, or what the provider accepts."""

    def answer(seen):
        reply = answers.get(question(seen), "ok")
        reply = next(reply) if hasattr(reply, "__next__") else reply
        return says(reply) if isinstance(reply, str) else reply

    return answer


def record(project, runs=4, **options):
    done = project.canaryone("record", "--runs", runs, "--no-preflight", **options)
    project.commit("Record")
    return done


def gate(project, *args, **options):
    return project.canaryone("test", "--no-preflight", "--json", *args, **options).json


def once(project, **options):
    return project.canaryone("run", "--runs", 1, "--no-preflight", "--json", **options).json


def cases(result):
    return {case["name"]: case for cell in result["cells"] for case in cell["cases"]}
