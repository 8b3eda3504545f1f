from support import shop

APP = """\
    import pathlib, client
    system = "".join(path.read_text() for path in sorted(pathlib.Path("prompts").iterdir()))
    assert "45" in client.chat("A refund?", system)
"""


def test_the_one_guilty_file_of_three_is_named(project):
    project.write("app.py", APP)
    project.write("prompts/greeting.md", "Say hello.\n")
    project.write("prompts/tone.md", "Be brief.\n")
    shop.stock(project, [{"name": "refund", "run": "python -S app.py"}], workspace={"context": "prompts"})
    project.canaryone("record")
    project.commit("Record")
    project.write("prompts/greeting.md", "Say hullo.\n")
    project.write("prompts/policy.md", "Refunds are accepted within a month.\n")
    project.write("prompts/tone.md", "Be terse.\n")
    blame = project.canaryone("test", "--blame", "--json", expect=1).json["blame"]
    assert (blame["cause"], blame["files"]) == ("change", ["prompts/policy.md"])


def test_a_provider_that_changed_is_drift(recorded):
    recorded.write("rules.yaml", shop.with_rules({"when": {"user": "refund"}, "say": "Ask someone else."}))
    recorded.write("prompts/policy.md", shop.POLICY + "\n")
    blame = recorded.canaryone("test", "--blame", "--json", expect=1).json["blame"]
    assert (blame["cause"], blame["files"]) == ("drift", [])


def test_a_snapshot_committed_without_its_files_leaves_the_cause_unclear(recorded):
    recorded.write("prompts/policy.md", "You have 45 days for a refund.\n")
    recorded.canaryone("record")
    recorded.write("prompts/policy.md", "Refunds are accepted within a month.\n")
    recorded.commit()
    blame = recorded.canaryone("test", "--blame", "--json", expect=1).json["blame"]
    assert blame["cause"] == "unclear"
    assert "prompts/policy.md" in blame["explanation"]
