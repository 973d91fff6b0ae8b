"""The demo: simulated patients, visits and notes through the real agents."""
