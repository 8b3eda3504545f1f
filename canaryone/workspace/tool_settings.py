"""Copies of package managers' settings, with only what is known to hold no login."""

import json
import re
import textwrap
import tomllib
from collections.abc import Callable
from typing import Any, NamedTuple
from xml.etree import ElementTree

import yaml

from canaryone.config.secret_values import is_named_secret, secrets_in
from canaryone.workspace.addresses import REFERENCE, looks_random, without_logins

# Settings are named by their path, like `registries.main.index`, in lower case and without `-` and `_`.
_SAFE_ENDING = re.compile(
    r"(registry|registryserver|registries|index|url|mirror|proxy|proxyhost|hosts?|findlinks|channels?"
    r"|channelalias|sources|replacewith|cafile|cafilepath|cainfo|cert|sslverify|sslcacert|strategy|priority"
    r"|solver|linker|linkmode|loglevel|prefix|shell|binary|constraint|resolution|prerelease|excludenewer"
    r"|preference|downloads|protocol|directory|format|jvmargs|java\.home|installations\.paths|console"
    r"|index\.name|gem|install|^go(private|nosumdb|sumdb|flags|toolchain|insecure|111module))$"
)
_SAFE_TABLE = re.compile(
    r"(alias|build|net|profile|target|term|tools|toolalias|settings|plugins|customchannels|custommultichannels"
    r"|proxyservers|install\.scopes|advice|commit|core|diff|filter|init|merge|protocol|pull|push|safe|url|user)\."
    r"|settings/(mirrors|activeprofiles|plugingroups|profiles/profile/(id|activation|(plugin)?repositories))"
    r"|settings/(servers/server/id|proxies/proxy/(id|host|protocol|nonproxyhosts))$"
)
_SAYS_LOGIN = re.compile(r"(pass(word|phrase|wd)?|pwd?|pat|auth|authident|token|secret|key|header)$")
_SWITCH = re.compile(r"true|false|yes|no|on|off|\d{1,5}", re.IGNORECASE)
_SECTION = re.compile(r"\s*\[([\w.:-]+).*\]\s*")
_LINE = re.compile(r"""\s*("[^"]*"|[^\s=]+)(?:\s*=\s*|\s+|$)(.*)""", re.DOTALL)
_COLON_LINE = re.compile(r"\s*([^\s=:]+)(?:\s*[=:]\s*|\s+|$)(.*)", re.DOTALL)


class SafeCopy(NamedTuple):
    content: bytes
    secrets: set[str]
    """Those that were left out."""


