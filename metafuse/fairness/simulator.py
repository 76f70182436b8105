"""Simulated files in the track's formats, for demonstrations and tests."""

import csv
import json
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from metafuse.components.parameters import param

FILES = {
    "sample": "eval-sample.jsonl",
    "sequence": "eval-seq.csv",
    "train": "training-sample.jsonl",
    "papers": "papers.csv",
    "paper_authors": "paper_authors.csv",
    "features": "features.csv",
}
ANNOTATIONS, GROUP_COLUMNS = "doc-annotations.csv", ("DocLevel", "DocHLevel")


@attrs.frozen(kw_only=True)
class FairSimulation:
    """Simulates papers whose titles, citations and external score are each weakly related to relevance."""

    queries: int = param(60, "The number of queries in each sample (training and evaluation)", ge=2, le=10_000)
    impressions: int = param(50, "How often each query is asked", ge=1, le=10_000)
    seed: int = param(0, "The seed of the simulation", ge=0)

    def write(self, folder: Path) -> None:
        rng, samples = np.random.default_rng(self.seed), []
        tables: dict[str, list[list[Any]]] = {
            FILES["papers"]: [["paper_sha", "paper_title", "paper_year", "n_citations"]],
            FILES["paper_authors"]: [["paper_sha", "corpus_author_id"]],
            FILES["features"]: [["qid", "doc_id", "abstract_score"]],
            ANNOTATIONS: [["id", *GROUP_COLUMNS]],
        }
        levels = rng.choice(["Advanced", "Developing"], 40 * self.queries, p=[0.8, 0.2])
        seniority = rng.choice(["H", "L"], len(levels))
        for query in range(2 * self.queries):
            words = [f"w{each}" for each in rng.integers(20 * self.queries, size=3)]
            relevant = np.arange(int(8 + rng.lognormal(2.3, 0.6))) < 2 + rng.poisson(1.5)
            documents = []
            for number, label in enumerate(rng.permutation(relevant).tolist()):
                name, authors = f"p{query}-{number}", np.unique(rng.integers(len(levels), size=rng.integers(1, 5)))
                title = [word for word in words if rng.random() < 0.5 + 0.15 * label]
                title += [f"w{each}" for each in rng.integers(20 * self.queries, size=rng.integers(3, 9))]
                year, citations = 2020 - int(rng.exponential(10 - 2 * label)), int(rng.lognormal(2 + 0.4 * label, 1.4))
                tables[FILES["papers"]].append([name, " ".join(title), year, citations])
                tables[FILES["paper_authors"]] += [[name, author] for author in authors]
                tables[FILES["features"]].append([query, name, round(rng.normal(8 + label, 2.5), 3)])
                if rng.random() < 0.6:
                    tables[ANNOTATIONS].append([name, *(_shared(each[authors]) for each in (levels, seniority))])
                documents.append({"doc_id": name, "relevance": int(label)})
            samples.append(json.dumps({"qid": query, "query": " ".join(words), "documents": documents}) + "\n")
        tables[FILES["sequence"]] = [[f"{q}.{i}", q] for q in range(self.queries) for i in range(self.impressions)]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / FILES["sample"]).write_text("".join(samples[: self.queries]), "utf-8")
        (folder / FILES["train"]).write_text("".join(samples[self.queries :]), "utf-8")
        for name, rows in tables.items():
            with (folder / name).open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows(rows)


def _shared(labels: np.ndarray) -> str:
    return str(labels[0]) if len(set(labels)) == 1 else "Mixed"
