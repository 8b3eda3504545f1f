"""What a run will do, settled before any money is spent."""
