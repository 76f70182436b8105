"""Estimating the probability that each candidate is relevant."""
