"""The terminal UI. It consumes the runner's events and stored results, and has no logic of its own."""
