"""Snapshots, run folders and the run database."""
