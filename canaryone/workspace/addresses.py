"""The logins and tokens in the addresses of registries."""

import re
from urllib.parse import unquote

REFERENCE = re.compile(r"\$\{[\w.]+\??\}|\$[A-Z_]+")

# A user may be an email address, and a password may hold any sign. But digits before a `/` are a port.
_ADDRESS = re.compile(
    r"""(?P<scheme>://)(?:(?P<login>[^\s/:]*:(?!\d+/)(?:(?!://)\S)*|[^\s/:]*)@)?"""
    r"""(?P<host>[^\s/?,"']*)(?P<path>[^\s?,"']*)(?P<query>\?[^\s,"']*)?"""
)
_BEFORE_A_TOKEN = ("t", "auth", "priv", "token")
_RANDOM = re.compile(
    r"(?=[a-z0-9]*[A-Z])(?=[A-Z0-9]*[a-z])(?=[A-Za-z]*\d+[A-Za-z])[A-Za-z0-9]{10}"
    r"|(?=(?:[a-z0-9]*[A-Z]){5})(?=[A-Z0-9]*[a-z])[A-Za-z0-9]{14}"
    r"|(?=[A-Za-z]*\d)[A-Za-z0-9]{20}"
    r"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}|[0-9a-f]{16}"
)


def looks_random(text: str) -> bool:
    return bool(_RANDOM.search(text))


def without_logins(text: str, secrets: set[str]) -> str:
    """`secrets` gets what was taken out. The host stays, or a tool would turn to the public registry."""

    def cleaned(address: re.Match[str]) -> str:
        login = address["login"] or ""
        user, _, password = login.partition(":")
        if login != "git" and not REFERENCE.fullmatch(password or user):
            if password or looks_random(user):
                secrets.update((password or user, unquote(password or user)))
            login = ""
        parts = address["path"].split("/")
        tokens = {
            part
            for before, part in zip(["", *parts], parts, strict=False)
            if part and (before in _BEFORE_A_TOKEN or looks_random(part)) and not REFERENCE.fullmatch(part)
        }
        # A folder on this machine may well have a random name.
        tokens = tokens if address["host"] else set()
        secrets.update(tokens, filter(looks_random, re.split("[?&=]", address["query"] or "")))
        path = "/".join("withheld" if part in tokens else part for part in parts)
        return f"://{login and f'{login}@'}{address['host']}{path}"

    return _ADDRESS.sub(cleaned, text)
