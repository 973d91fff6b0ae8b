"""How good a model is on coded visits, and what its suggestions would pay."""
