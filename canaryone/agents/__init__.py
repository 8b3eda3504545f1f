"""How each coding agent is launched, and what it reports."""

from canaryone.agents.claude_code import ClaudeCode
from canaryone.agents.codex import Codex
from canaryone.agents.custom import Custom
from canaryone.agents.driver import AgentInput, AgentReport, Driver, Launch
from canaryone.config.tasks import Agent

__all__ = ["AgentInput", "AgentReport", "Driver", "Launch", "driver_for"]


def driver_for(agent: Agent) -> Driver:
    if agent.command is not None:
        return Custom(agent.command, agent.args)
    return ClaudeCode(agent.args) if agent.name == "claude-code" else Codex(agent.args)
