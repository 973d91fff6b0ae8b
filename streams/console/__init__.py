"""The web console that each worker serves."""
