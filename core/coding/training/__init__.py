"""From coded visits to a stored model."""
