"""Reading and writing the files of the TREC 2020 Fair Ranking Track."""
