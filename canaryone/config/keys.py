"""Where keys come from, and how they are kept out of everything that we write."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import dotenv
import platformdirs

from canaryone.errors import UsageError

MASK = "[masked]"
# Local servers take stand-ins like `none` or `ollama`; masking those would garble ordinary text.
_SHORTEST_SECRET = 8


def key_file() -> Path:
    return platformdirs.user_config_path("canaryone") / "keys.env"


def _read(path: Path) -> dict[str, str]:
    try:
        values = dotenv.dotenv_values(path, encoding="utf-8-sig", interpolate=False)
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    return {name: value for name, value in values.items() if value}


@dataclass(frozen=True)
class Key:
    value: str = field(repr=False)
    variable: str
    source: str
    """the environment, .env or the key file."""


@dataclass(frozen=True)
class Keys:
    """The environment, then `.env` beside the config, then the user's key file. Empty means missing."""

    environment: Mapping[str, str] = field(repr=False)
    dotenv: Mapping[str, str] = field(repr=False)
    saved: Mapping[str, str] = field(repr=False)

    @classmethod
    def load(cls, config_folder: Path) -> "Keys":
        return cls(dict(os.environ), _read(config_folder / ".env"), _read(key_file()))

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
        return Masker(key.value for key in self.every(*variables))


def save_key(variable: str, value: str) -> None:
    path = key_file()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode=0o600)
    dotenv.set_key(path, variable, value)
    path.chmod(0o600)


class Masker:
    """Replaces known secrets in whatever is about to be written or shown."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        long_enough = {secret for secret in secrets if len(secret) >= _SHORTEST_SECRET}
        # JSON may escape a slash, and the longest goes first in case one secret holds another.
        spellings = long_enough | {secret.replace("/", "\\/") for secret in long_enough}
        self.secrets = sorted(spellings, key=len, reverse=True)

    @cached_property
    def _encoded(self) -> list[bytes]:
        return [os.fsencode(secret) for secret in self.secrets]

    def text(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, MASK)
        return text

    def data(self, data: bytes) -> bytes:
        for secret in self._encoded:
            data = data.replace(secret, MASK.encode())
        return data
