import html
import json
import os
import re
import subprocess
import sys
from urllib.parse import quote

import pydantic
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
                *("DBPASS", "SMTPPASS", "DBPW", "OPENAIKEY", "SENDGRIDKEY", "STRIPE_SK", "PUBLIC_API_SECRET"),
                *("DB_PASSWORD_USER", "PASSWORD_TEST_USER", "SECRET_API_KEY_HEADER"),
            )
        ),
        ("DB_PASSWORD", "correcthorse", "correcthorse"),
        ("DB_PASSWORD", "my-secret-password", "my-secret-password"),
        ("DBPASS", "correcthorse", "correcthorse"),
        ("PASSWORD_TEST_USER", "correcthorse", "correcthorse"),
        ("DSN", "app:p@ss:w0rd@tcp(db:3306)/shop?tls=true", "p@ss:w0rd"),
        ("DSN", f"app:{SECRET}@/shop", SECRET),
        ("DSN", f"mysql://app:{SECRET}@unix(/run/db.sock)/shop", SECRET),
        ("OTEL_EXPORTER_OTLP_HEADERS", f"a=b,x-vendor-team={SECRET}", SECRET),
        ("SLACK_HOOK_URL", f"https://hooks.test/{SECRET}", f"https://hooks.test/{SECRET}"),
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
        *(
            (name, SECRET)
            for name in (
                *("MONKEY", "CHAOS_MONKEY", "TURKEY", "HOTKEY", "SSH_PUBKEY", "STRIPE_PUBLIC_KEY", "TASK"),
                *("BYPASS", "PROXYBYPASS", "CACHE_BYPASS", "COMPASS", "GIT_ASKPASS", "PASSENGER", "DISK"),
            )
        ),
        ("BASIC_AUTH_USER", "shopkeeper1"),
        ("TOKEN_USER", "shopkeeper1"),
        ("DB_SECRET_NAME", "prod-db-2024-eu1"),
        ("PASSWORD_MIN_LENGTH", "10000000"),
        ("IMAGE", "shop:latest2024@sha256:0a1b/c"),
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


def test_a_password_in_an_address_for_go_is_masked_even_if_no_variable_holds_it():
    text = "dial app:pw1@tcp(db:3306)/shop root@tcp(db)/shop user:password@tcp(db)/shop"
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


LONG = "sk_live_51Hq7vTnA1b2C3d4E5f6G7h8I9j0KlMnOp"


@pytest.mark.parametrize(
    ("secret", "printed"),
    [
        (LONG, "{'key': '«sk_live_51Hq7»...«C3d4E5f6G7h8I9j0KlMnOp»'}"),
        (LONG, "{'Authorizati...«h8I9j0KlMnO»..."),
        (LONG, "E  + «8I9j0KlMnOp»"),
        (LONG, "using «sk_live_51Hq7vTnA1b2» now"),
        (LONG, "'«sk_live_51Hq7v»[20 chars]«j0KlMnOp»' «sk_live_51Hq7»…"),
        ("sk-abcdefghijXXXXXXklmnopqrstuv", "{'key': '«sk-abcdefghij»...«klmnopqrstuv»'}"),
        ("Xy7vTnqrPassw0rdLong", "{'db_password': '«Xy7vTnqr»..."),
        ("correct-horse-battery-staple", "'«correct-horse»...«ery-staple»'"),
        ("Zq81xLm0pWv7é✓Tt42", "«Zq81xLm0pWv7»è"),
        (LONG, "Keys start with sk_live_... or sk_live_51H, as in sk_live_51Zz9"),
        (f"sk-ant-api03-{SECRET}", "Set it to sk-ant-api03-... or sk-ant-..."),
        (f"github_pat_{SECRET}", "github_pat_..."),
        (f"eyJhbGciOiJIUzI1NiJ9.eyJ{SECRET}.{SECRET}", "eyJhbGciOiJIUzI1NiJ9.eyJ..."),
        (f"https://hooks.test/services/{SECRET}", "https://hooks.test/services/..."),
        ("Production2024-my-password", "Production2024 needs a ...password"),
    ],
)
def test_a_telling_piece_of_a_secret_is_masked_and_a_common_one_is_not(secret, printed):
    """What should go is between « and »."""
    masker, text = masker_of(APP_SECRET=secret), re.sub("[«»]", "", printed)
    expected = re.sub("«.*?»", MASK, printed)
    assert masker.text(text) == expected
    assert json.loads(masker.json(json.dumps([text]).encode())) == [expected]


def test_a_secret_that_pydantic_has_shortened_is_masked():
    class Settings(pydantic.BaseModel):
        missing: str

    with pytest.raises(pydantic.ValidationError) as error:
        Settings(stripe=LONG, other=LONG)
    assert f"{{'stripe': '{MASK}...{MASK}'}}" in masker_of(APP_SECRET=LONG).text(str(error.value))


def test_a_child_reads_a_piece_of_a_key_unchanged():
    assert Masker([LONG]).without_keys(LONG[:30].encode()) == LONG[:30].encode()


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
