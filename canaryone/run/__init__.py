"""One run of `record`, `test` or `run`: which trials run when, resuming, and blame."""
