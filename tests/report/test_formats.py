import json
import re
from xml.etree import ElementTree

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support.runs import HOSTILE, StoredRun, call, hostile_run

from canaryone import words
from canaryone.model.snapshot import Change
from canaryone.report.build import render_json
from canaryone.report.html import render_html
from canaryone.report.junit import render_junit
from canaryone.report.markdown import code, prose, render_markdown
from canaryone.report.terminal import render_terminal

TEN = "P" * 10
GITHUB = MarkdownIt("gfm-like")
ACTIVE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]|##\[|^\s*::", re.MULTILINE)
FRAGMENTS = [
    "`",
    "``",
    " ",
    "\n",
    "\\",
    "|",
    "*",
    "_",
    "~~",
    "<b>",
    "[a](b)",
    "![",
    "@me",
    "#1",
    "www.",
    "a",
    "(",
    ")",
]
FRAGMENTS += ["http://", "b.com", "&amp;", "::", "-", ".", "$", ":x:", "\x1b", "gh-1", "é"]
nasty_text = st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join)


def plain(result, **options):
    return click.unstyle(render_terminal(result, **options))


def inline_tokens(markdown):
    return [child for token in GITHUB.parse(markdown) for child in token.children or ()]


@pytest.fixture(scope="module")
def huge(tmp_path_factory):
    run = StoredRun(tmp_path_factory.mktemp("huge"), "test")
    for task in range(500):
        for lane in range(6):
            run.add(
                f"task-{task}", f"lane-{lane}", "F" * 6 if task >= 490 and lane == 5 else "PP", before=TEN
            )
    return run.finish(changes=[Change(kind="file", subject="a.md", text="prompts/a.md changed")])


@pytest.fixture(scope="module", params=["test", "run"])
def hostile(request, tmp_path_factory):
    return hostile_run(tmp_path_factory.mktemp("hostile"), request.param)[1]


@pytest.mark.parametrize(
    ("amount", "text"),
    [
        (None, "unknown"),
        (0, "$0"),
        (0.06841, "$0.0684"),
        (0.5, "$0.50"),
        (0.09999, "$0.10"),
        (4e-7, "$0.0000004"),
        (1234.5, "$1,234.50"),
    ],
)
def test_dollars(amount, text):
    assert words.usd(amount) == text


def test_rounding_never_claims_all_or_none():
    assert [words.percent(share) for share in (0, 0.001, 0.999, 1)] == ["0%", "1%", "99%", "100%"]
    assert [words.score(score) for score in (27.9, 49.9, 50, 68.6)] == ["28", "49", "50", "69"]


@given(st.text() | nasty_text)
def test_safe_text_is_one_inactive_line(text):
    assert "\n" not in words.safe(text)
    assert not ACTIVE.search(words.safe(text))


@given(nasty_text.filter(words.inline))
def test_a_code_span_holds_exactly_its_text(text):
    assert [(t.type, t.content) for t in inline_tokens("x " + code(text))[1:]] == [
        ("code_inline", words.inline(text))
    ]


@given(nasty_text)
def test_prose_is_only_text_and_code(text):
    for token in inline_tokens(f"- x {prose(text)}"):
        assert token.type == "code_inline" or (
            token.type == "text" and not re.search(r"[@#<`]|:\w+:|www\.\w|\bgh-\d", token.content)
        )


def test_ordinary_prose_is_left_alone():
    text = "On lane gpt-4.1: $/pass rose to $0.02 (×2), so run `canaryone record --task x`."
    assert prose(text) == text


@pytest.mark.parametrize("width", [40, 57, 80, 10_000])
def test_hostile_text_is_inert_in_a_terminal(hostile, width):
    styled = render_terminal(hostile, verbose=True, width=width)
    assert "\x1b[35m" not in styled
    assert not ACTIVE.search(click.unstyle(styled))
    assert "\\x1b[35m" in styled


def test_hostile_text_is_inert_in_markdown(hostile):
    markdown = render_markdown(hostile, verbose=True)
    assert not ACTIVE.search(markdown)
    tokens = inline_tokens(markdown)
    assert {t.type for t in tokens} <= {"text", "code_inline", "strong_open", "strong_close", "html_inline"}
    assert {t.content for t in tokens if t.type == "html_inline"} == {"<sub>", "</sub>"}
    assert not any("@octocat" in t.content for t in tokens if t.type == "text")
    assert words.inline(HOSTILE) in [t.content for t in tokens if t.type == "code_inline"]


def test_a_pipe_in_a_models_name_stays_in_its_column(tmp_path):
    result = StoredRun(tmp_path).lane("x", model="a|b\\|c").add("a", "x", "P").finish()
    assert "<td><code>a|b\\|c</code></td>\n<td><code>acme</code></td>" in GITHUB.render(
        render_markdown(result)
    )


def test_hostile_text_is_inert_in_json_and_unchanged(hostile):
    text = render_json(hostile)
    assert not ACTIVE.search(text)
    assert HOSTILE in [trial["reason"] for trial in json.loads(text)["trials"]]


def test_hostile_text_is_inert_in_junit(hostile):
    failure = ElementTree.fromstring(render_junit(hostile)).find(".//failure")
    assert words.inline(HOSTILE) in failure.text
    assert not ACTIVE.search(failure.text)


def test_markdown_columns_are_aligned(tmp_path):
    result = StoredRun(tmp_path).add("a", "x", "PF").add("a", "a-longer-name", TEN, cost=2).finish()
    tables = re.findall(r"(?:^\|.*\n)+", render_markdown(result), re.MULTILINE)
    assert len(tables) == 3
    for table in tables:
        assert len({tuple(m.start() for m in re.finditer(r"\|", line)) for line in table.splitlines()}) == 1


