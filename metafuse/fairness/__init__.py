"""Measuring fair exposure and producing fair rankings, as in the TREC 2020 Fair Ranking Track."""
