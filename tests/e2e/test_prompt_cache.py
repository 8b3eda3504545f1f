"""The provider's prompt cache, as the real command's verdict sees it."""

import json

from support.provider import says

AGENT = """\
    import json, os, pathlib, urllib.request, uuid
    messages = []
    for turn in range(4):
        system = pathlib.Path("system.md").read_text().format(now=uuid.uuid4())
        messages.append({"role": "user", "content": f"Step {turn}"})
        body = {"model": "m", "messages": [{"role": "system", "content": system}, *messages]}
        headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)).read()
"""


def test_a_cold_cache_passes_and_a_broken_one_fails(project, provider):
    cache = {"forgets": False, "prompts": set()}

    def answer(seen):
        system, *turns = seen.json["messages"]
        prompt = json.dumps(system)
        hit = prompt in cache["prompts"] and not (cache["forgets"] and len(turns) == 1)
        cache["prompts"].add(prompt)
        return says(input=10_000 + 10 * len(turns), cache_read=10_000 * hit)

    provider.default = answer
    lane = {"base_url": provider.base_url, "price": {"input": 1, "output": 1, "cache_read": 0.1}}
    task = {"name": "steps", "run": "python -S agent.py", "runs": 6}
    project.write("canaryone.yaml", {"lanes": {"main": lane}, "tasks": [task], "jobs": 1})
    project.write("agent.py", AGENT)
    project.write("system.md", "Help.")
    project.commit()
    warm = project.canaryone("record", "--json").json["trials"][-1]

    cache["forgets"] = True
    cold = project.canaryone("test", "--json").json["trials"][-1]
    assert cold["cost_usd"] > 3 * warm["cost_usd"]

    project.write("system.md", "It is {now}. Help.")
    (cell,) = project.canaryone("test", "--json", expect=1).json["cells"]
    assert cell["passes"] == cell["runs"]
