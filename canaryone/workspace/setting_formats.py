"""Reads the names and values in a settings file, whatever its format. A broken file is read line by line."""

import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

import yaml

Setting = tuple[tuple[str, ...], str]
"""The names that lead to a value, from the file's own inwards, and the value."""

_SECTION = re.compile(r"\s*\[+([^\]]+)\]+\s*")
_QUOTED = re.compile(r"""(?<![\w.-])([\w.-]++)["']?\]?\s*+(?:=>|[=:])\s*+(["'])((?:\\.|(?!\2)[^\\])*+)\2""")
_BARE = re.compile(r"""\s*+(?:[#;-]\s*+)?(?:export |set )?([^\s="']+?)\s*+(?:=|:\s)\s*+([^\s"'].*)""")
_REMARK = re.compile(r"\s[#;].*")
_ELEMENT = re.compile(r"<([\w.-]++)>([^<]++)</")
_ATTRIBUTES = re.compile(r"""\b(?:key|name)="([^"]++)"\s++value="([^"]++)\"""")
_NETRC = re.compile(r"(?:^|\s)(password) ([^\s=:]\S*)\s*$")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.+)")
_DEEPEST = 50


def settings(path: str, text: str) -> list[Setting]:
    file = PurePosixPath(path)
    top = (file.name if file.suffix == ".key" else file.stem,)
    with suppress(ValueError, RecursionError, yaml.YAMLError):
        if file.suffix == ".toml":
            return list(_nested(top, tomllib.loads(text)))
        if file.suffix in (".yaml", ".yml"):
            return [*_nested(top, _yaml(text)), *_commented(top, text)]
        if text.lstrip().startswith(("{", "[")):
            return list(_nested(top, json.loads(text)))
    # Docker and systemd keep each secret in a file that is named for it.
    whole = text.strip()
    alone = whole.startswith("-----BEGIN") or (len(whole.split()) == 1 and "=" not in whole.rstrip("="))
    return [((file.parent.name, *top), whole)] if alone else list(_lines(top, text))


def _commented(names: tuple[str, ...], text: str) -> Iterator[Setting]:
    return _lines(names, "\n".join(line for line in text.splitlines() if line.lstrip().startswith("#")))


def _nested(names: tuple[str, ...], value: Any) -> Iterator[Setting]:
    if isinstance(value, dict):
        # As Kubernetes and Postman list variables.
        if isinstance(label := value.get("name", value.get("key")), str) and "value" in value:
            yield from _nested((*names, label), value["value"])
        for name, inner in value.items():
            yield from _nested((*names, name), inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _nested(names, inner)
    elif isinstance(value, str | int) and not isinstance(value, bool):
        yield names, str(value)
        # As Compose lists them.
        if assignment := _ASSIGNMENT.fullmatch(str(value)):
            yield (*names, assignment[1]), assignment[2]


def _yaml(text: str) -> list[Any]:
    """From events, so that no tag is run or refused, no alias multiplies, and a value stays as written."""
    unfinished: list[list[Any]] = [[]]
    for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
        if isinstance(event, yaml.CollectionStartEvent):
            unfinished.append([])
            if len(unfinished) > _DEEPEST:
                raise RecursionError
        elif isinstance(event, yaml.MappingEndEvent):
            items = unfinished.pop()
            unfinished[-1].append(dict(zip(map(str, items[::2]), items[1::2], strict=True)))
        elif isinstance(event, yaml.SequenceEndEvent):
            items = unfinished.pop()
            unfinished[-1].append(items)
        elif isinstance(event, yaml.NodeEvent):
            unfinished[-1].append(getattr(event, "value", ""))
    return unfinished[0]


def _lines(top: tuple[str, ...], text: str) -> Iterator[Setting]:
    names = top
    for line in text.splitlines():
        if section := _SECTION.fullmatch(line):
            names = (*top, *section[1].split("."))
            continue
        found = [(name, value) for name, _, value in _QUOTED.findall(line)]
        if bare := _BARE.match(line):
            found.append((bare[1], _REMARK.sub("", bare[2]).strip()))
        found += [*_ELEMENT.findall(line), *_ATTRIBUTES.findall(line), *_NETRC.findall(line)]
        yield from (((*names, *name.split(".")), value) for name, value in found)
