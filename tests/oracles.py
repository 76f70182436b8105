"""Plain, slow statements of the rules, which share no code with the package."""

import math


def ranked(scores):
    return sorted(scores, key=lambda document: (scores[document], document.encode()), reverse=True)


def minmax(scores):
    low, high = min(scores.values()), max(scores.values())
    return {document: (score - low) / (high - low) if high > low else 1.0 for document, score in scores.items()}


def weighted_sum(runs, weights, topic):
    total = {}
    for run, weight in zip(runs, weights, strict=True):
        for document, value in (minmax(run[topic]) if run.get(topic) else {}).items():
            total[document] = total.get(document, 0.0) + weight * value
    return total


def average_precision(ranking, labels):
    hits = [rank for rank, document in enumerate(ranking, 1) if labels.get(document, 0) > 0]
    return sum(found / rank for found, rank in enumerate(hits, 1)) / max(1, sum(v > 0 for v in labels.values()))


def ndcg(ranking, labels, cutoff):
    def gain(values):
        return sum(max(value, 0) / math.log2(rank + 1) for rank, value in enumerate(values[:cutoff], 1))

    ideal = gain(sorted(labels.values(), reverse=True))
    return gain([labels.get(document, 0) for document in ranking]) / ideal if ideal else 0.0


def awkward_inputs(rng, topics=5, runs=3, documents=90):
    """Qrels and runs full of ties and gaps. Min-max maps the scores to eighths, which 32 bits hold exactly."""
    qrels, listed = {}, [{} for _ in range(runs)]
    for topic in map(str, range(topics)):
        ids = [f"d{number}" for number in range(rng.integers(2, documents))]
        share = rng.choice([0.05, 0.3, 0.9])
        qrels[topic] = {each: int(rng.integers(-1, 4)) for each in ids if rng.random() < share} | {"unlisted": 1}
        for run in listed:
            if topic == "0" or (topic != "1" and rng.random() < 0.85):
                chosen = rng.permutation(ids)[: rng.integers(1, len(ids) + 1)].tolist()
                scores = [8.0, 0.0, *rng.integers(0, 9, len(chosen)).astype(float).tolist()]
                run[topic] = dict(zip(chosen, scores, strict=False))
    qrels["0"] |= dict.fromkeys(list(listed[0]["0"])[:1], 2)
    return qrels, listed
