"""A simulated population of patients and claims. It tests software, and says nothing of real disease."""
