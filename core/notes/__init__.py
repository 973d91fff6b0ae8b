"""Splitting clinical notes by topic."""
