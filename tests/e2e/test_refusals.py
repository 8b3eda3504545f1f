"""A refusal fails a trial only if the app earned it."""

import pytest
from support import shop
from support.provider import error, says


@pytest.fixture
def app(project, provider):
    project.write("client.py", shop.CLIENT)
    tasks = [{"name": "t", "run": shop.CALL, "runs": 5}]
    project.write("canaryone.yaml", {"lanes": {"a": {"base_url": provider.base_url}}, "tasks": tasks})
    project.commit()
    project.canaryone("record")
    return project


def test_an_account_limit_in_unknown_words_is_no_regression(app, provider):
    provider.script(says())
    provider.default = error(400, "Das Kontingent ist aufgebraucht.")
    done = app.canaryone("test", "--json", expect=4)
    assert "fail" not in {trial["status"] for trial in done.json["trials"]}
    assert "Kontingent" in done.json["problems"][0]


def test_a_request_that_earns_its_refusal_is_a_regression(app, provider):
    provider.default = lambda seen: error(400, "Bad.") if b"email" in seen.data else says()
    app.canaryone("test", expect=1)


def test_a_mistyped_model_is_a_regression_and_a_retired_one_is_not(app, provider):
    unknown = error(404, "No such model.")
    provider.default = unknown
    app.canaryone("test", expect=4)
    provider.default = lambda seen: says() if seen.json["model"] == "app-model" else unknown
    app.write("client.py", shop.CLIENT.replace("app-model", "app-modle"))
    assert "app-modle" in app.canaryone("test", expect=1).output
