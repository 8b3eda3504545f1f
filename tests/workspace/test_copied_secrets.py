"""Keys and other secrets in the settings files that `workspace.copy` brings."""

import json

import pytest
import yaml
from support.slots import sh, workspaces

from canaryone.config.keys import MASK, Masker
from canaryone.workspace import copied_secrets

KEY, SECRET = "sk-real-0123456789", "correct-horse9"
GENERATED = "Zq81xLm0pWv7Tt42"

FILES = {
    ".dev.vars": "OPENAI_API_KEY=KEY!\nDB_PASSWORD=SECRET!\n",
    "env.local": "export OPENAI_API_KEY='KEY!'\nDBPASS=SECRET! # mine\n",
    ".env.json": '{"OPENAI_API_KEY": "KEY!", "DB_PASSWORD": "SECRET!"}',
    ".streamlit/secrets.toml": 'OPENAI_API_KEY = "KEY!"\n[passwords]\nalice = "SECRET!"\n',
    "app.toml": '[connections.openai]\napi_key = "KEY!"\n[db]\nurl = "postgres://a:SECRET!@db/shop"\n',
    "appsettings.json": '\ufeff{"OpenAI": {"ApiKey": "KEY!"}, "Db": "Server=db;Password=SECRET!;"}',
    "commented.json": '{\n// mine\n"openaiApiKey": "KEY!", "password": "SECRET!",\n}',
    "app.yaml": "a: &a !tag {b: 1}\nc: *a\nopenai:\n  api_key: KEY!\n---\npassword: >\n  SECRET!\n",
    "compose.yml": "environment:\n- OPENAI_API_KEY=KEY!\nenv:\n- name: DB_PASSWORD\n  value: SECRET!\n",
    "broken.yaml": "a: {{ b\nOPENAI_API_KEY: KEY!\npassword: SECRET! # mine\n",
    "app.ini": "[openai]\napi_key = KEY!\n[db]\npassword: SECRET! ; mine\n",
    "app.properties": "spring.ai.openai.api-key=KEY!\ndb.password=SECRET!\n",
    "app.xml": '<a><add key="OPENAI_API_KEY" value="KEY!"/><password>SECRET!</password></a>',
    "local_settings.py": 'os.environ["OPENAI_API_KEY"] = "KEY!"\nDB = {"PASSWORD": "SECRET!"}\n',
}


def filled(text):
    return text.replace("KEY!", KEY).replace("SECRET!", SECRET)


@pytest.mark.parametrize("name", FILES)
async def test_a_key_in_a_copied_file_is_withheld_and_other_secrets_are_masked(project, name):
    project.write(".gitignore", name)
    project.write(name, filled(FILES[name]))
    project.write("notes.txt", KEY)
    pool, task = workspaces(project, workspace={"copy": name})
    masker = pool._masker
    masker.key_variables = frozenset({"OPENAI_API_KEY"})
    async with pool, pool.lease(task) as slot:
        seen = await sh(slot, f"cat {name} notes.txt")
    assert KEY not in seen and SECRET in seen
    assert masker.text(f"{KEY} {SECRET}") == f"{MASK} {MASK}"
    assert masker.variables_with_keys == {"OPENAI_API_KEY"}


async def test_a_withheld_key_is_still_a_string_in_yaml(project):
    project.write("app.yaml", f"a: {KEY} # mine\nb:\n- {KEY}\nc: Bearer {KEY}\nd: '{KEY}'\n")
    pool, task = workspaces(project, secrets=[KEY])
    async with pool, pool.lease(task) as slot:
        seen = yaml.safe_load(await sh(slot, "cat app.yaml"))
    assert seen == {"a": MASK, "b": [MASK], "c": f"Bearer {MASK}", "d": MASK}


@pytest.fixture
def in_a_folder(tmp_path):
    def take(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        masker = Masker(key_variables=["OPENAI_API_KEY"])
        copied_secrets.take(tmp_path, files, (), masker)
        return masker

    return take


def test_files_in_a_copied_folder_are_searched_too(in_a_folder):
    prefixed = f"sk-ant-api03-{GENERATED * 3}"
    masker = in_a_folder(
        {
            "data/a.json": json.dumps({"OPENAI_API_KEY": KEY, "token": GENERATED}),
            "data/b.yaml": f"llm:\n  key: {prefixed}\n",
            "secrets/db_password": f"{SECRET}\n",
        }
    )
    assert masker.secrets == sorted([KEY, GENERATED, prefixed, SECRET])
    assert masker.without_keys(f"{KEY} {prefixed} {SECRET}".encode()).decode() == f"{MASK} {MASK} {SECRET}"


def test_a_key_is_found_in_a_small_file_of_any_name(in_a_folder):
    masker = in_a_folder({"private/mine.sh": f"export OPENAI_API_KEY={KEY}\n"})
    assert masker.without_keys(KEY.encode()).decode() == MASK


def test_data_references_examples_and_packages_hold_no_secrets(in_a_folder):
    files = {
        "data/rows.json": json.dumps([{"key": GENERATED, "token": "something else"}]),
        "config/a.json": json.dumps({"key": "user-1234", "auth": {"scope": "openid profile"}}),
        "config/b.json": json.dumps({"OPENAI_API_KEY": "${OPENAI_API_KEY}", "password": "\ud800"}),
        "config/c.yaml": "openai:\n  api_key: os.environ/OPENAI_API_KEY\n",
        "config/deep.json": "[" * 100_000,
        "config/deep.yaml": "[" * 100_000,
        "config/login.py": "password = request.password\nOPENAI_API_KEY = settings.openai_key\n",
        "config/secrets.example.toml": f'password = "{SECRET}"',
        "node_modules/a/config.json": json.dumps({"OPENAI_API_KEY": KEY}),
    }
    assert in_a_folder(files).secrets == []
