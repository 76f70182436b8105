"""Effectiveness measures, and tests of the differences between them."""
