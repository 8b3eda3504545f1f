"""The libraries that call models, and how each is pointed at the proxy."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from canaryone.onboard.scan.graph import Graph
from canaryone.onboard.scan.import_trace import Mark
from canaryone.onboard.scan.javascript import package_name
from canaryone.onboard.scan.source import WHOLE, Import

Vendor = Literal["openai", "anthropic"]

ENDPOINT = re.compile(r"/chat/completions\b|/v1/(?:messages|responses)\b")


@dataclass(frozen=True)
class Sdk:
    name: str
    vendor: Vendor | None
    """Whose protocol and variables it uses; None if the proxy speaks no protocol of its."""
    reads_variable: bool = True
    """False when the code must hand it the address."""

    @property
    def url_variable(self) -> str:
        return f"{self.vendor}_BASE_URL".upper()

    @property
    def key_variable(self) -> str:
        return f"{self.vendor}_API_KEY".upper()


def _table(vendor: Vendor | None, names: str, *, reads_variable: bool = True) -> dict[str, Sdk]:
    return {name: Sdk(name, vendor, reads_variable) for name in names.split()}


PLAIN_HTTP = "plain HTTP"
SDKS = {
    **_table("openai", "openai litellm langchain_openai langchain.chat_models llama_index.llms.openai"),
    **_table("openai", "pydantic_ai agents crewai dspy instructor autogen_ext.models.openai langfuse.openai"),
    **_table("openai", "@ai-sdk/openai @langchain/openai @llamaindex/openai @openai/agents"),
    **_table("anthropic", "anthropic langchain_anthropic llama_index.llms.anthropic claude_agent_sdk"),
    **_table("anthropic", "@anthropic-ai/sdk @anthropic-ai/claude-agent-sdk @ai-sdk/anthropic"),
    **_table("anthropic", "@langchain/anthropic"),
    **_table("openai", "@ai-sdk/openai-compatible @openrouter/ai-sdk-provider", reads_variable=False),
    **_table("openai", "together together-ai", reads_variable=False),
    **_table(
        None, "google.genai google.generativeai langchain_google_genai vertexai cohere mistralai ollama"
    ),
    **_table(None, "@google/genai @google/generative-ai @ai-sdk/google cohere-ai @mistralai/mistralai"),
    **_table(None, "groq groq-sdk @ai-sdk/groq langchain_groq langchain_aws @aws-sdk/client-bedrock-runtime"),
}

_TOP_NAMES = {name.partition(".")[0] for name in SDKS}
_CLOUD_CLIENT = re.compile(r"Azure|Bedrock|Vertex")
_MAKES_NO_CALL = re.compile(r"(?:Error|Exception|Param)$")


def sdk_of(module: str) -> Sdk | None:
    """The SDK that a module, such as `openai.resources` or `@anthropic-ai/sdk/shims`, is part of."""
    parts = package_name(module).split(".")
    if parts[0] not in _TOP_NAMES or parts[1:2] == ["types"]:
        return None
    return next(filter(None, (SDKS.get(".".join(parts[:end])) for end in range(len(parts), 0, -1))), None)


def find_uses(graph: Graph) -> Iterator[Mark[Sdk]]:
    """Each import of an SDK, and each request that is made by hand."""
    for path, imports in sorted(graph.external.items()):
        marks = [mark for found in imports for mark in _imported(graph, path, found)]
        yield from marks or _requests(graph, path)


def _imported(graph: Graph, path: str, found: Import) -> Iterator[Mark[Sdk]]:
    sdk = sdk_of(found.module)
    if found.module == "google":
        sdk = next(filter(None, (sdk_of(f"google.{name}") for name in found.names.values())), None)
    if found.names and all(map(_CLOUD_CLIENT.search, found.names.values())):
        sdk = sdk and Sdk(next(iter(found.names.values())), None)
    if sdk and graph.is_code(path, found):
        names = tuple(local for local, name in found.names.items() if not _MAKES_NO_CALL.search(name))
        if WHOLE in names:
            names = tuple(graph.source(path).names)
        if names or not found.names:
            yield Mark(path, found.start, sdk, names)


def _requests(graph: Graph, path: str) -> Iterator[Mark[Sdk]]:
    text = graph.repo.text(path)
    for found in ENDPOINT.finditer(graph.source(path).code) if ENDPOINT.search(text) else ():
        vendor: Vendor = "anthropic" if found[0].endswith("messages") else "openai"
        # Many apps serve a /v1/messages of their own.
        if "completions" in found[0] or vendor in text.lower():
            yield Mark(path, found.start(), Sdk(PLAIN_HTTP, vendor, reads_variable=False))
