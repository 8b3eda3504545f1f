"""Where keys come from, and how they are kept out of everything that we write."""

import hashlib
import os
import re
import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dotenv
import orjson
import platformdirs
from dotenv.main import DotEnv

from canaryone.config.secret_search import Search, Span, encoded, passwords_in_addresses
from canaryone.config.secret_values import can_be_masked, is_stand_in, may_be_a_word, secrets_in
from canaryone.errors import UsageError

MASK = "[masked]"

_SHORTEST_KEY = 8
_KEY_LABEL = rb"((?i:key|token|secret|password|bearer)\W{1,8})"
# Readers of our JSON rely on their values, even if someone's password is `assistant`.
_STRUCTURAL_FIELDS = frozenset({"trial", "protocol", "upstream_protocol", "role", "type", "kind", "stop"})


def key_file() -> Path:
    return platformdirs.user_config_path("canaryone") / "keys.env"


def _read(path: Path, references: bool) -> dict[str, str]:
    try:
        # As `load_dotenv()` does it: in a reference, the environment wins over an earlier line.
        values = DotEnv(path, encoding="utf-8-sig", interpolate=references, override=False).dict()
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    if any("\0" in f"{name}{value}" for name, value in values.items()):
        raise UsageError(f"{path} holds a NUL character, which no variable can. Save it as UTF-8 text.")
    return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class Key:
    value: str = field(repr=False)
    variable: str
    source: str
    """the environment, .env or the key file."""


@dataclass(frozen=True)
class Keys:
    """The environment, then `.env` beside the config, then the user's key file. An empty key is missing."""

    environment: Mapping[str, str] = field(repr=False)
    dotenv: Mapping[str, str] = field(repr=False)
    saved: Mapping[str, str] = field(repr=False)

    @classmethod
    def load(cls, config_folder: Path) -> "Keys":
        return cls(dict(os.environ), _read(config_folder / ".env", True), _read(key_file(), False))

    def every(self, *variables: str) -> list[Key]:
        """Each value that any source holds for these variables, the one in force first."""
        sources = {"the environment": self.environment, ".env": self.dotenv, "the key file": self.saved}
        return [
            Key(value, variable, source)
            for source, values in sources.items()
            for variable in variables
            if (value := values.get(variable, "").strip())
        ]

    def get(self, *variables: str) -> Key | None:
        return next(iter(self.every(*variables)), None)

    def masker(self, variables: Iterable[str]) -> "Masker":
        """`variables` hold the keys. Every other secret in any source is masked as well."""
        masker = Masker(key_variables=variables)
        masker.add_variables([*self.environment.items(), *self.dotenv.items(), *self.saved.items()])
        return masker


def save_key(variable: str, value: str) -> None:
    path = key_file()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode=0o600)
    dotenv.set_key(path, variable, value)
    path.chmod(0o600)


def private_digest(data: bytes) -> str:
    """A hash against which no guess can be tried without a random file that stays in the user's home."""
    path, salt = platformdirs.user_state_path("canaryone") / "salt", secrets.token_bytes(32)
    # Where it cannot be kept, no two digests match, which errs towards running trials again.
    with suppress(OSError):
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError), open(path, "xb", opener=_owner_only) as file:
                file.write(salt)
        salt = path.read_bytes()[:32] or salt
    return hashlib.blake2b(data, key=salt, digest_size=8).hexdigest()


def _owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class Masker:
    """Replaces secrets in whatever is about to be written or shown.

    Keys are the secrets that no child gets. The user's tests need the others, which are only masked.
    """

    def __init__(self, keys: Iterable[str] = (), key_variables: Iterable[str] = ()) -> None:
        self.key_variables = frozenset(key_variables)
        self.variables_with_keys: set[str] = set()
        """Those that the user has set to a key, anywhere."""
        self._keys = set(keys)
        self._others: set[str] = set()
        self._build()

    def add_variables(self, variables: Iterable[tuple[str, str]]) -> None:
        """Take in their keys and other secrets."""
        filled = [(name, value.strip()) for name, value in variables if value.strip()]
        self.variables_with_keys |= self.key_variables & dict(filled).keys()
        self._keys |= {value for name, value in filled if name in self.key_variables}
        self._others |= {secret for name, value in filled for secret in secrets_in(name, value)}
        self._build()

    def add_keys(self, keys: Iterable[str]) -> None:
        """Withhold keys that no variable holds."""
        if new := set(keys) - self._keys:
            self._keys |= new
            self._build()

    def add_secrets(self, variables: Iterable[tuple[str, str]]) -> None:
        """Mask their secrets, but withhold none."""
        if new := {secret for name, value in variables for secret in secrets_in(name, value)} - self._others:
            self._others |= new
            self._build()

    def _build(self) -> None:
        self.secrets = sorted(self._others | set(filter(can_be_masked, self._keys)))
        self._search = Search(self.secrets, pieces=True)
        keys = [key for key in self._keys if len(key) >= _SHORTEST_KEY and not is_stand_in(key)]
        self._key_search = Search(key for key in keys if not may_be_a_word(key))
        self._word_keys = sorted((key.encode() for key in keys if may_be_a_word(key)), key=len, reverse=True)

    def text(self, text: str) -> str:
        return self.data(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")

    def data(self, data: bytes) -> bytes:
        return _replaced(data, [*self._search.spans(data), *passwords_in_addresses(data)], MASK.encode())

    def json(self, data: bytes) -> bytes:
        """Masks inside strings only, so that a secret like 12345678 leaves the document readable."""
        masked = self.data(data)
        if masked != data:
            with suppress(ValueError, TypeError, RecursionError):
                return orjson.dumps(self._value(orjson.loads(data)))
        return masked

    def _value(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._value, value))
        if isinstance(value, dict):
            return dict(map(self._field, value, value.values()))
        return self.text(value) if isinstance(value, str) else value

    def _field(self, name: str, value: Any) -> tuple[str, Any]:
        kept = name in _STRUCTURAL_FIELDS and isinstance(value, str) and may_be_a_word(value)
        return name if may_be_a_word(name) else self.text(name), value if kept else self._value(value)

    def without_keys(self, data: bytes, replacement: str = MASK) -> bytes:
        """For what a child will read. A key that may be a word goes only where it is labelled as one."""
        data = _replaced(data, self._key_search.spans(data), replacement.encode())
        for word in self._word_keys:
            if word in data:
                data = re.sub(_KEY_LABEL + word, rb"\g<1>" + replacement.encode(), data)
        return data

    def replace_keys(self, name: str, value: str, replacement: str) -> str:
        """A variable's value. A key is often copied into a variable of the app's own."""
        whole = encoded(value.strip())
        if whole in self._word_keys and (not whole.isalpha() or secrets_in(name, value)):
            return replacement
        return self.without_keys(encoded(value), replacement).decode(errors="surrogateescape")

    def sets_a_key(self, name: str, value: str) -> bool:
        own = name in self.key_variables and value.strip() in self._keys
        return own or self.replace_keys(name, value, MASK) != value


def _replaced(data: bytes, spans: list[Span], replacement: bytes) -> bytes:
    """Spans that overlap count as one."""
    if not spans:
        return data
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [data[done:start], replacement]
        done = max(done, end)
    return b"".join([*pieces, data[done:]])
