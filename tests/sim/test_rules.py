import pytest

from canaryone.errors import UsageError
from canaryone.sim.rules import load_rules


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text):
        (tmp_path / "m.yaml").write_bytes(text.encode())
        return load_rules(tmp_path / "m.yaml")

    return load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "m.yaml:1: the rule file is empty"),
        ("rules:\n- when: {sytem: x}\n  say: a", "m.yaml:2: unknown key `sytem`. Did you mean `system`?"),
        ("rules:\n- say: a\n  system: x", "m.yaml:3: unknown key `system`. It belongs under `when`"),
        ("rules:\n- say: a\n  chance: 90", "m.yaml:3: `chance` should be less than or equal to 1"),
        ("rules:\n- when: {user: x}", "m.yaml:2: in `rules`, this rule gives no answer"),
        ("rules:\n- error: 200", "m.yaml:2: `status` should be greater than or equal to 400"),
        ("rules:\n- error: 500\n  say: a", "m.yaml:3: in `say`, a rule with `error` sends no reply"),
        ("rules:\n- say: a\n- say: b", "m.yaml:2: in `rules`, this rule answers every request"),
        ('rules:\n- say: {"grounding": 3}', "m.yaml:2: `say` must be text"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, text, message):
    with pytest.raises(UsageError) as raised:
        load(text)
    assert message in str(raised.value)


def test_text_stays_text_and_arguments_get_json_types(load):
    text = (
        "\ufeffrules:\r\n- when: {user: 007}\r\n  say: no\r\n  call: {name: f, arguments: {n: 3, s: '3'}}\r\n"
    )
    [rule] = load(text).rules
    assert (rule.when.user, rule.say, rule.call[0].arguments) == (["007"], ["no"], {"n": 3, "s": "3"})
