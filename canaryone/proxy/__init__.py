"""The lane server, the upstream client and the meter."""
