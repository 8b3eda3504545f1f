"""A small project that shows the gate at work."""
