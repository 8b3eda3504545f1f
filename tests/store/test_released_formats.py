"""What a released canaryone stored must open for good. Never edit `version1/`: add a folder beside it."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from canaryone.errors import UsageError
from canaryone.store.database import Database

RELEASED = Path(__file__).with_name("version1")


def query(project, sql):
    with closing(sqlite3.connect(project.root / ".canaryone/db.sqlite")) as connection:
        return connection.execute(sql).fetchall()


@pytest.fixture
def upgraded(project):
    shutil.copytree(RELEASED, project.root, dirs_exist_ok=True)
    (state := project.root / ".canaryone").mkdir()
    shutil.move(project.root / "runs", state)
    with closing(sqlite3.connect(state / "db.sqlite")) as connection:
        connection.executescript((RELEASED / "db.sql").read_text())
    return project


def test_an_old_snapshot_still_gates_and_an_old_database_takes_the_new_run(upgraded):
    result = upgraded.canaryone("test", "--json").json
    comparison = result["cells"][0]["comparison"]
    assert comparison["recorded"]["pass_rate"]["passes"] == 5
    assert comparison["recorded"]["usd_per_pass"] == pytest.approx(0.000049)
    assert comparison["recorded"]["judge"] == 85
    assert not [change for change in result["changes"] if change["kind"] in ("file", "task")]
    scored = "SELECT command, count(*) FROM runs JOIN scores USING (run_id) GROUP BY run_id ORDER BY run_id"
    assert dict(query(upgraded, scored)) == {"record": 5, "test": len(result["trials"])}


def test_an_old_run_still_gives_its_report(upgraded):
    result = upgraded.canaryone("report", "--json").json
    assert [(trial["status"], trial["judge"]) for trial in result["trials"]] == [("pass", 85)] * 5


def test_a_database_of_a_later_release_is_refused(upgraded):
    query(upgraded, "PRAGMA user_version = 99")
    with pytest.raises(UsageError, match="Upgrade canaryone"):
        Database(upgraded.root)
