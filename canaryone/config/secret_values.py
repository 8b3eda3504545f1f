"""Which values are secrets, going by their variable's name and their own shape."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SAYS_SECRET = re.compile(
    r"(secrets?|passwords?|passwd|passphrase|passcode|token|credentials?|pass|pw|(^|_)creds|[a-z_]pwd"
    r"|(api|access|secret|private|master|signing|encryption|license)_?keys?)(_|$)"
)
# SORT_KEY=created_at and AUTH=disabled are settings, so under these names a word is no secret.
_MAY_SAY_SECRET = re.compile(
    r"(keys?|(^|_)(tokens|auth|authorization|bearer|cookie|jwt|pat|salt|sig|sk))(_|$)"
)
# Names are often run together, as in DBPASS and OPENAIKEY. These only end alike.
_ORDINARY_WORD = re.compile(
    r"(by|com|sur|tres|ask)pass$|^(over|under|multi|low|high|band|one|two|single|first|second|last|render)pass$"
    r"|(monkey|donkey|turkey|hockey|jockey|whiskey|lackey|mickey|turnkey|hotkey|pubkey|publickey)s?$"
    r"|^(sort|cache|primary|foreign|partition|hash|range|row|host|short|low)keys?$"
)
_SAYS_PUBLIC = re.compile(r"(^|_)(public|publishable|max|min)_(?!(.*_)?(secret|password)$)")
# PASSWORD_TEST_USER is that user's password, whereas AUTH_USER is a name.
_SAYS_WHOSE_PASSWORD = re.compile(r"(password|passwd|pass|pwd|pw)_(.*_)?(user|email)$")
_SAYS_ABOUT_ONE = re.compile(
    r"_(path|file|dir|folder|url|uri|endpoint|host|domain|port|sock|name"
    r"|user|username|email|type|mode|method|provider|backend|algorithm|header|prefix|env|var|limit|budget"
    r"|count|length|size|ttl|expiry|timeout|seconds|ms|enabled|required|model|region|version)$"
)
# Whoever has such an address can post to it.
_SAYS_SECRET_ADDRESS = re.compile(r"(web|(^|_))hook(_url)?$")
_MAY_BE_A_WORD = re.compile(r"[A-Za-z_-]{,19}")
_STAND_IN_WORDS = frozenset(
    """a admin any anything api change changeit changeme default development disabled dummy empty example fake
    false guest here ignored in irrelevant is key litellm lm lmstudio local localhost masked me minioadmin
    mock my mysql necessary needed no none not nothing null ollama openai pass passwd password placeholder
    postgres postgresql production proxy pwd redacted redis replace required root sample secret set sk
    something stand stub studio test testing todo token true undefined unset unused used user value vllm
    whatever your""".split()  # noqa: SIM905
)
_TEMPLATE = re.compile(r"\$?\{.*\}|<.*>|\$[A-Z_]+|%\(?\w*\)?s|[xX*.]+", re.DOTALL)
# People leave `@` and `/` in passwords unescaped, but digits before a `/` are a port.
_LOGIN = re.compile(r"://([^\s/:@]*)(?::(?!\d+/)((?:(?!://)[^\s?])*))?@")
# Go's MySQL driver takes an address without a scheme: user:password@tcp(host)/db, or user:password@/db.
_GO_LOGIN = re.compile(r"(?<![^\s=\"'])[\w.-]++:(?!//)(\S{1,256})@(?:\w*\([^\s)]*\))?/")
_CHANGE_OF_KIND = re.compile(r"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9])|[0-9](?=[A-Za-z])")
_RUN = re.compile(r"[A-Za-z0-9]+")
_TOKEN = re.compile(r"[\w+=.-]+")
_PROVIDER_KEY = re.compile(
    r"(sk-(ant|proj|svcacct|admin|or-v1)-|gsk_|xai-)[\w-]{32,}|sk-\w{20}T3BlbkFJ\w{20}", re.ASCII
)
_SETTING = re.compile(r"""(?<![\w-])([\w-]++)\s*+[=:]\s*+["']?(?:Bearer |Basic )?([^\s;&,"']+)""")
_SHORTEST = 8
_SHORTEST_MIXED = 6
_SHORTEST_PHRASE = 12
_SHORTEST_TOKEN = 16


def may_be_a_word(value: str) -> bool:
    """Other text could hold it by chance."""
    return bool(_MAY_BE_A_WORD.fullmatch(value))


def is_stand_in(value: str) -> bool:
    """Like `placeholder`, `not-needed` or `<your key>`: it guards nothing."""
    words = re.split(r"[\W_]+", value.lower())
    plain = all(word in _STAND_IN_WORDS or not word.strip("x") for word in words)
    return plain or bool(_TEMPLATE.fullmatch(value))


def changes_of_kind(text: str) -> int:
    """Between letters and digits, or to a capital. Words have few, and generated text has many."""
    return len(_CHANGE_OF_KIND.findall(text))


def looks_generated(value: str) -> bool:
    """Like a token, and unlike a name, a path or an address."""
    runs = _RUN.findall(value) if _TOKEN.fullmatch(value) else []
    return any(len(run) >= _SHORTEST_TOKEN and changes_of_kind(run) > 3 and not run.isalpha() for run in runs)


def looks_like_a_provider_key(value: str) -> bool:
    """Only by prefixes that no other kind of service uses."""
    return bool(_PROVIDER_KEY.fullmatch(value)) and changes_of_kind(value) > 3


def can_be_masked(value: str) -> bool:
    """Masking a stand-in, a short word or a small number would garble ordinary text."""
    mixed = re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    # A phrase like my-secret-password may be someone's real one, and no text holds it by chance.
    ordinary = is_stand_in(value) if len(value) < _SHORTEST_PHRASE else _TEMPLATE.fullmatch(value)
    return len(value) >= (_SHORTEST_MIXED if mixed else _SHORTEST) and not ordinary


def secrets_in(name: str, value: str) -> set[str]:
    """The whole value if the name says so, and the secrets of a URL, a connection string or JSON in it."""
    return set(filter(can_be_masked, _candidates(name, value.strip())))


def _candidates(name: str, value: str) -> Iterator[str]:
    if is_named_secret(name, value):
        yield value
        # A program may print one line of a private key, one key of a list, or a header without its scheme.
        yield from (part for part in re.split(r"[\s,]+", value) if len(part) >= _SHORTEST_TOKEN)
    for user, password in _LOGIN.findall(value):
        if password or len(user) >= _SHORTEST_TOKEN:
            yield from (password or user, unquote(password or user))
    yield from _GO_LOGIN.findall(value)
    for inner_name, inner in _settings(value):
        # Every vendor has its own name for the header that carries its key.
        if is_named_secret(inner_name, inner) or (
            name.lower().endswith("headers") and looks_generated(inner)
        ):
            yield from (*_candidates(inner_name, inner), unquote(inner))


def _settings(value: str) -> list[tuple[str, str]]:
    if value.startswith(("{", "[")):
        pairs: list[tuple[str, object]] = []
        with suppress(ValueError, RecursionError):
            json.loads(value, object_pairs_hook=pairs.extend)
            return [(name, inner) for name, inner in pairs if isinstance(inner, str)]
    return [found for part in re.split(r"[?&;]", value) for found in _SETTING.findall(part)]


def surely_names_a_secret(name: str) -> bool:
    """Even a plain word is one under this name."""
    return is_named_secret(name, "word")


def is_named_secret(name: str, value: str) -> bool:
    words = "_".join(word for word in map(str.lower, _WORDS.findall(name)) if not _ORDINARY_WORD.search(word))
    if _SAYS_SECRET_ADDRESS.search(words):
        return value.startswith("https://")
    says_so = _SAYS_SECRET.search(words)
    if not (says_so or (_MAY_SAY_SECRET.search(words) and not may_be_a_word(value))):
        return False
    if _SAYS_PUBLIC.search(words) or words in ("oldpwd", "git_config_key"):
        return False
    if _SAYS_ABOUT_ONE.search(words):
        return bool(_SAYS_WHOSE_PASSWORD.search(words) or (says_so and looks_generated(value)))
    # GOOGLE_APPLICATION_CREDENTIALS names a file.
    return not ("/" in value and os.path.lexists(value))
