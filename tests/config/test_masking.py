import html
import json
import os
import subprocess
import sys
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from canaryone.config.keys import MASK, Keys, Masker, private_digest
from canaryone.config.secret_values import secrets_in
from canaryone.errors import UsageError

SECRET = "Zq81xLm0pWv7Tt42"


def masker_of(**variables):
    return Keys(variables, {}, {}).masker(["OPENAI_API_KEY"])


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        *(
            (name, SECRET, SECRET)
            for name in (
                *("STRIPE_SECRET_KEY", "NPM_TOKEN", "PGPASSWORD", "MYSQL_PWD", "DB_PASS", "SENDGRID_KEY"),
                *("authToken", "npm_config__auth", "AZURE_DEVOPS_PAT", "API_KEY_2", "SECRET_KEY_BASE"),
            )
        ),
        ("DB_PASSWORD", "correcthorse", "correcthorse"),
        ("DB_PASSWORD", "my-secret-password", "my-secret-password"),
        ("DB_PASSWORD", "hunter2", "hunter2"),
        ("AWS_SECRET_ACCESS_KEY", f"/{SECRET}", f"/{SECRET}"),
        ("DB", "postgres://app:p%40ss-w0rd@db/shop", "p@ss-w0rd"),
        ("DB", "postgres://app:p@ss/w0rd@db/shop", "p@ss/w0rd"),
        ("CACHE", f"redis://:{SECRET}@cache:6379", SECRET),
        ("SENTRY_DSN", f"https://{SECRET}@sentry.test/1", SECRET),
        ("FEED", f"https://feed.test/a?page=1&api_key={SECRET}&b=2", SECRET),
        ("DB", f"Server=db;User Id=app;Password={SECRET};", SECRET),
        ("DB", f"host=db password={SECRET} port=1", SECRET),
        ("OTEL_EXPORTER_OTLP_HEADERS", f"a=b,Authorization=Bearer {SECRET}", SECRET),
        ("ACCOUNT", json.dumps({"a": {"private_key": f"-----BEGIN KEY-----\n{SECRET}\n"}}), SECRET),
        ("SLACK_WEBHOOK_URL", f"https://hooks.test/{SECRET}", f"https://hooks.test/{SECRET}"),
    ],
)
def test_a_secret_is_known_by_its_name_or_its_place(name, value, secret):
    assert masker_of(**{name: value}).text(f"saw {secret}.") == f"saw {MASK}."


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MAX_TOKENS", "10000000"),
        ("TOKENIZERS_PARALLELISM", "sometimes"),
        ("TOKEN_URL", "https://login.test/token"),
        ("SORT_KEY", "created_at"),
        ("KEYBOARD", "us-intl-2024"),
        ("GIT_AUTHOR_NAME", "Someone Else 2"),
        ("SSH_AUTH_SOCK", "/run/user/1000/agent"),
        ("GOOGLE_APPLICATION_CREDENTIALS", __file__),
        ("OLDPWD", "/gone/folder"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("COHERE_API_KEY", "not-needed"),
        ("API_KEY", "${OPENAI_API_KEY}"),
        ("REGISTRY", "https://npm.test:4873/some/path/@scope"),
        ("DB", "postgres://shopkeeper@db:5432/shop"),
    ],
)
def test_a_setting_is_no_secret(name, value):
    assert secrets_in(name, value) == set()


def test_a_password_in_a_url_is_masked_even_if_no_variable_holds_it():
    text = "mysql://app:pw1@db http://host:80/a@b postgres://user:password@db ssh://git@host:22"
    assert Masker().text(text) == text.replace("pw1", MASK)


def test_secrets_that_overlap_leave_nothing_of_either():
    assert Masker(["abcd1234efgh", "1234efgh5678"]).text("<abcd1234efgh5678>") == f"<{MASK}>"


@given(st.text(st.sampled_from("aZ9/\\\"'&<+% \né✓"), min_size=1, max_size=8))
def test_a_secret_is_masked_however_a_program_prints_it(middle):
    secret = f"Start7{middle}End7"
    masker = masker_of(APP_SECRET=secret)
    for printed in (secret, repr(secret), repr(secret.encode()), json.dumps(secret), quote(secret)):
        assert "End7" not in masker.text(printed)
        stored = masker.json(json.dumps({"content": [printed]}).encode())
        assert json.loads(stored) == {"content": [masker.text(printed)]}
    assert "End7" not in masker.text(html.escape(secret))


def test_a_secret_that_pytest_has_shortened_is_masked(tmp_path):
    secret = f"{SECRET}-{SECRET[::-1]}"
    (tmp_path / "test_a.py").write_text(f"def test_a():\n    key = {secret!r}\n    assert key == 'x'")
    said = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True
    ).stdout
    assert f"{secret[:12]}..." in said
    assert f"assert '{MASK}' == 'x'" in masker_of(APP_SECRET=secret).text(said)


def test_masked_json_keeps_its_numbers_and_its_shape():
    masker = masker_of(A_PASSWORD="12345678", B_PASSWORD="assistant", C_PASSWORD="messages")
    body = {"seed": 12345678, "messages": [{"role": "assistant", "content": "12345678 assistant"}]}
    masked = json.loads(masker.json(json.dumps(body).encode()))
    assert masked == body | {"messages": [{"role": "assistant", "content": f"{MASK} {MASK}"}]}


@given(st.text(), st.binary())
def test_what_holds_no_secret_is_unchanged(text, data):
    masker = masker_of(APP_SECRET=SECRET, OPENAI_API_KEY="placeholder")
    assert masker.text(f"{text} placeholder \ud800") == f"{text} placeholder \ud800"
    assert masker.json(data) == masker.without_keys(data) == data


DOTENV = """\
HOST=db
URL=postgres://${HOST}/${NAME:-shop}
SHELL_WINS=file
FROM_SHELL="${SHELL_WINS} $HOST ${LATER}"
LATER='two
lines'
export EMPTY=
BARE
"""


def test_dotenv_gives_what_load_dotenv_gives(tmp_path, monkeypatch):
    (tmp_path / ".env").write_text(DOTENV)
    monkeypatch.setenv("SHELL_WINS", "shell")
    code = "import dotenv, json, os; dotenv.load_dotenv('.env'); print(json.dumps(dict(os.environ)))"
    theirs = json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path))
    ours = {**Keys.load(tmp_path).dotenv, **os.environ}
    names = ("URL", "SHELL_WINS", "FROM_SHELL", "LATER", "EMPTY", "BARE")
    assert [ours.get(name) for name in names] == [theirs.get(name) for name in names]
    assert (ours["URL"], ours["EMPTY"]) == ("postgres://db/shop", "")


def test_a_dotenv_that_no_process_could_be_given_is_refused(tmp_path):
    (tmp_path / ".env").write_bytes("A=b\n".encode("utf-16-le"))
    with pytest.raises(UsageError, match="Save it as UTF-8"):
        Keys.load(tmp_path)


def test_a_private_digest_cannot_be_made_from_another_home(tmp_path, monkeypatch):
    mine = private_digest(b"guess")
    assert mine == private_digest(b"guess") != private_digest(b"other")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert private_digest(b"guess") != mine
