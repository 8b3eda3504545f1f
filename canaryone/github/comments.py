"""One comment per config on a pull request, updated in place."""

import hashlib
import os
from collections.abc import Iterator
from typing import Any

import httpx

MAX_BYTES = 65_536
_TIMEOUT_S = 20


def marker(config: str) -> str:
    # A hash, because a path could hold `-->`.
    return f"<!-- canaryone {hashlib.sha256(config.encode()).hexdigest()[:16]} -->"


def put_comment(token: str, number: int, config: str, body: str) -> None:
    """Raises httpx.HTTPError."""
    issues = f"/repos/{os.environ.get('GITHUB_REPOSITORY')}/issues"
    content = {"body": f"{marker(config)}\n{body}"}
    with httpx.Client(
        base_url=os.environ.get("GITHUB_API_URL") or "https://api.github.com",
        headers={"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"},
        timeout=_TIMEOUT_S,
    ) as api:
        # A workflow's token is nobody, and its comments are a bot's.
        user = api.get("/user")
        login = user.json()["login"] if user.is_success else None
        for comment in _comments(api, f"{issues}/{number}/comments"):
            # People quote comments, marker and all.
            if (comment.get("body") or "").startswith(marker(config)) and _is_by(
                comment.get("user") or {}, login
            ):
                api.patch(f"{issues}/comments/{comment['id']}", json=content).raise_for_status()
                return
        api.post(f"{issues}/{number}/comments", json=content).raise_for_status()


def _is_by(author: dict[str, Any], login: str | None) -> bool:
    return bool(author.get("login") == login if login else author.get("login", "").endswith("[bot]"))


def _comments(api: httpx.Client, path: str) -> Iterator[dict[str, Any]]:
    url = f"{path}?per_page=100"
    while url:
        page = api.get(url).raise_for_status()
        yield from page.json()
        url = page.links.get("next", {}).get("url", "")
