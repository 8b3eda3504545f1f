"""The gate's policy, from the config and the command line."""

from canaryone.config.suite import GateSettings
from canaryone.gate import Policy
from canaryone.runner.planning.options import Options


def policy_for(settings: GateSettings, options: Options) -> Policy:
    return Policy(**settings.model_dump(), runs=options.runs, strictness=options.strictness)
