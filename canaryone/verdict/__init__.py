"""From finished trials to an exit code and a snapshot's cells. Nothing here does I/O."""
