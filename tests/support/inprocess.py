"""A run inside the test's own process, which saves starting Python and importing everything again."""

import asyncio

from canaryone.runner.observer import Observer
from canaryone.runner.planning.options import Options
from canaryone.runner.planning.plan import make_plan
from canaryone.runner.session import execute


def run(project, command, observer=None, **options):
    plan = make_plan(project.suite(), Options(command, **options))
    return asyncio.run(execute(plan, observer or Observer()))
