"""Trials get the user's registries, and none of their logins."""

import configparser
import os
import tomllib
from pathlib import Path

import pytest
import yaml
from support.briefs import write_home
from support.slots import one_slot, sh

from canaryone.config.keys import Masker
from canaryone.errors import SetupFailed
from canaryone.workspace.pool import WorktreePool
from canaryone.workspace.tool_settings import safe_copy

# Each secret is SECRET and a number.
SETTINGS = {
    ".npmrc": """registry=http://kept.test/SECRET01token/me/
//kept.test/SECRET01token/me/:always-auth=true
//kept.test/:_authToken=SECRET02
//b.test/:_authToken=${KEPT}
; _auth=SECRET02
""",
    ".config/pip/pip.conf": """[global]
index-url = https://me@corp.test:SECRET03@kept.test/simple
extra-index-url =
    https://me:SECRET04$/x@kept.test/a
    https://SECRET05token@kept.test/b?key=SECRET06token
""",
    ".condarc": "channels:\n - https://kept.test/t/SECRET07/me\n",
    ".yarnrc.yml": 'npmRegistryServer: "http://kept.test"\nnpmAuthToken: SECRET08\n',
    ".yarnrc": 'registry "http://kept.test"\n"//kept.test/:_authToken" "SECRET09"\n',
    ".m2/settings.xml": """<settings xmlns="urn:maven"><servers><server><id>kept.test</id>
<password>SECRET10$b</password><configuration><httpHeaders><property><name>Private-Token</name>
<value>SECRET11</value></property></httpHeaders></configuration></server></servers></settings>""",
    ".gradle/gradle.properties": "nexusPass=SECRET12\ngithubPat: SECRET13\nrepoUrl=https\\://kept.test\n"
    "org.gradle.jvmargs=-Dhttp.proxyPassword=SECRET14\nodd=SECRET15token\n",
    ".cargo/config.toml": '[registries.a]\nindex = "http://kept.test"\ntoken = "SECRET16"\n',
    ".bunfig.toml": '[install]\nregistry = { url = "http://kept.test", token = "SECRET17" }\n',
    ".config/mise/config.toml": '[tools]\n"kept.test" = "1"\n[env]\nGITHUB_TOKEN = "SECRET18"\n',
    ".config/go/env": "GOPROXY=https://kept.test,https://me:SECRET19@kept.test\n",
}
LOGINS = {
    ".netrc": "machine a.test login me password SECRET20",
    ".git-credentials": "https://me:SECRET21@a.test",
    ".aws/credentials": "[default]\naws_secret_access_key = SECRET22",
    ".docker/config.json": '{"auths": {"a.test": {"auth": "SECRET23"}}}',
    ".gitconfig": "[my]\nkey = SECRET24",
}


@pytest.mark.parametrize("with_prepare", [False, True])
async def test_only_prepare_gets_the_users_logins(project, with_prepare):
    for name, text in (SETTINGS | LOGINS).items():
        write_home(name, text)
    prepare = "grep SECRET ~/.npmrc && grep SECRET ~/.netrc && git config my.key && echo made > ~/made"
    async with one_slot(project, workspace={"prepare": prepare} if with_prepare else {}) as slot:
        assert [name for name in SETTINGS if "kept.test" not in (slot.home / name).read_text()] == []
        seen = await sh(slot, f"cd; cat {' '.join(SETTINGS | LOGINS)} made; git config -l")
    assert "SECRET" not in seen and "${KEPT}" in seen and ("made" in seen) == with_prepare
    assert all((Path.home() / name).read_text() == text for name, text in (SETTINGS | LOGINS).items())


async def test_the_secrets_in_them_are_masked(project):
    for name, text in (SETTINGS | LOGINS).items():
        write_home(name, text)
    suite = project.suite({"tasks": [{"name": "t", "run": "true"}], "workspace": {"prepare": "true"}})
    async with WorktreePool(suite, suite.tasks.values(), os.environ, masker := Masker()):
        masked = masker.text("\n".join((SETTINGS | LOGINS).values()))
    assert "SECRET" not in masked and masker.text("https://kept.test/simple") == "https://kept.test/simple"


async def test_a_prepare_that_fails_publishes_no_login(project):
    write_home(".npmrc", "//a.test/:_authToken=SECRET01\n")
    prepare = "printf '//b.test/:_authToken=SECRET%s\\n' 02 >> ~/.npmrc; cat ~/.npmrc; false"
    with pytest.raises(SetupFailed, match=r"b\.test") as failure:
        async with one_slot(project, workspace={"prepare": prepare}):
            pass
    assert "SECRET" not in str(failure.value)


async def test_a_login_that_prepare_stores_is_taken_back(project):
    prepare = """set -e
        git config --global url.https://x:SECRET01@a.test/.insteadOf https://b.test/
        git config --global http.extraHeader 'Authorization: Basic SECRET02'
        git config --global credential.helper '!echo password=SECRET03'
        git config --global init.defaultBranch trunk
        mkdir ~/.ssh; echo SECRET04 > ~/.ssh/id
    """
    async with one_slot(project, workspace={"prepare": prepare}) as slot:
        seen = await sh(slot, "cat ~/.ssh/id; git config --global -l")
    assert "SECRET" not in seen
    assert {"user.name=canaryone", "init.defaultbranch=trunk"} <= set(seen.split())


def _ini(text):
    (parser := configparser.ConfigParser()).read_string(text)
    return {name: dict(section) for name, section in parser.items()}


@pytest.mark.parametrize(
    ("name", "read", "text"),
    [
        (".npmrc", str, "@me:registry=https://a.test:8443/api/@me/\nstrict-ssl=false\ncafile=/etc/ca.pem\n"),
        (".npmrc", str, "registry=https://${USER}:${TOKEN}@a.test/\n"),
        (".gitconfig", str, '[url "ssh://git@a.test/"]\n\tinsteadOf = https://a.test/\n'),
        (
            ".pip/pip.conf",
            _ini,
            "[global]\ntimeout: 60\nfind-links =\n  /a\n  https://a.test/manylinux2014\n",
        ),
        (
            ".pip/pip.conf",
            _ini,
            "[global]\n  index-url = https://a.test/whl/cu121\n  trusted-host = a.test\n",
        ),
        (
            ".config/uv/uv.toml",
            tomllib.loads,
            '[[index]]\nname = "a"\nurl = "https://a.test"\ndefault = true',
        ),
        (".cargo/config.toml", tomllib.loads, '[source.a]\nreplace-with = "b"\n[build]\njobs = 2'),
        (".condarc", yaml.safe_load, "channels: [a, b]\nssl_verify: false"),
        (".gemrc", yaml.safe_load, ":sources:\n- https://a.test\ngem: --no-document"),
        (
            ".m2/settings.xml",
            str,
            "<settings><mirrors><mirror><url>http://a.test</url></mirror></mirrors></settings>",
        ),
    ],
)
def test_a_harmless_setting_means_what_it_did(name, read, text):
    copy = safe_copy(name, text.encode())
    assert read(copy.content.decode()) == read(text) and not copy.secrets


@pytest.mark.parametrize("name", [".m2/settings.xml", ".condarc", ".bunfig.toml"])
def test_a_file_that_cannot_be_understood_is_not_copied(name):
    assert safe_copy(name, b"{<password>SECRET01") is None
