"""Fitting and judging risk models. Serving never imports this package."""
