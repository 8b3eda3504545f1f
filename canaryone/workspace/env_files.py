"""Files in the format of .env that go into a worktree."""

import io
import re

from dotenv.parser import Binding, parse_stream

from canaryone.config.keys import Masker

_NAME = re.compile(
    r"(^|/)(\.env[^/]*|\.flaskenv|\.dev\.vars[^/]*)\Z|\.env\Z"
    r"|(^|/)env\.(local|dev|development|test|ci|staging|prod|production)\Z"
)
# Such as .env.json and .env.yaml.
_OTHER_FORMAT = (".json", ".yaml", ".yml")
_EXAMPLE = re.compile(r"(^|[/._-])(example|sample|template|dist)(\.env)?\Z")
_BOM = re.compile("^\ufeff+")
_BLANK_LINES = re.compile(r"(\s*[\r\n])?")


def is_env_file(path: str) -> bool:
    return (
        ("env" in path or ".vars" in path) and bool(_NAME.search(path)) and not path.endswith(_OTHER_FORMAT)
    )


def is_example(path: str) -> bool:
    return bool(_EXAMPLE.search(path))


def holds_settings(path: str) -> bool:
    """The user's own, as opposed to an example or a file of some package."""
    named = is_env_file(path) or (".env" in path and bool(_NAME.search(path)))
    return named and not is_example(path) and "node_modules" not in path.split("/")


def variables(data: bytes) -> list[tuple[str, str]]:
    return [(entry.key, entry.value) for entry in _entries(data) if entry.key and entry.value]


def take_keys(data: bytes, masker: Masker) -> None:
    """Have a file's keys withheld. Trials get a throwaway under each name that held one."""
    found = variables(data)
    masker.add_variables(found)
    masker.variables_with_keys |= {name for name, value in found if not masker.replace_keys(name, value, "")}


def without_keys(data: bytes, masker: Masker) -> bytes:
    """A masked value would override the trial's throwaway key, so the whole entry goes."""
    kept = _BOM.findall(_text(data))
    for entry in _entries(data):
        text = entry.original.string
        if entry.key and entry.value and masker.sets_a_key(entry.key, entry.value):
            # The parser counts the blank lines before an entry as part of it.
            text = _BLANK_LINES.findall(text)[0]
        kept.append(text)
    # A comment may hold one too.
    return masker.without_keys("".join(kept).encode(errors="surrogateescape"))


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _entries(data: bytes) -> list[Binding]:
    return list(parse_stream(io.StringIO(_BOM.sub("", _text(data)), newline="")))
