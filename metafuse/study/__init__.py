"""Studies: a scenario becomes trials, which yield events, results and reports."""
