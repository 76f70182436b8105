"""Scenario files: their keys, and reading, expanding and editing them."""
