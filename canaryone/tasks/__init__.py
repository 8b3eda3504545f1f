"""What a task is, how each kind of task is performed, and how its result is checked."""