def test_three_thousand_cells_stay_short_with_the_worst_first(huge):
    text = plain(huge, width=80)
    assert len(text.splitlines()) < 70
    assert "task-490" in text
    assert "2,988 more cells" in text
    assert len(render_markdown(huge)) < 15_000
    assert plain(huge, verbose=True).count("    task-") == 3000


@pytest.mark.parametrize("limit", [5000, 2000, 800])
def test_trimmed_markdown_keeps_what_matters(huge, limit):
    text = render_markdown(huge, limit)
    assert len(text.encode()) <= limit
    for kept in (huge.headline, "`prompts/a.md` changed", "on lane-5", "Spent $60.40", "Trimmed"):
        assert kept in text
    assert text.count("<details") == text.count("</details>")


@pytest.mark.parametrize("limit", [0, 5, 100, 200, 400])
def test_markdown_keeps_to_any_limit(hostile, limit):
    assert len(render_markdown(hostile, limit).encode()) <= limit


@pytest.mark.parametrize("command", ["test", "run"])
def test_the_terminal_fits_eighty_columns_and_keeps_the_model(tmp_path, command):
    run = StoredRun(tmp_path, command)
    for lane in ("kimi-baseten", "kimi-fireworks"):
        run.lane(lane, model="moonshotai/kimi-k3", provider="baseten/fp8", router="openrouter", family="kimi")
        settings = {"before": TEN} if command == "test" else {"judge": 40}
        run.add("refuse-late-refund", lane, TEN + "E", **settings)
    *lines, _path = plain(run.finish(), width=80).splitlines()
    assert max(map(len, lines)) <= 80
    wanted = (
        ["10/10 (72–100%)", "1.00×"]
        if command == "test"
        else ["moonshotai/kimi-k3 · baseten/fp8 · openrouter", "40 ⚠"]
    )
    assert all(text in "\n".join(lines) for text in wanted)


@pytest.mark.parametrize("width", [64, 76, 80, 120])
def test_long_lane_names_cost_no_figure_and_spill_over_no_edge(tmp_path, width):
    run = StoredRun(tmp_path)
    for lane, cost in (
        ("kimi-k3-openrouter-baseten-fp8-us-east", 0.0472),
        ("kimi-k3-vercel-fireworks", 0.09),
    ):
        calls = [call(cost_usd=cost, cache_read_tokens=370, attempts=7)]
        run.lane(lane, family="kimi").add("a", lane, TEN, judge=69, calls=calls)
    text = plain(run.finish(), width=width).partition("Report:")[0]
    assert max(map(len, text.splitlines())) <= width
    assert re.search(r"model\W+provider\W+router", text)
    assert re.search(r"10/10 \(72–100%\) +\$0\.0472 +69 +\$0\.0684", text)
    for figure in ("900 ms", "10.0k", "37%", " 70", "1.91×", "±0 ms"):
        assert figure in text


def test_first_text_later_than_the_whole_call_is_explained(tmp_path):
    answer, tool = call(ttft_ms=800), call(ttft_ms=None, total_ms=100, tool_calls=1)
    for calls, explained in (([answer], False), ([tool, tool, answer], True)):
        result = StoredRun(tmp_path).add("a", "x", "P", calls=calls).finish()
        assert ("leaves out calls with no text" in plain(result)) == explained


def test_a_run_in_which_nothing_passed_gets_no_tick(tmp_path):
    result = StoredRun(tmp_path).add("a", "x", "FF").finish()
    assert not re.search("[✓✅]", plain(result) + render_markdown(result))


@pytest.mark.parametrize(("command", "shard"), [("run", None), ("record", None), ("test", (1, 2))])
def test_nothing_reads_as_a_regression_without_a_comparison(tmp_path, command, shard):
    result = StoredRun(tmp_path, command, shard=shard).add("a", "x", "FF").add("b", "x", "PF").finish()
    for text in (plain(result, verbose=True), render_markdown(result), render_junit(result).decode()):
        assert not re.search("regress|worse|fell", text, re.IGNORECASE)
        assert "0/2 (0–66%)" in text


@pytest.mark.parametrize("command", ["test", "record", "run"])
@pytest.mark.parametrize("outcomes", ["", "EE"])
def test_every_format_shows_a_run_with_no_outcome(tmp_path, command, outcomes):
    run = StoredRun(tmp_path, command).add("a", "x", outcomes).add("a", "y", outcomes)
    result = run.finish(4, problems=["The key was refused."])
    texts = plain(result), render_markdown(result), render_junit(result).decode()
    for text in (*texts, render_html(run.folder, result, run.trials).decode()):
        assert result.headline in text
        assert "The key was refused." in text


def junit_counts(result):
    root = ElementTree.fromstring(render_junit(result))
    return [int(root.get(name)) for name in ("tests", "failures", "errors")], root


def test_junit_has_a_case_for_each_cell(tmp_path):
    run = StoredRun(tmp_path, "test").add("ok", "x", TEN, before=TEN).add("broken", "x", "F" * 6, before=TEN)
    counts, root = junit_counts(run.add("down", "x", "EE", before=TEN).finish())
    assert counts == [4, 1, 1]
    case = root.find(".//testcase[@name='broken']")
    assert (case.get("classname"), case.get("file"), case.get("line")) == ("x", "canaryone.yaml", "11")
    assert "6× the reply lacks 'Paris'" in case.find("failure[@type='regression']").text


@pytest.mark.parametrize(("exit_code", "counts"), [(0, [2, 0, 0]), (1, [2, 1, 0]), (4, [2, 0, 1])])
def test_junit_is_green_only_when_the_exit_code_is(tmp_path, exit_code, counts):
    result = StoredRun(tmp_path, "test").add("a", "x", TEN, before=TEN).finish(exit_code)
    assert junit_counts(result)[0] == counts
