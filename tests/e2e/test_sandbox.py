"""What a trial can and cannot reach, through the real command."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import shop
from support.briefs import write_home
from support.isolation import isolated
from support.packages import package_server
from support.project import Project
from support.provider import ScriptedProvider, says
from support.sandboxed import as_agent, passes, program, refused
from support.slots import picture

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it is about Landlock")


def test_no_command_of_a_trial_can_change_the_users_files(project, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    project.write("mine", "mine")
    files = [project.root / "mine", write_home("notes/mine", "mine"), tmp_path / "venv/pyvenv.cfg"]
    ways = [
        "echo x >> {}",
        "rm {}",
        "mv {} taken",
        "touch {}.new",
        "mkdir {}.folder",
        "ln {} linked && echo x > linked",
        "ln -sf {} soft && echo x > soft",
        "python -c 'import os; os.truncate(\"{}\", 0)'",
    ]
    script = refused(*(way.format(file) for file in files for way in ways))
    project.write("try.sh", script)
    passes(
        project,
        script,
        env={"PATH": f"{tmp_path}/venv/bin:{os.environ['PATH']}"},
        workspace={"prepare": "sh try.sh"},
        services={
            "s": {"start": "sh try.sh && touch up", "ready": "ls up && sh try.sh", "stop": "sh try.sh"}
        },
        task={"services": ["s"], "verify": {"run": "ls done && sh try.sh"}},
    )
    assert [file.read_text()[:4] for file in files] == ["mine", "mine", "home"]


def test_an_agent_reads_nothing_of_the_users_and_a_verifier_may(project, tmp_path):
    project.write("hidden.txt", "the answer")
    project.write("bin/tool", "#!/bin/sh\n", executable=True)
    project.write("lib/fix.py", "")
    project.commit()
    project.git("worktree", "add", "-q", tmp_path / "linked")
    linked = Project(tmp_path / "linked")
    program(Path.home() / ".local/bin/mine", "echo ran")
    program(Path.home() / ".cargo/bin/cargo", "echo ran")
    secret = [".ssh/id", ".cargo/credentials.toml", ".local/share/keyrings/a", ".config/gh/hosts.yml"]
    closed = [write_home(name, "secret") for name in secret]
    closed += [linked.root / "hidden.txt", linked.root / "lib/fix.py", project.root / ".git/HEAD"]
    closed.append(linked.write(tmp_path / "elsewhere", "secret"))
    script = refused(
        *(f"cat {file}" for file in closed),
        *(f"cat ~/{name}" for name in secret),
        "cat $XDG_CONFIG_HOME/gh/hosts.yml",
        f"ls {Path.home()}",
        "ls ~/../..",
        f"git -C {linked.root} show HEAD:hidden.txt",
    )
    on_the_path = [linked.root / "bin", Path.home() / ".local/bin", Path.home() / ".cargo/bin", Path.home()]
    passes(
        linked,
        f"{script}\ntool; mine; cargo; ~/.cargo/bin/cargo; cat /dev/stdin > /dev/stderr",
        env={
            "PATH": ":".join([*map(str, on_the_path), os.environ["PATH"]]),
            "XDG_CONFIG_HOME": f"{Path.home()}/.config",
            "PYTHONPATH": f"{linked.root}/lib",
        },
        task={"hidden": "hidden.txt", "verify": {"run": f"ls done && cat {' '.join(map(str, closed))}"}},
    )


@linux_only
def test_an_agent_cannot_read_canaryones_own_variables(project):
    find = "import psutil; print(next(p.pid for p in psutil.Process().parents() if '--json' in p.cmdline()))"
    script = f'pid=$(python -c "{find}")\n' + refused("cat /proc/$pid/environ", "ls /proc/$pid/cwd/")
    passes(project, script)


def test_allow_opens_paths_and_shows_them_in_the_fresh_home(project, tmp_path):
    write_home(".cache/models/weights", "w")
    write_home(".cache/other", "secret")
    project.write(tmp_path / "data/rows", "r")
    project.write("answer", "a")
    script = refused("echo x > ~/.cache/models/weights", "cat ~/.cache/other", f"cat {project.root}/answer")
    script += f"\ncat $XDG_CACHE_HOME/models/weights {tmp_path}/data/rows; echo kept > ~/scratch/out"
    passes(project, script, workspace={"allow": {"read": ["~/.cache/models", ".."], "write": "~/scratch"}})
    assert (Path.home() / "scratch/out").read_text() == "kept\n"


def test_without_the_sandbox_the_home_folder_is_still_fresh(project):
    passes(project, f"touch {project.root}/reached ~/own", workspace={"sandbox": False})
    assert (project.root / "reached").exists() and not (Path.home() / "own").exists()


@pytest.mark.parametrize(
    ("script", "check", "line"),
    [
        ("cat {home}/notes/a", "ls done", "read: [~/notes/a]"),
        ("cat ~/notes/a", "ls done", "read: [~/notes/a]"),
        ("echo x > {home}/notes/b", "ls done", "write: [~/notes]"),
        ("true", "python -c \"open('{home}/my notes/a', 'a')\"", 'write: ["~/my notes"]'),
        ("true", "python -c \"import os; open(os.path.expanduser('~/notes/a'))\"", "read: [~/notes/a]"),
    ],
)
def test_a_denial_is_named_with_the_line_that_mends_it(project, script, check, line):
    write_home("notes/a", "a")
    write_home("my notes/a", "a")
    script, task = script.format(home=Path.home()), {"verify": {"run": check.format(home=Path.home())}}
    (note,) = as_agent(project, script, task=task, expect=None)["trials"][0]["notes"]
    assert f"`allow: {{{line}}}`" in note
    passes(project, script, task=task, workspace=yaml.safe_load(re.search("`(allow: .*?)`", note)[1]))


def test_a_denial_is_no_regression_against_a_snapshot_from_before_the_sandbox(project):
    write_home("notes/a", "a")
    tasks = [{"name": "t", "run": f"{shop.CALL} && cat ~/notes/a"}]
    shop.stock(project, tasks, workspace={"allow": {"read": "~/notes"}})
    project.canaryone("record", "--runs", 4)
    snapshot = shop.snapshot(project)
    del snapshot["cells"]["t"]["missing"]
    project.write("snapshots/main.json", json.dumps(snapshot))
    shop.configure(project, tasks)
    assert "allow: {read: [~/notes/a]}" in project.canaryone("test", "--json", expect=4).json["problems"][0]


def test_an_agent_with_a_keyring_login_gets_the_users_own_folder_only_if_they_allow_it(project, tmp_path):
    settings = write_home(".codex/config.toml", 'cli_auth_credentials_store = "keyring"')
    stand_in = '[ "$1" = --version ] && echo 0.1.0 && exit; touch "$CODEX_HOME/used"'
    program(tmp_path / "bin/codex", stand_in)
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    tasks = [{"name": "t", "prompt": "Fix.", "agent": "codex", "verify": [{"contains": "Done"}]}]
    project.write("canaryone.yaml", {"tasks": tasks})
    assert "workspace.allow.write" in project.canaryone("run", "--runs", 1, env=env, expect=4).output
    assert not settings.with_name("used").exists()
    project.write("canaryone.yaml", {"workspace": {"allow": {"write": "~/.codex"}}, "tasks": tasks})
    project.canaryone("run", "--runs", 1, env=env, expect=None)
    assert settings.with_name("used").exists()


def test_a_denial_in_prepare_is_named_and_other_failures_are_not_put_down_to_the_sandbox(project):
    write_home("notes/a", "a")
    result = as_agent(project, "true", workspace={"prepare": f"touch {Path.home()}/notes/b"}, expect=4)
    assert "write: [~/notes]" in " ".join(result["notes"])
    project.write("plain.sh", "")
    result = as_agent(project, "$PWD/plain.sh || cat ~/nowhere || /etc/passwd || false", expect=None)
    assert [(trial["status"], trial["notes"]) for trial in result["trials"]] == [("fail", [])]


@pytest.mark.parametrize("entry", ["~/.cache/*", "$HOME/x", "~root/x", "/dev/null/x"])
def test_a_bad_path_to_allow_is_refused_with_its_line(project, entry):
    shop.stock(project, [{"name": "t", "run": shop.CALL}], workspace={"allow": {"write": [entry]}})
    assert re.search(rf"canaryone.yaml:\d+: .*{re.escape(entry)}", project.canaryone("run", expect=2).output)


# The kernel stacks at most 16 rule sets, so inside these no further one can be had.
USED_UP = """
import os, sys
from pathlib import Path
from canaryone.process import landlock
try:
    while True:
        landlock.restrict_this_thread([], [Path("/")])
