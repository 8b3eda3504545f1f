"""How each coding agent is launched, and what it reports."""
