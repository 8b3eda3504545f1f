"""Trials must test their own copy of the code, and install nothing for the user."""

import json
import subprocess
import sys
import zipfile

import pytest
from support.slots import PATH, one_slot, picture, sh, workspaces

from canaryone.errors import SetupFailed

WHERE = "-c 'import app; print(app.__file__)'"
FINDER = """
import importlib.util, sys
class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, {source!r}) if name == "app" else None
sys.meta_path.append(Finder)
"""


@pytest.fixture
def venv(project):
    """The user's virtualenv, inside the checkout as is usual."""
    project.write(".gitignore", ".venv\nnode_modules\n")
    project.write("src/app/__init__.py", "")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.root / ".venv"], check=True)
    return project.root / ".venv"


@pytest.mark.parametrize("install", ["pth", "finder", "PYTHONPATH"])
async def test_an_editable_install_is_pointed_at_the_trials_copy(project, venv, install):
    site = next(venv.glob("lib/*/site-packages"))
    env = {"PATH": f"{venv}/bin:{PATH}", "VIRTUAL_ENV": str(venv)}
    if install == "pth":
        (site / "app.pth").write_text(f"{project.root}/src\n")
    elif install == "finder":
        (site / "app.pth").write_text("import _editable_impl_app\n")
        (site / "_editable_impl_app.py").write_text(
            FINDER.format(source=f"{project.root}/src/app/__init__.py")
        )
    else:
        env["PYTHONPATH"] = f"{project.root}/src"
    (site / "dependency.py").write_text("")
    script = f"#!{venv}/bin/python\nimport app, dependency, sys\nprint(app.__file__, sys.prefix)\n"
    project.write(venv / "bin/tool", script, executable=True)
    async with one_slot(project, env=env) as slot:
        copy = f"{slot.root}/src/app/__init__.py"
        assert await sh(slot, f"python {WHERE}") == copy
        assert await sh(slot, f"{venv}/bin/python {WHERE}") == copy
        assert await sh(slot, "tool") == f"{copy} {slot.variables['VIRTUAL_ENV']}"
        if install != "PYTHONPATH":
            assert await sh(slot, f"PYTHONPATH=other python {WHERE}") == copy


@pytest.mark.parametrize("package", ["app", "acme/app"])
async def test_a_plain_install_of_the_project_is_pointed_at_the_trials_copy(project, venv, package):
    site = next(venv.glob("lib/*/site-packages"))
    installed = {
        f"{package}/__init__.py": "",
        f"{package}/tone.py": "X = 'old'",
        f"{package}/built.py": "X = 1",
    }
    origin = {"url": project.root.as_uri(), "dir_info": {}}
    facts = {"direct_url.json": json.dumps(origin), "RECORD": "".join(f"{name},,\n" for name in installed)}
    for name, text in (installed | {f"app-1.dist-info/{name}": text for name, text in facts.items()}).items():
        project.write(site / name, text)
    project.write(f"src/{package}/__init__.py", "")
    project.write(f"src/{package}/tone.py", "X = 'edited'")
    show = f"python -c 'from {package.replace('/', '.')} import tone, built; print(tone.X, built.X)'"
    async with one_slot(project, env={"PATH": f"{venv}/bin:{PATH}"}) as slot:
        assert await sh(slot, show) == "edited 1"


