"""Fair exposure, as in the TREC 2020 Fair Ranking Track: measuring it, and ranking for it."""
