"""Runs and qrels: reading, holding, aligning, simulating and writing them."""
