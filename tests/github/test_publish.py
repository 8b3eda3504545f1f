"""`canaryone github`"""

import json

import pytest
from click.testing import CliRunner
from support import shop
from support.github import TOKEN

from canaryone.github import action
from canaryone.github.annotations import Annotation, commands, of_problem
from canaryone.github.comments import marker
from canaryone.github.event import pull_request
from canaryone.github.publish import publication_without_run, publish


def test_our_comment_is_found_past_the_first_page_and_a_quote_of_it_is_left_alone(project, github, tmp_path):
    hostile = "@everyone\n::error::boom <img src=x> 100% " + "long " * 200
    tasks = [
        {"name": f"t{n}", "ask": "Hello?", "verify": [{"contains": f"{n} {hostile}"}]} for n in range(40)
    ]
    shop.stock(project, tasks).canaryone("run", "--runs", 1)
    quote = f"{marker('canaryone.yaml')}\nIs this right?"
    for _ in range(230):
        github.add(quote, "a-person")
    env = {**github.variables(tmp_path), "GITHUB_TOKEN": TOKEN}
    for _ in range(2):
        assert project.canaryone("github", env=env).stdout == ""
    (ours,) = github.ours
    assert "\n::error" not in ours
    assert [comment["body"] for comment in github.comments[:230]] == [quote] * 230

    github.read_only = True
    assert "pull-requests: write" in project.canaryone("github", env=env).stdout
    assert "not a GitHub Actions job" in project.canaryone("github", expect=2).stderr


@pytest.fixture
def job(github, tmp_path, monkeypatch):
    """This process is a step of a job on pull request 7. Gives the event's file."""
    for name, value in {**github.variables(tmp_path), "GITHUB_TOKEN": TOKEN}.items():
        monkeypatch.setenv(name, value)
    return tmp_path / "event.json"


@pytest.mark.parametrize(
    ("authors", "updated"),
    [
        ([{"login": "gatekeeper", "type": "Bot"}], 0),
        ([None, {"login": "other[bot]"}, {"login": "github-actions[bot]"}], 2),
    ],
)
def test_the_comment_that_is_likeliest_to_be_ours_is_updated(job, github, authors, updated):
    github.comments += [{"id": n + 1, "body": marker("c"), "user": user} for n, user in enumerate(authors)]
    publish(publication_without_run("c", "News", ""))
    assert ["News" in comment["body"] for comment in github.comments] == [
        n == updated for n in range(len(authors))
    ]


def test_a_strange_answer_or_event_is_only_a_warning(job, github, capsys):
    github.comments.append("not a comment")
    publish(publication_without_run("c", "News", ""))
    job.write_text("")
    publish(publication_without_run("c", "News", ""))
    assert capsys.readouterr().out.count("::warning title=canaryone could not comment") == 2


def test_a_sparse_event_is_enough(job):
    job.write_text(json.dumps({"number": 7, "pull_request": {"base": {"ref": "main"}, "head": {"repo": {}}}}))
    request = pull_request()
    assert (request.number, request.baseline(None), request.outsider) == (7, "origin/main", False)


def test_the_action_refuses_pull_request_target(job, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = {"GITHUB_EVENT_NAME": "pull_request_target", "RUNNER_TEMP": ".", "GITHUB_OUTPUT": "outputs"}
    CliRunner().invoke(action.gate, env=env, catch_exceptions=False)
    assert "exit-code=2" in (tmp_path / "outputs").read_text()
    assert "Trigger the workflow on `pull_request`" in next(tmp_path.glob("canaryone-*.json")).read_text()


def test_an_annotation_keeps_text_as_text():
    annotation = Annotation("error", "a: b, c", ["100%", "x\n::warning::y"], "dir,1/c.yaml", 3)
    assert (
        annotation.command()
        == "::error file=dir%2C1/c.yaml,line=3,title=a%3A b%2C c::100%25%0Ax ::warning::y"
    )


def test_only_as_many_annotations_are_printed_as_github_shows():
    many = [Annotation(level, "t", ["m"]) for level in ("error", "warning") for _ in range(15)]
    assert len(list(commands(many))) == 20


def test_a_config_error_lands_on_its_line():
    (found,) = of_problem("error", "t", "app/canaryone.yaml:12: unknown key `job`.", "app/canaryone.yaml")
    assert (found.file, found.line, found.lines) == ("app/canaryone.yaml", 12, ["unknown key `job`."])
