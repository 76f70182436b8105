"""The baseline for the objective: MAP as a careful NumPy user writes it, with a product and a sort a topic."""

import numpy as np

import metafuse as mf

DEPTH = 1000


class PlainObjective:
    def __init__(self, qrels: mf.Qrels, runs: list[mf.Run]) -> None:
        listed, self.topics = [run.to_dict() for run in runs], []
        for topic, labels in qrels.to_dict().items():
            # In descending id order, a stable sort breaks ties as trec_eval does.
            documents = sorted({document for run in listed for document in run.get(topic, ())}, reverse=True)
            row = {document: index for index, document in enumerate(documents)}
            matrix = np.zeros((len(documents), len(runs)), np.float32)
            for column, run in enumerate(listed):
                if scores := run.get(topic):
                    raw = np.array(list(scores.values()))
                    matrix[[row[each] for each in scores], column] = (
                        (raw - raw.min()) / np.ptp(raw) if np.ptp(raw) else 1
                    )
            relevant = np.array([labels.get(document, 0) > 0 for document in documents], bool)
            self.topics.append((matrix, relevant, sum(label > 0 for label in labels.values())))

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        weights, total = weights.astype(np.float32), np.zeros(len(weights))
        for matrix, relevant, count in self.topics:
            hits = relevant[np.argsort(-(weights @ matrix.T), axis=1, kind="stable")[:, :DEPTH]]
            total += (hits * hits.cumsum(1) / np.arange(1, hits.shape[1] + 1)).sum(1) / max(count, 1)
        return total / len(self.topics)
