"""Patients' claim histories, and the agent that keeps them and publishes risk and cost."""
