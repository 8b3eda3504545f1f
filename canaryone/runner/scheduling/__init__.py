"""Which trial runs next, and when to stop."""
