"""Three repositories, from `init` to a verdict with no other edit."""

import shutil

import pytest
from support.newcomers import MONOREPO, PYTHON_APP, fill, node_app
from support.shared import ROOT

NODE_SDK = ROOT / ".tools/node-sdk/node_modules/@anthropic-ai/sdk"
OFFLINE = {
    "PIP_NO_INDEX": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "npm_config_offline": "true",
    "npm_config_audit": "false",
    "npm_config_update_notifier": "false",
}
needs_node = pytest.mark.skipif(not shutil.which("npm"), reason="Node and npm are not installed")


def init_and_record(project, files):
    said = fill(project, files).canaryone("init", "--yes", "--lane", "sim=rules.yaml").stdout
    [cell] = project.canaryone("record", "--runs", 4, "--jobs", 2, "--json", env=OFFLINE).json["cells"]
    assert (cell["passes"], cell["runs"]) == (4, 4)
    return said


def verdict(project, expect):
    return project.canaryone("test", "--runs", 3, "--jobs", 2, expect=expect, env=OFFLINE).stdout


def test_pytest_with_the_openai_sdk_and_variables_of_its_own(project):
    assert "1 calling a model, 1 with no LLM detected" in init_and_record(project, PYTHON_APP)
    project.write("prompts/system.md", "Never pay.\n")
    assert "prompts/system.md changed" in verdict(project, expect=1)


@needs_node
@pytest.mark.skipif(
    not NODE_SDK.is_dir(), reason="Run: npm install --prefix .tools/node-sdk @anthropic-ai/sdk"
)
def test_node_with_the_anthropic_sdk(project):
    assert "@anthropic-ai/sdk, src/support.js" in init_and_record(project, node_app(f"file:{NODE_SDK}"))
    assert "No regression" in verdict(project, expect=0)


@needs_node
def test_a_monorepo_with_a_mocked_test_a_hard_coded_url_and_odd_names(project):
    said = init_and_record(project, MONOREPO)
    assert "services/triage/test_offline.py: mocks the model" in said
    assert "services/triage/triage.py:6: the URL https://llm.example.test/v1 is hard-coded" in said
    assert 'os.environ.get("OPENAI_BASE_URL", "https://llm.example.test/v1")' in said
    assert "No regression" in verdict(project, expect=0)
