"""Fitting cost models. It imports LightGBM, so serving must not import it."""
