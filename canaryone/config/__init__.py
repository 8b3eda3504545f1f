"""From canaryone.yaml to a validated suite; keys."""
