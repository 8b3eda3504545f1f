"""A CI regression gate for AI agents."""

__version__ = "0.1.0"
