"""`canaryone github`"""

from support import shop
from support.github import TOKEN

from canaryone.github.annotations import Annotation, commands, of_problem
from canaryone.github.comments import marker


def test_our_comment_is_found_past_the_first_page_and_a_quote_of_it_is_left_alone(project, github, tmp_path):
    hostile = "@everyone\n::error::boom <img src=x> 100% " + "long " * 200
    tasks = [
        {"name": f"t{n}", "ask": "Hello?", "verify": [{"contains": f"{n} {hostile}"}]} for n in range(300)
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
