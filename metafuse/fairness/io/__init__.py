"""The files of the TREC 2020 Fair Ranking Track."""
