"""Child processes that can neither outlive a trial nor hang a run."""
