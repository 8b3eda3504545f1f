"""One trial from start to end, and what stays up while trials run."""
