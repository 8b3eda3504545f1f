import os
import shutil

import pytest
from hypothesis import settings
from support import shop
from support.project import Project
from support.proxy import provider, start  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

KEPT_VARIABLES = {"PATH", "LANG", "TMPDIR", "PYENV_ROOT", "PYENV_VERSION"}

_PIP_SETTINGS = {
    name: value
    for name, value in os.environ.items()
    if name.upper().startswith(("PIP_", "SSL_CERT_", "HTTPS_PROXY", "REQUESTS_CA_", "HOME"))
}


@pytest.fixture(scope="session")
def package_index():
    """The variables with which pip reaches its index, for the tests that install canaryone."""
    return _PIP_SETTINGS


@pytest.fixture(scope="session", autouse=True)
def bare_environment(tmp_path_factory):
    """No test sees the developer's keys, base URLs, git settings or home folder."""
    with pytest.MonkeyPatch.context() as patch:
        for name in set(os.environ) - KEPT_VARIABLES:
            if not name.startswith("PYTEST_"):
                patch.delenv(name)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        yield


@pytest.fixture(autouse=True)
def own_home(bare_environment, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture(scope="session")
def recorded_once(bare_environment, tmp_path_factory):
    project = shop.stock(Project(tmp_path_factory.mktemp("recorded")))
    project.canaryone("record")
    shutil.rmtree(project.root / ".canaryone")
    project.commit("Record")
    return project.root


@pytest.fixture
def recorded(recorded_once, tmp_path):
    """The shop, with its snapshot committed."""
    return Project(shutil.copytree(recorded_once, tmp_path / "shop"))
