"""The command itself, before any subcommand does its work."""

import os
import subprocess
import sys

import pytest
from support.project import CANARYONE

from canaryone import __version__
from canaryone.cli import COMMANDS, cli


def test_off_a_terminal_the_bare_command_prints_help(project):
    assert all(f"  {name} " in project.canaryone().stdout for name in ("record", "test"))
    assert __version__ in project.canaryone("--version").stdout


def test_every_listed_command_loads():
    assert [cli.get_command(None, name).name for name in COMMANDS] == list(COMMANDS)


def test_a_mistyped_command_is_exit_2(project):
    assert "No such command" in project.canaryone("recrod", expect=2).stderr


def test_the_shell_can_complete_commands_and_options(project):
    env = {"_CANARYONE_COMPLETE": "bash_complete", "COMP_WORDS": "canaryone test --bl", "COMP_CWORD": "2"}
    assert project.canaryone(env=env).stdout.strip() == "plain,--blame"


@pytest.mark.parametrize("fault", ["None", "Mock(side_effect=BaseException)"], ids=["error", "panic"])
def test_a_bug_of_ours_is_exit_70_and_never_a_regression(fault):
    imports = "import canaryone.suite as s, canaryone.cli as c; from unittest.mock import Mock"
    program = f"{imports}; s.load = {fault}; c.main()"
    done = subprocess.run([sys.executable, "-c", program, "test"], capture_output=True, text=True)
    assert done.returncode == 70
    assert "not a verdict" in done.stderr


@pytest.mark.parametrize(("policy", "code"), [("45 days", 0), ("No refunds", 1)])
def test_a_reader_that_leaves_changes_neither_the_exit_code_nor_the_files(recorded, policy, code):
    recorded.write("prompts/policy.md", policy)
    reader, writer = os.pipe()
    os.close(reader)
    command = [*CANARYONE, "test", "--junit", "junit.xml"]
    done = subprocess.run(command, cwd=recorded.root, stdout=writer, stderr=writer)
    os.close(writer)
    assert done.returncode == code
    assert (recorded.root / "junit.xml").exists()


def test_a_terminal_without_our_signs_still_gets_the_result(recorded):
    assert "20/20 (84?100%)" in recorded.canaryone("list", env={"PYTHONIOENCODING": "latin-1"}).stdout