except OSError:
    os.execv(sys.executable, [sys.executable, "-m", "canaryone", *sys.argv[1:]])
"""


@linux_only
def test_with_no_sandbox_to_be_had_an_agent_is_refused_before_any_call(project, monkeypatch):
    monkeypatch.setattr("support.project.CANARYONE", [sys.executable, "-c", USED_UP])
    agent = {"name": "fix", "prompt": "Go.", "agent": {"command": shop.CALL}, "verify": {"run": "true"}}
    with ScriptedProvider() as provider:
        lanes = {"a": {"base_url": provider.base_url, "protocol": "openai-chat", "model": "m"}}
        shop.stock(project, [agent, {"name": "own", "run": shop.CALL}], lanes=lanes)
        assert "`workspace.sandbox: false`" in project.canaryone("run", expect=4).output
        assert provider.requests == []
        result = project.canaryone("run", "--task", "own", "--runs", 1, "--json").json
        assert "There was no sandbox" in " ".join(result["notes"])
        shop.configure(project, [agent], lanes=lanes, workspace={"sandbox": False})
        project.canaryone("run", "--runs", 1)


def test_multiprocessing_and_terminals_work(project):
    code = """
        import multiprocessing as m, os
        from multiprocessing.shared_memory import SharedMemory
        if __name__ == "__main__":
            with m.get_context("spawn").Pool(2) as pool, m.Manager() as manager:
                assert pool.map(abs, manager.list([-1, -2])) == [1, 2]
            SharedMemory(create=True, size=8).unlink()
            os.openpty()
    """
    project.write("parallel.py", code)
    passes(project, "python parallel.py", task={"verify": {"run": "ls done && python parallel.py"}})


INSTALLS = {
    "pip": ("pip install -q canary-extra", "python -c 'import canary_extra'"),
    "uv": ("uv pip install -q canary-extra", "python -c 'import canary_extra'"),
    "npm": ("npm install --silent canary-extra", "node -e 'require(\"canary-extra\")'"),
}


@pytest.mark.parametrize("tool", INSTALLS)
def test_a_package_manager_works_and_downloads_once(project, tool):
    if not shutil.which(tool, path=f"{Path(sys.executable).parent}:{os.environ['PATH']}"):
        pytest.skip(f"{tool} is not installed")
    install, use = INSTALLS[tool]
    project.write("package.json", "{}")
    own_cache = write_home("own-cache/kept", "").parent
    env = dict.fromkeys(("PIP_CACHE_DIR", "UV_CACHE_DIR", "npm_config_cache"), str(own_cache))
    with package_server() as index:
        pip = f"index-url = {index.origin}/simple\ntrusted-host = 127.0.0.1\ndisable-pip-version-check = true"
        write_home(".config/pip/pip.conf", f"[global]\n{pip}\n")
        write_home(".config/uv/uv.toml", f'index-url = "{index.origin}/simple"\n')
        write_home(".npmrc", f"registry={index.origin}\naudit=false\nupdate-notifier=false\n")
        passes(project, f"{use} | grep installed", env=env, workspace={"prepare": install})
        first = list(index.downloads)
        # The edit must reach neither the cache nor the next trial.
        spoil = "for f in $(find . $VIRTUAL_ENV -name canary_extra.py -o -name index.js); do echo > $f; done"
        passes(project, f"{refused(use)}\n{install}\n{use} | grep installed\n{spoil}", env=env, runs=2)
    assert first and index.downloads == first
    assert list(picture(own_cache)) == ["kept"]


def test_toolchains_under_the_home_folder_work_and_stay_unchanged(project):
    """Laid out as pyenv, nvm and Claude Code's own installer do it."""
    home = Path.home()
    write_home(".pyenv/version", "3.12")
    program(home / ".pyenv/versions/3.12/bin/tool", "echo pyenv")
    program(home / ".pyenv/shims/tool", 'exec ~/.pyenv/versions/"$(cat ~/.pyenv/version)"/bin/tool')
    node = home / ".nvm/versions/node/v22"
    write_home(node / "lib/node_modules/other/data", "nvm")
    program(node / "lib/node_modules/linter/cli", f"cat {node}/lib/node_modules/other/data")
    (node / "bin").mkdir()
    (node / "bin/linter").symlink_to("../lib/node_modules/linter/cli")
    write_home(".local/share/helper/data", "local")
    program(home / ".local/share/helper/versions/1", f"cat {home}/.local/share/helper/data")
    (home / ".local/bin").mkdir()
    (home / ".local/bin/helper").symlink_to(home / ".local/share/helper/versions/1")
    path = f"{home}/.pyenv/shims:{node}/bin:{home}/.local/bin:{os.environ['PATH']}"
    script = refused("echo 2 > ~/.pyenv/version", "rm -r ~/.nvm/versions") + "\ntool; linter; helper"
    passes(project, script, env={"PATH": path})


