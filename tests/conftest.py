import os

import pytest
from hypothesis import settings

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
    from support.project import Project

    return Project(tmp_path / "project")
