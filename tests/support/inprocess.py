"""A run inside the test's own process, which saves starting Python and importing everything again."""

import asyncio

from canaryone.plan.planner import make_plan
from canaryone.plan.selection import Options
from canaryone.run.observer import Observer
from canaryone.run.session import execute


def run(project, command, observer=None, **options):
    plan = make_plan(project.suite(), Options(command, **options))
    return asyncio.run(execute(plan, observer or Observer()))
