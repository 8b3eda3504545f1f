import pytest
from support.shared import ROOT
from support.wire import CHAT, CONVERSE, MESSAGES, RESPONSES

from canaryone.config.keys import Keys
from canaryone.config.lanes import Lane
from canaryone.errors import UsageError
from canaryone.providers import routes
from canaryone.providers.table import PROVIDERS
from canaryone.providers.target import Target

TASKS = "tasks: {name: t, ask: Hi}\n"
BEDROCK = "https://bedrock-runtime.eu-west-1.amazonaws.com"


@pytest.mark.parametrize(
    ("lane", "message"),
    [
        ("route: openai", "Did you mean `direct:openai`"),
        ("route: direct:gemini", "Did you mean `direct:google-gemini`"),
        ("route: openruoter", "Did you mean `openrouter`"),
        ("route: 'openrouter:'", "with a host"),
        ("route: 'bedrock:aws'", "Did you mean `bedrock`"),
        ("route: 'http://localhost'", "`base_url`"),
        ("route: direct:cerebras, protocol: anthropic-messages", "does not speak anthropic-messages"),
    ],
)
@pytest.mark.parametrize("place", ["lanes:\n  a: {{{}, model: m}}\n", "judge:\n  {{{}, model: m}}\n"])
def test_a_wrong_route_is_named_with_its_line(project, lane, message, place):
    with pytest.raises(UsageError, match=rf"canaryone.yaml:3: .*{message}"):
        routes.check_routes(project.suite(TASKS + place.format(lane)))


@pytest.mark.parametrize(
    ("lane", "described"),
    [
        ({"route": "openrouter:baseten/fp8"}, ("openrouter:baseten/fp8", "openrouter", "baseten/fp8")),
        ({"route": "bedrock"}, ("bedrock", "bedrock", None)),
        ({"route": "direct:groq"}, ("direct:groq", None, "groq")),
        ({"route": "native"}, ("native", None, None)),
        ({"base_url": "http://box:8080/v1?key=secret"}, ("http://box:8080/v1", None, "box")),
    ],
)
def test_describe(lane, described):
    assert routes.describe(Lane(**lane)) == described


@pytest.mark.parametrize(
    ("lane", "protocol", "url"),
    [
        ({"route": "openrouter:x"}, MESSAGES, "https://openrouter.ai/api/v1/messages"),
        ({"route": "direct:deepseek"}, CHAT, "https://api.deepseek.com/chat/completions"),
        ({"route": "direct:deepseek"}, MESSAGES, "https://api.deepseek.com/anthropic/v1/messages"),
        ({"route": "direct:zai"}, MESSAGES, "https://api.z.ai/api/anthropic/v1/messages"),
        ({"route": "direct:moonshot-cn"}, MESSAGES, "https://api.moonshot.cn/anthropic/v1/messages"),
        ({"route": "bedrock"}, RESPONSES, f"{BEDROCK}/openai/v1/responses"),
        ({"route": "bedrock"}, CONVERSE, f"{BEDROCK}/model/m%3A0/converse-stream"),
        (
            {"route": "bedrock", "base_url": "http://box/openai/v1"},
            MESSAGES,
            "http://box/anthropic/v1/messages",
        ),
        ({"base_url": "http://box/anthropic"}, MESSAGES, "http://box/anthropic/v1/messages"),
        ({"base_url": "http://box/v1/?api-version=2"}, CHAT, "http://box/v1/chat/completions?api-version=2"),
    ],
)
def test_addresses(lane, protocol, url):
    target = Target.of(Lane(**lane), Keys({"AWS_REGION": "eu-west-1"}, {}, {}))
    assert target.call_url(protocol, "m:0", stream=True) == url


def test_a_plain_server_gets_no_providers_key():
    target = Target.of(Lane(base_url="http://box/v1"), Keys({"OPENAI_API_KEY": "sk-openai"}, {}, {}))
    assert "sk-openai" not in str(target.headers())


def test_every_value_of_every_secret_is_masked(project):
    suite = project.suite(TASKS + "lanes: {a: {base_url: 'http://box', api_key_env: MINE}}")
    keys = Keys({"MINE": "first-secret", "GITHUB_TOKEN": "github-secret"}, {"MINE": "shadowed-secret"}, {})
    assert routes.masker(suite, keys).text("first-secret github-secret shadowed-secret") == " ".join(
        ["[masked]"] * 3
    )
    assert {"MINE", "GOOGLE_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"} <= routes.secret_variables(suite)


def test_configured_routes():
    keys = Keys({"GOOGLE_API_KEY": "a", "GROQ_API_KEY": " "}, {"MOONSHOT_API_KEY": "b"}, {})
    assert routes.configured(keys) == ["direct:google-gemini", "direct:moonshot-intl"]


def test_the_manual_lists_every_route_with_its_keys():
    rows = (ROOT / "docs/providers.md").read_text().splitlines()
    for route, provider in PROVIDERS.items():
        row = next(row for row in rows if row.startswith(f"| `{route}"))
        assert row.split(" | ")[1] == ", ".join(f"`{name}`" for name in provider.variables)
