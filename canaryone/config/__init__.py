"""Settings as people type them: YAML with its lines, value types, lanes and keys."""
