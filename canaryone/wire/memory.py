"""What one trial's earlier replies held that its client does not send back."""

from dataclasses import dataclass, field

from canaryone.wire.model import Event, Message, Reasoning, Reply, Request, ToolCall


@dataclass(slots=True)
class Memory:
    """Stands in for a provider's own store. Keep one for each trial, and drop it when the trial ends."""

    _reasoning: dict[tuple[str, str], list[Reasoning]] = field(default_factory=dict)
    _replies: dict[str, list[Event]] = field(default_factory=dict)
    _histories: dict[str, list[Message]] = field(default_factory=dict)

    def remember(self, request: Request, reply: Reply) -> None:
        """Call this after each translated reply."""
        if reply.error:
            return
        pending: list[Reasoning] = []
        for part in reply.parts:
            if isinstance(part, Reasoning):
                pending.append(part)
            elif isinstance(part, ToolCall):
                self._reasoning[part.id, part.name] = pending
                pending = []
