"""Tells the masker of the keys and other secrets in the files that `workspace.copy` brings."""

import re
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from canaryone.config.keys import Masker
from canaryone.config.secret_values import (
    changes_of_kind,
    is_stand_in,
    looks_generated,
    looks_like_a_provider_key,
    surely_names_a_secret,
)
from canaryone.workspace import env_files
from canaryone.workspace.setting_formats import Setting, settings

_LARGEST = 1 << 20
_LARGEST_OF_NO_FORMAT = 64 << 10
_SETTINGS_FORMAT = re.compile(r"\.(toml|ini|cfg|conf|config|properties|tfvars|key|pem)\Z|(^|/)\.\w+rc\Z")
_SETTINGS_OR_DATA_FORMAT = re.compile(r"\.(json[c5]?|ya?ml|xml)\Z")
# In code, `password = request.password` sets no secret, so a telling folder's name is not enough.
_SETTINGS_PLACE = re.compile(
    r"(secret|credential|config|settings).*(\.(json[c5]?|ya?ml|xml|txt)|/[^./]+)\Z|(secret|credential)s?\Z",
    re.IGNORECASE,
)
_EXAMPLE = re.compile(r"[._-](example|sample|template|dist)\.\w+\Z")
_HINTS = (b"key", b"token", b"secret", b"passw")
_KEY_HINTS = (b"api_key", b"_token")
# Like `os.environ/OPENAI_API_KEY`, `op://vault/key`, `settings.key` or a sentence about the key.
# No word has 20 letters, so a value that ends in as many is not a name.
_REFERENCE = re.compile(r"[\s${}<>()\[,;]|://|[A-Z]_(KEY|TOKEN)\b|\A[./~]|\A[A-Za-z_.]+\Z(?<![A-Za-z]{20})")


def take(root: Path, copied: Iterable[str], named: Collection[str], masker: Masker) -> None:
    """`named` are the files that the config names outright. Those are read whatever they are called."""
    variables = {_letters(name): name for name in sorted(masker.key_variables)}
    keys: list[tuple[str, str]] = []
    unnamed_keys: set[str] = set()
    others: list[tuple[str, str]] = []
    env: list[bytes] = []
    for path in copied:
        if "node_modules/" in path or "site-packages/" in path or env_files.is_example(path):
            continue
        if env_files.is_env_file(path):
            with suppress(OSError):
                env.append((root / path).read_bytes())
                unnamed_keys.update(
                    value for _, value in env_files.variables(env[-1]) if looks_like_a_provider_key(value)
                )
            continue
        is_settings = path in named or bool(_SETTINGS_FORMAT.search(path) or _SETTINGS_PLACE.search(path))
        for names, value in _settings(root, path, is_settings):
            if variable := _key_variable(names, value, variables):
                keys.append((variable, value))
            elif looks_like_a_provider_key(value):
                unnamed_keys.add(value)
            elif is_settings or looks_generated(value):
                others.append((_name(names, value, is_settings), value))
    masker.add_keys(unnamed_keys)
    if keys:
        masker.add_variables(keys)
    masker.add_secrets(others)
    for data in env:
        env_files.take_keys(data, masker)


def _settings(root: Path, path: str, is_settings: bool) -> Iterator[Setting]:
    has_format = is_settings or bool(_SETTINGS_OR_DATA_FORMAT.search(path))
    largest, hints = (_LARGEST, _HINTS) if has_format else (_LARGEST_OF_NO_FORMAT, _KEY_HINTS)
    # Copying reports a file that cannot be read.
    with suppress(OSError):
        facts = (root / path).stat()
        if not stat.S_ISREG(facts.st_mode) or facts.st_size > largest or _EXAMPLE.search(path):
            return
        data = (root / path).read_bytes()
        if b"\0" not in data and (is_settings or any(map(data.lower().__contains__, hints))):
            found = settings(path, data.decode("utf-8-sig", errors="replace"))
            # JSON can spell half of a character, which no file holds.
            yield from ((names, value.encode(errors="replace").decode().strip()) for names, value in found)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).upper()


def _key_variable(names: tuple[str, ...], value: str, variables: dict[str, str]) -> str | None:
    """`api_key` under `openai` is OPENAI_API_KEY, and so is `OpenAI:ApiKey`."""
    for count in (1, 2, 3):
        if variable := variables.get(_letters("".join(names[-count:]))):
            return None if _REFERENCE.search(value) or is_stand_in(value) else variable
    return None


def _name(names: tuple[str, ...], value: str, is_settings: bool) -> str:
    """What a variable with this value would be called. With no name, only a secret inside the value counts.

    Files are full of `key` and `auth` that guard nothing, so they need a likelier value than a variable does.
    """
    own, within = names[-1], "_".join(names[-2:])
    if "${" in value or value.startswith("os.environ"):
        return ""
    if surely_names_a_secret(own) or (is_settings and names[-2:-1] == ("passwords",)):
        return within
    if is_settings and looks_generated(value):
        return within
    return own if is_settings and changes_of_kind(value) > 3 and "/" not in value else ""
