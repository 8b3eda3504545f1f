"""Paths that variables and the config name, and .env files on their way into a worktree."""

from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.slots import one_slot, workspaces

from canaryone.config.keys import Masker
from canaryone.errors import UsageError
from canaryone.workspace import env_files
from canaryone.workspace.isolation import moved_variables

KEY = "sk-real-0123456789"


@pytest.fixture(params=["shop", "my shop (2)"])
def places(request, tmp_path):
    checkout, worktree = tmp_path / request.param, tmp_path / "slot"
    for root in (checkout, worktree):
        (root / "src").mkdir(parents=True)
        (root / "seed.db").touch()
    (checkout / "ignored").mkdir()
    return checkout, worktree


def moved(value, places):
    return moved_variables({"A": value}, *places)["A"]


@pytest.mark.parametrize(
    "form",
    [
        "@@",
        "@@/src/",
        "sqlite:///@@/seed.db",
        "sqlite:///@@/not-yet.db?mode=rwc",
        "file://@@/seed.db#top",
        "file:@@/seed.db",
        "--config=@@/seed.db --also @@/src -I@@/src",
        '{"a": "@@/seed.db", "b": ["@@"]}',
        "@@/seed.db,@@/src;/usr:@@/src",
        "@@/src/%d.log",
    ],
)
def test_a_path_into_the_checkout_is_moved_wherever_it_stands(places, form):
    assert moved(form.replace("@@", str(places[0])), places) == form.replace("@@", str(places[1]))


@pytest.mark.parametrize(
    "form", ["@@-old/seed.db", "/mnt@@/seed.db", "http://host@@", "http:/@@/src", ".@@", "@@/ignored/new"]
)
def test_what_only_looks_like_one_or_has_no_copy_stays(places, form):
    value = form.replace("@@", str(places[0]))
    assert moved(value, places) == value


def test_a_path_is_moved_through_a_link_and_in_a_urls_spelling(places, tmp_path):
    checkout, worktree = places
    (tmp_path / "link").symlink_to(checkout)
    assert moved(f"sqlite:///{tmp_path}/link/seed.db", places) == f"sqlite:///{worktree}/seed.db"
    assert moved(f"file://{quote(str(checkout))}/seed.db", places) == f"file://{worktree}/seed.db"


@given(st.text(st.sampled_from("A=#'\" \\\r\n\ufeff$é") | st.just("\udcff")))
def test_an_env_file_without_a_key_keeps_every_byte(text):
    data = text.encode(errors="surrogateescape")
    assert env_files.without_keys(data, Masker([KEY])) == data


def test_only_the_entries_that_set_a_key_leave_an_env_file():
    masker = Masker(key_variables=["OPENAI_API_KEY", "GROQ_API_KEY"])
    masker.add_variables([("OPENAI_API_KEY", "placeholder"), ("GROQ_API_KEY", KEY)])
    kept = "IMAGE=img/placeholder.png\r\nMODE=placeholder\n\n"
    data = f'{kept}export OPENAI_API_KEY=placeholder\nCOPY="a\n{KEY}"\n# was {KEY}\nB=1'
    assert env_files.without_keys(data.encode(), masker).decode() == f"{kept}# was [masked]\nB=1"


@pytest.fixture
def shop(project):
    for name in (
        *("tests/test_a.py", "tests/conftest.py", "tests/unit/test_price.py", "src/app.js", "jsconfig.json"),
        *("test_data/v1.json", ".github/ci.yaml", "backend/specs/a.snap", "libraries/a"),
    ):
        project.write(name, "")
    project.write(".gitignore", ".env*\nfixtures/\n")
    project.write(".env.test", "")
    project.write("fixtures/a", "")
    return project


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("test/", "tests/"),
        ("Tests", "tests/"),
        ("tets/unti", "tests/unit/"),
        ("test/**/*.py", "tests/**/*.py"),
        ("tests/tset_*.py", "tests/test_*.py"),
        ("tests/test_a", "tests/test_a.py"),
        ("tests/test_price.py", "tests/unit/test_price.py"),
        ("test_price.py", "tests/unit/test_price.py"),
        ("**/confest.py", "**/conftest.py"),
        ("test-data", "test_data/"),
        ("github/", ".github/"),
        (".github/ci.yml", ".github/ci.yaml"),
        ("specs/", "backend/specs/"),
        ("*.snap", "**/*.snap"),
        ("library", "libraries/"),
        ("tests/, src/", "tests/"),
        ("fixture/", "fixtures/"),
    ],
)
@pytest.mark.parametrize("key", ["protect", "hidden", "copy"])
async def test_a_mistyped_path_is_refused_with_a_suggestion(shop, key, written, meant):
    settings = {"workspace": {key: [written]}} if key == "copy" else {}
    pool, _ = workspaces(shop, {} if settings else {key: [written]}, **settings)
    with pytest.raises(UsageError, match=r"canaryone.yaml:\d+") as refusal:
        async with pool:
            pass
    assert f"Did you mean `{meant}`?" in str(refusal.value)


async def test_a_path_from_the_root_is_refused_in_a_config_further_down(shop):
    with pytest.raises(UsageError, match="Did you mean `specs/`"):
        async with one_slot(shop, {"protect": "backend/specs"}, config="backend/canaryone.yaml"):
            pass


async def test_a_path_that_does_not_exist_yet_can_be_protected(shop):
    new = ["conftest.py", "pytest.ini", "tests/test_b.py", "test_data/v2.json", "tsconfig.json", "src/app.ts"]
    protect = [*new, "**/jest.config.*", "docs/", "fixtures", "[t]est/", "library", "libraries"]
    async with one_slot(shop, {"protect": protect}) as slot:
        await slot.run(f"mkdir test; touch test/a {' '.join(new)}", timeout=60)
        assert sorted(await slot.restore_for_verifiers()) == sorted([*new, "test/a"])