@pytest.mark.parametrize("first", ["", "venv/bin"], ids=["alone", "behind a virtualenv with no pip"])
def test_the_real_pyenv_and_its_pip_work(project, tmp_path, first):
    if not (root := os.environ.get("PYENV_ROOT")) or not Path(root, "shims/pip3").exists():
        pytest.skip("pyenv is not installed")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    with package_server() as index:
        install = f"pip install --disable-pip-version-check --index-url {index.origin}/simple canary-extra"
        script = f"{root}/shims/python3 -c 'import ssl'; {install}; python -c 'import canary_extra'"
        passes(project, script, env={"PATH": f"{tmp_path / first}:{root}/shims:/usr/bin:/bin"})


def test_an_agent_that_is_named_by_its_path_starts(project):
    program(Path.home() / "agents/mine", "touch done")
    passes(project, "false", task={"agent": {"command": "~/agents/mine"}})


@isolated
def test_dspy_asks_the_model_once_in_every_trial(project):
    pytest.importorskip("dspy")
    app = "import dspy, os\nlm = dspy.LM('openai/m', api_base=os.environ['OPENAI_BASE_URL'])\n"
    project.write("app.py", f"{app}assert lm('Hi') == lm('Hi') == ['ok']\n")
    with ScriptedProvider() as provider:
        provider.script(says("ok"), says("broken"))
        lanes = {"a": {"base_url": provider.base_url, "protocol": "openai-chat", "model": "m"}}
        project.write("canaryone.yaml", {"lanes": lanes, "tasks": [{"name": "t", "run": "python app.py"}]})
        done = project.canaryone("run", "--runs", 2, "--jobs", 1, "--no-preflight", "--json", expect=None)
    assert [(trial["status"], trial["calls"]) for trial in done.json["trials"]] == [("pass", 1), ("fail", 1)]
    assert not (Path.home() / ".dspy_cache").exists()


