"""Black-box search: the optimizer protocol, the search loop, search spaces and standard test functions."""
