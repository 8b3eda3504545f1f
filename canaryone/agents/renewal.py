"""Codex renews an expired login without a lock, and a refresh token works once. So one trial goes first."""

import base64
import json
import time
from pathlib import Path

from canaryone.agents.login import read_table, table

# Codex renews a token a little before it expires.
_MARGIN_S = 300
_RENEWAL_TIMEOUT_S = 15
_POLL_S = 0.05

_deadlines: dict[str, float] = {}
"""By expired token: until when the trial that found it has to renew it."""


def wait_for_renewal(file: Path) -> None:
    """Block while another trial is renewing this login."""
    token = _access_token(file)
    if not _expires_soon(token):
        return
    mine = time.monotonic() + _RENEWAL_TIMEOUT_S
    deadline = _deadlines.setdefault(token, mine)
    # While Codex rewrites the file, it holds no token.
    while deadline is not mine and time.monotonic() < deadline and _access_token(file) in (token, ""):
        time.sleep(_POLL_S)


def _access_token(file: Path) -> str:
    return str(table(read_table(file).get("tokens")).get("access_token", ""))


def _expires_soon(web_token: str) -> bool:
    try:
        claims = json.loads(base64.urlsafe_b64decode(web_token.split(".")[1] + "=="))
        return float(claims["exp"]) < time.time() + _MARGIN_S
    except (LookupError, TypeError, ValueError):
        return False
