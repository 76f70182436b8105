"""Runs and qrels: reading, checking, holding, aligning and simulating them, and splitting their topics."""