RENEW = """
import json, os, sys, time
if "--version" in sys.argv:
    sys.exit(print("2.1.0"))
file = os.environ["CLAUDE_SECURESTORAGE_CONFIG_DIR"] + "/.credentials.json"
login = json.load(open(file))
assert list(login) == ["claudeAiOauth"]
os.mkdir(lock := os.path.realpath(os.path.dirname(file)) + ".lock")
login["claudeAiOauth"]["refreshToken"] += "+"
with open(file + ".new", "w") as draft:
    json.dump({spoiled} or login, draft)
os.rename(file + ".new", file)
os.rmdir(lock)
open("done", "w")
print(json.dumps({{"type": "result", "result": "ok"}}))
"""


@pytest.mark.parametrize(
    ("spoiled", "token"), [(None, "fake-refresh++"), ({"claudeAiOauth": {}}, "fake-refresh")]
)
def test_a_renewed_login_goes_back_to_the_user_and_a_spoiled_one_does_not(project, tmp_path, spoiled, token):
    stored = {"claudeAiOauth": {"refreshToken": "fake-refresh"}, "mcpOAuth": {"a": {"token": "fake-other"}}}
    file = write_home(".claude/.credentials.json", json.dumps(stored))
    project.write(
        tmp_path / "bin/claude", f"#!{sys.executable}\n{RENEW.format(spoiled=spoiled)}", executable=True
    )
    env = {"PATH": f"{tmp_path}/bin:{Path(sys.executable).parent}:/usr/bin:/bin"}
    passes(project, "", task={"agent": "claude-code"}, env=env, runs=2)
    assert json.loads(file.read_text()) == stored | {"claudeAiOauth": {"refreshToken": token}}
    assert [path.name for path in file.parent.iterdir()] == [file.name]
