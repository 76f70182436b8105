"""The fast objective: a measure of a weighted sum, for many weight vectors at once."""
