"""Studies. A scenario is expanded into trials, and running the trials produces events and results."""
