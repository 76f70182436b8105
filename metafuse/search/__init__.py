"""Black-box search: the optimizer protocol, the spaces and the one search loop."""
