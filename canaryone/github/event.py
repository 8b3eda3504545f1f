"""What GitHub's variables and event file say about the job."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from canaryone.workspace.checkout import Checkout

ACCEPT_LABEL = "canaryone-accept"


@dataclass(frozen=True)
class PullRequest:
    number: int
    base: str
    head: str
    accepted: bool
    outsider: bool
    """It comes from a fork or from Dependabot, so GitHub withholds the repository's secrets."""

    def baseline(self, checkout: Checkout | None) -> str:
        """The commit that the checked-out merge was made on. The event's own base can be older than that."""
        if checkout and (merge := checkout.head()):
            # A shallow clone hides its parents from rev-parse, but the commit itself still names them.
            header = next(checkout.objects([merge])).partition(b"\n\n")[0].decode(errors="replace")
            parents = [line.split()[1] for line in header.splitlines() if line.startswith("parent ")]
            if parents[1:] == [self.head]:
                return parents[0]
        return self.base


def pull_request() -> PullRequest | None:
    path = os.environ.get("GITHUB_EVENT_PATH")
    found = json.loads(Path(path).read_bytes()).get("pull_request") if path else None
    if not found:
        return None
    base, head = found.get("base", {}), found.get("head", {})
    # The head's repository is null once a fork has been deleted.
    origin = (head.get("repo") or {}).get("full_name")
    forked = "repo" in head and origin != os.environ.get("GITHUB_REPOSITORY")
    return PullRequest(
        number=found["number"],
        base=base.get("sha", ""),
        head=head.get("sha", ""),
        accepted=any(label["name"].lower() == ACCEPT_LABEL for label in found.get("labels", ())),
        outsider=forked or os.environ.get("GITHUB_ACTOR") == "dependabot[bot]",
    )
