"""The terminal UI. It displays the runner's events and stored results, and leaves the work to `metafuse.study`."""
