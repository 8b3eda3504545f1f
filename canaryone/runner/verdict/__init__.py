"""From finished trials to an exit code, a snapshot and a cause."""
