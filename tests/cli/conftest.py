import shutil

import pytest
from support import shop
from support.project import Project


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
