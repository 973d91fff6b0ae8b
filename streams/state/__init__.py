"""Procedures on the stored state as a whole."""