class _Sieve:
    def __init__(self) -> None:
        self.secrets: set[str] = set()

    def value(self, name: str, value: str) -> str | None:
        """None if the setting is to be left out."""
        plain, bare = re.sub("[-_]", "", name.lower()), value.strip().strip("\"'")
        public = without_logins(value, self.secrets)
        last = re.split("[./:]", name)[-1]
        if REFERENCE.fullmatch(bare):
            # It works only for those who are given the variable.
            return value
        if _SAYS_LOGIN.search(plain) and bare.lower() not in ("true", "false"):
            self.secrets.add(bare)
            return None
        if _SWITCH.fullmatch(bare):
            return value
        inner = secrets_in("", public)
        if not inner and (_SAFE_ENDING.search(plain) or _SAFE_TABLE.match(plain)):
            return public
        self.secrets |= inner
        is_header = plain.endswith("httpheaders/property/value")
        if is_header or is_named_secret(last, bare) or (looks_random(bare) and "/" not in bare):
            self.secrets.add(bare)
        return None

    def tree(self, node: Any, name: str = "") -> Any:
        if isinstance(node, dict):
            pairs = (
                (without_logins(str(key), self.secrets), self.tree(inner, f"{name}.{key}".lstrip(".")))
                for key, inner in node.items()
            )
            return {key: inner for key, inner in pairs if inner is not None} or None
        if isinstance(node, list):
            return [kept for inner in node if (kept := self.tree(inner, name)) is not None] or None
        kept = None if node is None else self.value(name, str(node))
        return node if kept is not None and isinstance(node, int | float) else kept

    def lines(self, text: str, setting: re.Pattern[str], continued: bool) -> str:
        """With `continued`, an indented line belongs to the setting above it."""
        kept, section = [], ""
        text = re.sub(r"(?m)^[ \t]*[#;!].*", "", text.replace("\r\n", "\n")).replace("\\\n", "")
        for line in re.split(r"\n(?=\S)" if continued else r"\n", text):
            first, _, rest = line.lstrip().partition("\n")
            if header := _SECTION.fullmatch(first):
                section = f"{header[1]}."
                kept += [without_logins(first, self.secrets), self._indented(rest, setting)]
            elif found := setting.match(line.rstrip()):
                # npm names a registry's login by its address.
                is_public = without_logins(f":{found[1]}", self.secrets) == f":{found[1]}"
                name = ("" if continued else section) + found[1].strip('"')
                if (value := self.value(name, found[2])) is not None and is_public:
                    kept.append(line[: found.start(2)] + value)
        return "".join(f"{line}\n" for line in kept if line)

    def _indented(self, text: str, setting: re.Pattern[str]) -> str:
        return self.lines(textwrap.dedent(text), setting, True).rstrip() if text else ""

    def element(self, element: ElementTree.Element, above: str = "") -> bool:
        """Whether anything of it stays."""
        element.tag = element.tag.rpartition("}")[2]
        element.attrib.clear()
        name, element.tail = f"{above}{element.tag}", None
        if len(element):
            element[:], element.text = [inner for inner in element if self.element(inner, f"{name}/")], None
            return bool(len(element))
        element.text = self.value(name, element.text or "")
        return element.text is not None


def _toml_value(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(_toml_pairs(value)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml_value, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def _toml_pairs(table: dict[str, Any]) -> list[str]:
    return [f"{_toml_value(key)} = {_toml_value(value)}" for key, value in table.items()]


def _toml(sieve: _Sieve, text: str) -> str:
    return "".join(f"{pair}\n" for pair in _toml_pairs(sieve.tree(tomllib.loads(text)) or {}))


def _yaml(sieve: _Sieve, text: str) -> str:
    return yaml.safe_dump(sieve.tree(yaml.safe_load(text)) or {}, sort_keys=False)


def _xml(sieve: _Sieve, text: str) -> str:
    sieve.element(root := ElementTree.fromstring(text))
    return ElementTree.tostring(root, encoding="unicode")


def _lines(sieve: _Sieve, text: str) -> str:
    return sieve.lines(text, _LINE, continued=False)


def _properties(sieve: _Sieve, text: str) -> str:
    return sieve.lines(text.replace("\\:", ":"), _COLON_LINE, continued=False)


def _ini(sieve: _Sieve, text: str) -> str:
    return sieve.lines(text, _COLON_LINE, continued=True)


FILES: dict[str, Callable[[_Sieve, str], str]] = {
    ".bunfig.toml": _toml,
    ".cargo/config.toml": _toml,
    ".condarc": _yaml,
    ".config/go/env": _lines,
    ".config/mise/config.toml": _toml,
    ".config/pip/pip.conf": _ini,
    ".config/pnpm/rc": _lines,
    ".config/pypoetry/config.toml": _toml,
    ".config/uv/uv.toml": _toml,
    ".gemrc": _yaml,
    ".gitconfig": _lines,
    ".gradle/gradle.properties": _properties,
    ".m2/settings.xml": _xml,
    ".npmrc": _lines,
    ".pip/pip.conf": _ini,
    ".yarnrc": _lines,
    ".yarnrc.yml": _yaml,
}
"""By their place in the home folder."""


def safe_copy(name: str, content: bytes) -> SafeCopy | None:
    """None for a file that cannot be understood, of which no part is known to be safe."""
    sieve = _Sieve()
    try:
        text = FILES[name](sieve, content.decode("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError, yaml.YAMLError, ElementTree.ParseError):
        return None
    return SafeCopy(text.encode(errors="replace"), sieve.secrets)
