"""Trials that run side by side share the machine's ports and its limit on open files."""

import socket
import subprocess

import pytest
from support import bug, shop
from support.project import CANARYONE
from support.provider import ScriptedProvider, after, says

LISTEN = """\
import socket, sys, client
with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as server:
    client.chat("email")
    sys.argv[2:] and socket.create_server(server.getsockname())
"""


def listening(project, provider, *arguments):
    project.write("listen.py", LISTEN)
    command = f"{shop.CALL}; python -S listen.py {' '.join(map(str, arguments))}"

    return shop.stock(project, [{"name": "t", "run": command}], lanes={"main": bug.lane(provider)})


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_trials_that_listen_on_one_port_run_again_alone(project):
    with ScriptedProvider(after(0.3, says())) as provider:
        done = listening(project, provider, free_port()).canaryone("run", "--runs=12", "--jobs=12", "--json")
    statuses = [trial["status"] for trial in done.json["trials"]]
    assert (statuses.count("pass"), statuses.count("fail")) == (12, 0)
    assert "error" in statuses
    assert any("fixed port" in note for note in done.json["notes"])


def test_a_trial_that_clashes_with_itself_has_failed(project, provider):
    done = listening(project, provider, free_port(), "twice").canaryone("run", "--runs=2", "--json")
    assert [trial["status"] for trial in done.json["trials"] if trial["status"] != "error"] == ["fail"] * 2


@pytest.mark.parametrize(
    "code", ['socket.create_server(("127.0.0.1", {}))', 'socket.socket().bind(("127.0.0.1", {}))']
)
def test_a_port_that_another_program_holds_is_named(project, provider, code):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        listening(project, provider).write("listen.py", f"import socket\n{code.format(port)}")
        done = project.canaryone("run", "--runs=2", "--json", expect=4)
    assert {trial["status"] for trial in done.json["trials"]} == {"error"}
    assert f"port {port} is taken by a program outside this run" in done.stdout


def test_a_verifier_that_listens_on_one_port_fails_no_trial(project):
    listen = f"import socket, time; s = socket.create_server(('127.0.0.1', {free_port()})); time.sleep(0.6)"
    task = {"name": "t", "prompt": "Hi", "agent": {"command": shop.CALL}}
    shop.stock(project, [task | {"verify": {"run": f'python -S -c "{listen}"'}}])
    statuses = [trial["status"] for trial in project.canaryone("run", "--runs=3", "--json").json["trials"]]
    assert (statuses.count("pass"), statuses.count("fail")) == (3, 0)


def limited(project, provider, limit):
    shop.stock(project, [{"name": "t", "run": shop.CALL}], lanes={"main": bug.lane(provider)})
    command = ["sh", "-c", f'ulimit {limit}; exec "$@"', "sh", *CANARYONE, "run", "--runs=12", "--jobs=12"]
    return subprocess.run(command, cwd=project.root, capture_output=True, text=True)


def test_too_few_open_files_are_refused_before_any_call(project, provider):
    done = limited(project, provider, "-n 48")
    assert (done.returncode, provider.calls) == (4, [])
    assert "Lower `jobs` to 2" in done.stderr and "`ulimit -n " in done.stderr


def test_a_soft_limit_on_open_files_is_raised(project):
    with ScriptedProvider(after(0.5, says())) as provider:
        done = limited(project, provider, "-S -n 48")
    assert done.returncode == 0, done.stderr
