"""`canaryone keys` and `canaryone routes`."""

import stat
import subprocess

import pytest
import yaml
from support.project import CANARYONE
from support.provider import error

from canaryone.config.keys import key_file
from canaryone.config.lanes import Lane

KEY = "sk-or-0123456789abcdefWXYZ"
ENV = {"OPENROUTER_API_KEY": KEY}


@pytest.fixture
def routed(project, provider):
    lane = {"route": "openrouter", "base_url": provider.base_url}
    project.write("canaryone.yaml", {"lanes": {"a": lane}, "tasks": [{"name": "t", "ask": "Hi"}]})
    return project


def test_a_key_is_saved_privately_listed_masked_and_checked(routed, provider):
    piped = f"\ufeff{KEY}\r\n".encode()
    subprocess.run([*CANARYONE, "keys", "set", "openrouter"], input=piped, cwd=routed.root, check=True)
    assert stat.S_IMODE(key_file().stat().st_mode) == 0o600
    listed = routed.canaryone("keys").output
    assert all(part in listed for part in ("OPENROUTER_API_KEY", "…WXYZ", "the key file"))
    assert KEY[:-4] not in listed

    provider.pages["/v1/key"] = {"data": {}}
    assert "✓ openrouter" in routed.canaryone("keys", "check").stdout
    assert provider.requests[0].headers["authorization"] == f"Bearer {KEY}"
    provider.pages["/v1/key"] = error(401, f"No such key: {KEY}")
    refused = routed.canaryone("keys", "check", "openrouter", expect=4).output
    assert "refused the key in OPENROUTER_API_KEY (from the key file): No such key: [masked]" in refused


@pytest.mark.parametrize("arguments", [[KEY], ["openrouter", KEY], ["openrouter"]])
def test_a_key_in_the_wrong_place_is_neither_saved_nor_shown(project, arguments):
    assert KEY not in project.canaryone("keys", "set", *arguments, expect=2).output
    assert not key_file().exists()


def test_routes_shows_each_host_with_its_price_ready_to_paste(routed, provider):
    def pricing(rate):
        return {"pricing": {"prompt": f"{rate}e-6", "completion": "9e-6"}}

    models = [
        {"id": name, **pricing(3)}
        for name in ("moonshotai/Kimi-K3", "moonshotai/kimi-k2", "x/kimi-k3: {odd}")
    ]
    provider.pages["/v1/models"] = {"data": models}
    provider.pages["/v1/models/moonshotai/Kimi-K3/endpoints"] = {
        "data": {"endpoints": [{"tag": "baseten/fp8", **pricing(2)}]}
    }
    shown = routed.canaryone("routes", "kimi", "k3", env=ENV).stdout
    lanes = [Lane(**lane) for lane in yaml.safe_load(shown[shown.index("lanes:") :])["lanes"].values()]
    assert [(lane.route, lane.model) for lane in lanes] == [
        ("openrouter:baseten/fp8", "moonshotai/Kimi-K3"),
        ("openrouter", "moonshotai/Kimi-K3"),
        ("openrouter", "x/kimi-k3: {odd}"),
    ]
    assert "$2.00" in shown

    provider.requests.clear()
    found = routed.canaryone("routes", "moonshot", "K3", "--json", env=ENV).json["routes"]
    assert ([route["price"]["input"] for route in found], provider.requests) == ([2, 3], [])


def test_routes_without_a_catalog_is_exit_4(routed, provider):
    provider.pages["/v1/models"] = error(500, "Down")
    assert "openrouter is failing: Down" in routed.canaryone("routes", "kimi", env=ENV, expect=4).stderr
