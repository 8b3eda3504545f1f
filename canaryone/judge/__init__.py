"""Transcripts, and their computed and judged scores."""
