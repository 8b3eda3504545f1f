"""Publishing a run to a pull request."""
