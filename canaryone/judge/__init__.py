"""Computed and judged scores for a trial."""
