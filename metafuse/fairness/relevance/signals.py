"""Computing relevance signals for each query's candidates, from titles, metadata, features and estimates."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

import attrs
import numpy as np
import polars as pl

from metafuse.arrays import Floats, Ints, bounds_of
from metafuse.data.tables import Run
from metafuse.fairness.io.runs import RETRIEVAL_DEPTH
from metafuse.fairness.io.samples import Query

Family: TypeAlias = Literal["title", "metadata", "features", "estimates"]


@attrs.frozen(eq=False)
class Evidence:
    """The signals of all candidates, one row each.

    Query i has rows `bounds[i]` to `bounds[i + 1]`, and NaN marks a missing value.
    """

    queries: Sequence[Query]
    documents: Sequence[Sequence[str]]
    bounds: Ints
    signals: Mapping[Family, Floats]

    @property
    def relevant(self) -> np.ndarray:
        pairs = zip(self.queries, self.documents, strict=True)
        return np.array([(query.labels.get(each) or 0) > 0 for query, documents in pairs for each in documents], bool)


class TitleIndex:
    def __init__(self, papers: pl.DataFrame) -> None:
        import bm25s

        self.papers = papers
        self._titles = [_tokens(title or "") for title in papers["title"]]
        self._bm25 = bm25s.BM25(k1=1.2, b=0.75)
        # Give each empty title a placeholder token, because bm25s cannot index a corpus that has no words at all.
        self._bm25.index([tokens or ["\0"] for tokens in self._titles], show_progress=False)
        self._rows = {document: row for row, document in enumerate(papers["document"])}

    def scores(self, text: str) -> Floats:
        known = [token for token in _tokens(text) if token in self._bm25.vocab_dict]
        return np.asarray(self._bm25.get_scores(known) if known else np.zeros(len(self._titles)), float)

    def search(self, query: Query, estimates: Run | None) -> list[str]:
        """Retrieve candidates from the corpus: first the documents of `estimates`, if given, then the best by BM25."""
        span = estimates.spans.get(query.id) if estimates else None
        found = estimates.documents[span].to_list() if estimates and span else []
        best = np.argsort(-self.scores(query.text), kind="stable")[:RETRIEVAL_DEPTH]
        return list(dict.fromkeys(found + self.papers["document"].gather(best).to_list()))[:RETRIEVAL_DEPTH]

    def signals(self, query: Query, documents: Sequence[str]) -> Floats:
        """BM25, the share of the query's words in the title, a match of the whole phrase, and the title's length."""
        words, scores = _tokens(query.text), self.scores(query.text)
        phrase, signals = f" {' '.join(words)} ", np.full((len(documents), 4), np.nan)
        for place, row in enumerate(map(self._rows.get, documents)):
            if row is not None and (title := self._titles[row]):
                share = len(set(words).intersection(title)) / max(1, len(set(words)))
                signals[place] = scores[row], share, phrase in f" {' '.join(title)} ", np.log1p(len(title))
        return signals


def gather(
    queries: Sequence[Query],
    index: TitleIndex,
    features: pl.DataFrame | None,
    estimates: Run | None,
    *,
    retrieval: bool,
) -> Evidence:
    documents = [index.search(query, estimates) if retrieval else list(query.labels) for query in queries]
    pairs = pl.DataFrame(
        [(query.id, each) for query, listed in zip(queries, documents, strict=True) for each in listed],
        {"query": pl.String, "document": pl.String},
        orient="row",
    )

    def looked_up(table: pl.DataFrame) -> Floats:
        keys = [key for key in pairs.columns if key in table.columns]
        return np.asarray(pairs.join(table, keys, "left", maintain_order="left").drop(pairs.columns).to_numpy(), float)

    age = (pl.col("year").quantile(0.999) - pl.col("year")).clip(0)
    signals: dict[Family, Floats] = {
        "title": np.vstack([index.signals(*pair) for pair in zip(queries, documents, strict=True)]),
        "metadata": looked_up(index.papers.select("document", age.log1p(), pl.col("citations").clip(0).log1p())),
    }
    if features is not None:
        values = looked_up(features)
        signals["features"] = np.sign(values) * np.log1p(np.abs(values))
    if estimates is not None:
        run = estimates.to_polars().select(
            query="query_id", document="doc_id", score=pl.when(pl.col("score").is_finite()).then("score")
        )
        signals["estimates"] = looked_up(run.with_columns(rank=-pl.int_range(1, pl.len() + 1).log().over("query")))
    return Evidence(queries, documents, bounds_of(list(map(len, documents))), signals)


def _tokens(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())
