"""From an unknown repository to a first config."""
