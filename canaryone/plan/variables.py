"""The variables of every child process. No real key is among them."""

import re
from collections.abc import Mapping

from canaryone.config.keys import Keys, Masker
from canaryone.workspace.git import clean_variables

# Through these files a child could set the outputs, variables and summary of the job that gates it.
_WORKFLOW_FILES = {"GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY"}
_REFERENCE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")


def child_variables(keys: Keys, secret: set[str]) -> dict[str, str]:
    withheld = secret | _WORKFLOW_FILES
    inherited = {**keys.environment, **{k: v for k, v in keys.dotenv.items() if not keys.environment.get(k)}}
    env = {name: value for name, value in clean_variables(inherited).items() if name not in withheld}
    # Agents send even loopback requests to HTTP_PROXY.
    exempt = [*filter(None, [env.get("no_proxy") or env.get("NO_PROXY")]), "127.0.0.1", "localhost"]
    env["no_proxy"] = env["NO_PROXY"] = "*" if exempt[0] == "*" else ",".join(exempt)
    return _without_secrets(env, keys.masker(secret))


def trial_variables(
    base: Mapping[str, str], configured: Mapping[str, str], ours: Mapping[str, str], masker: Masker
) -> dict[str, str]:
    """Add a task's `env`. It may refer to our variables; replacing them would skip the proxy."""
    expanded = {
        name: _REFERENCE.sub(lambda match: ours.get(match[1] or match[2], match[0]), value)
        for name, value in configured.items()
    }
    return {**base, **_without_secrets(expanded, masker), **ours}


def _without_secrets(env: Mapping[str, str], masker: Masker) -> dict[str, str]:
    # A key is often copied into a variable of the app's own.
    return {name: value for name, value in env.items() if masker.text(value) == value}
