"""The three proxies, each set up as its users would and pointed at the same upstream."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import orjson
import yaml

from benchmarks.peers import LITELLM, PORTKEY
from benchmarks.processes import free_port, listening, require, serving
from benchmarks.project import CANARYONE, Project
from benchmarks.upstream import FAKE_KEY, MODEL, Upstream


@dataclass
class Gateway:
    name: str
    pid: int
    url: str
    headers: Mapping[str, str]
    calls: int = 0


def bearer(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"}


@contextmanager
def canaryone(upstream: Upstream) -> Iterator[Gateway]:
    """A real `canaryone run`, whose one trial hands over its address and key, and then waits."""
    project, mailbox = Project({"README": ""}), Path(tempfile.mkdtemp())
    os.mkfifo(mailbox / "done")
    hand_over = f'cd {mailbox}; echo "$OPENAI_BASE_URL $OPENAI_API_KEY" > new; mv new access; cat done'
    project.configure(
        budget=1000,
        workspace={"allow": {"write": str(mailbox)}},
        lanes={"lane": {**upstream.lane("paced"), "api_key_env": "UPSTREAM_KEY"}},
        tasks=[{"name": "wait", "run": hand_over, "runs": 1, "timeout": "60m"}],
    )
    command, access = [CANARYONE, "run", "--no-preflight"], mailbox / "access"
    with serving(command, access.exists, project.root, {"UPSTREAM_KEY": FAKE_KEY}) as process:
        url, key = access.read_text().split()
        gateway = Gateway("canaryone", process.pid, url, bearer(key))
        yield gateway
        (mailbox / "done").write_text("")
        process.wait()
    project.passed_trials(1)
    with (project.latest_run / "traffic.jsonl").open("rb") as log:
        priced = sum(bool(line["request"] and line["call"]["cost_usd"]) for line in map(orjson.loads, log))
    require(priced == gateway.calls, f"canaryone priced and logged {priced} of {gateway.calls} calls")


@contextmanager
def litellm(upstream: Upstream) -> Iterator[Gateway]:
    model = {"model": f"openai/{MODEL}", "api_base": upstream.url("paced"), "api_key": FAKE_KEY}
    config = {
        "model_list": [{"model_name": MODEL, "litellm_params": model}],
        "general_settings": {"master_key": FAKE_KEY},
        "litellm_settings": {"telemetry": False, "use_chat_completions_url_for_anthropic_messages": True},
    }
    path, port = Path.home() / "litellm.yaml", free_port()
    path.write_text(yaml.safe_dump(config))
    env = {"LITELLM_MODE": "PRODUCTION", "LITELLM_LOG": "ERROR", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    command = [*LITELLM.command, "--config", str(path), "--host", "127.0.0.1", "--port", str(port)]
    with serving(command, listening(port), Path.home(), env) as process:
        yield Gateway(LITELLM.name, process.pid, f"http://127.0.0.1:{port}/v1", bearer(FAKE_KEY))


@contextmanager
def portkey(upstream: Upstream) -> Iterator[Gateway]:
    port = free_port()
    route = {"x-portkey-provider": "openai", "x-portkey-custom-host": upstream.url("paced")}
    command = [*PORTKEY.command, f"--port={port}", "--headless"]
    with serving(command, listening(port), Path.home(), {"NODE_ENV": "production"}) as process:
        yield Gateway(PORTKEY.name, process.pid, f"http://127.0.0.1:{port}/v1", bearer(FAKE_KEY) | route)
