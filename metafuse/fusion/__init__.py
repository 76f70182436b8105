"""Fusing runs: normalizers, fusion methods, models, and the objective with its kernel."""