async def test_pip_installs_into_the_slot_and_the_users_packages_still_work(project, tmp_path):
    pytest.importorskip("pip")
    wheel = tmp_path / "canary_extra-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("canary_extra.py", "")
        archive.writestr(
            "canary_extra-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: canary_extra\nVersion: 1"
        )
        archive.writestr("canary_extra-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr("canary_extra-1.dist-info/RECORD", "")
    find = "python -c 'import yaml, canary_extra; print(canary_extra.__file__)' || true"
    pool, task = workspaces(project)
    async with pool:
        async with pool.lease(task) as slot:
            # Were pip aimed at this test's own environment, the install below would spoil it.
            assert slot.variables["VIRTUAL_ENV"] in await sh(slot, "pip debug 2>&1 | grep sys.executable")
            await sh(slot, f"pip install -q --no-index --disable-pip-version-check {wheel}")
            assert (await sh(slot, find)).startswith(slot.variables["VIRTUAL_ENV"])
        async with pool.lease(task) as slot:
            assert await sh(slot, find) == ""
            assert (await sh(slot, "pytest --version")).startswith("pytest ")


async def test_a_virtualenv_that_git_does_not_ignore_is_not_copied(project, venv):
    project.write(".gitignore", "")
    (venv / ".gitignore").unlink(missing_ok=True)
    project.write("fixtures/pyvenv.cfg", "")
    async with one_slot(project) as slot:
        assert not (slot.root / ".venv").exists() and (slot.root / "fixtures/pyvenv.cfg").exists()


async def test_the_users_own_sitecustomize_still_runs(project, venv):
    site = next(venv.glob("lib/*/site-packages"))
    (site / "sitecustomize.py").write_text("print('custom')")
    async with one_slot(project, env={"PATH": f"{venv}/bin:{PATH}"}) as slot:
        assert await sh(slot, "python -c pass") == "custom"


async def test_variables_and_links_that_point_into_the_checkout_are_moved(project):
    project.write(".gitignore", "node_modules\n")
    project.write("bin/tool", '#!/bin/sh\necho "$0"', executable=True)
    project.write("node_modules/.bin/lint", "#!/bin/sh\necho linted", executable=True)
    (project.root / "absolute").symlink_to(project.root / "bin")
    (project.root / "node_modules/package").symlink_to(project.root / "bin")
    env = {
        "PATH": f"{project.root}/bin:{project.root}/node_modules/.bin:{PATH}",
        "GITHUB_WORKSPACE": str(project.root),
        "URL": "http://localhost:80/a",
    }
    async with one_slot(project, env=env, workspace={"copy": "node_modules/pack*"}) as slot:
        printed = await sh(slot, "tool; lint; echo $GITHUB_WORKSPACE $URL")
        assert printed.split() == [f"{slot.root}/bin/tool", "linted", str(slot.root), env["URL"]]
        assert (slot.root / "absolute").resolve() == slot.root / "bin"
        assert (slot.root / "node_modules/package").resolve() == slot.root / "bin"


async def test_node_modules_linked_to_the_checkout_is_refused(project):
    project.write(".gitignore", "node_modules\n")
    project.write("node_modules/a.js", "")
    before = picture(project.root / "node_modules")
    with pytest.raises(SetupFailed, match=r"node_modules is a link into your checkout.*npm ci"):
        async with one_slot(project, workspace={"prepare": f"ln -s {project.root}/node_modules ."}):
            pass
    assert picture(project.root / "node_modules") == before


@pytest.mark.parametrize("workspace", [{}, {"prepare": "true"}])
async def test_a_command_may_name_the_virtualenv_in_the_checkout(project, venv, workspace):
    (next(venv.glob("lib/*/site-packages")) / "app.pth").write_text(f"{project.root}/src\n")
    project.write(venv / "bin/tool", f"#!{venv}/bin/python\nimport app\nprint(app.__file__)", executable=True)
    project.write(venv / "bin/linter", "#!/bin/sh\necho linted", executable=True)
    async with one_slot(project, {"run": "./.venv/bin/tool"}, workspace=workspace) as slot:
        copy = f"{slot.root}/src/app/__init__.py"
        printed = await sh(slot, ".venv/bin/tool; .venv/bin/linter; . .venv/bin/activate; tool")
        assert printed.split() == [copy, "linted", copy]
        assert await sh(slot, ".venv/bin/python -c 'import sys; print(sys.prefix)'") == f"{slot.root}/.venv"
        assert ".venv" not in await sh(slot, "git status --short")


@pytest.mark.parametrize(
    ("command", "workspace", "copied"),
    [("npm test", {}, True), ("pytest", {}, False), ("npm test", {"prepare": "true"}, False)],
)
async def test_a_node_command_gets_a_copy_of_node_modules(project, command, workspace, copied):
    project.write(".gitignore", "node_modules\n")
    for folder in (".", "packages/web"):
        project.write(f"{folder}/package.json", "{}")
        project.write(f"{folder}/node_modules/dependency/index.js", "")
    (project.root / "node_modules/web").symlink_to("../packages/web")
    async with one_slot(project, {"run": command}, workspace=workspace) as slot:
        through_link = (slot.root / "node_modules/web/node_modules/dependency/index.js").resolve()
        assert through_link.exists() == copied and through_link.is_relative_to(slot.root)
