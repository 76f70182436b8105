"""The short way for plain dicts must never differ from the readers, in scores, warnings or errors."""

import warnings
from fractions import Fraction

import numpy as np
import pytest

import metafuse as mf
from metafuse.measures import evaluation

MEASURES = ["AP", "nDCG@3", "Bpref", "Judged@4", "RR(rel=2)", "NumRet", "ERR@5", "P(judged_only=true)@2", "AP(rel=0)"]
DOCUMENTS = ["a", "B", "b", "é", "\U0001f600", "\uff41", "10", "9", "d 1", "x", "y", "z"]


def spoil(qrels, run, rng):
    topic = rng.choice(list(run)).item()
    document, judged = next(iter(run[topic])), next(iter(qrels[topic]))

    def rescored(score):
        for name, listed in run.items():
            run[name] = {each: score(name, each, place) for place, each in enumerate(listed)}

    def renamed(table, name):
        for key, listed in table.items():
            table[key] = {name(each): value for each, value in listed.items()}

    def as_columns():
        for table, value in [(qrels, 1), (run, 0.5)]:
            table.clear()
            table.update({"qid": {"0": 1, "1": 1}, "docno": {"0": 1, "1": 2}, "score": {"0": 2 * value, "1": value}})

    def swap():
        for name in run:
            qrels[name], run[name] = dict.fromkeys("abcd", 1), {"a": 2.0, "b": 1.0, "c": 1.0}

    faults = [
        lambda: run[topic].update({document: rng.choice([np.nan, np.inf, -np.inf, -0.0]).item()}),
        lambda: run[topic].update(
            {document: [None, "1.5", "high", True, [1], 10**400, Fraction(1, 3)][rng.integers(7)]}
        ),
        lambda: qrels[topic].update({judged: [-1, 0.5, 5, 11, 255, 300, None, "2", True][rng.integers(9)]}),
        lambda: [qrels, run][rng.integers(2)][topic].update({["", 7, "\ud800", None][rng.integers(4)]: 1}),
        lambda: [qrels, run][rng.integers(2)].update({topic: [{}, None, ["a"]][rng.integers(3)]}),
        lambda: [qrels, run][rng.integers(2)].pop(topic),
        lambda: [each.update({"": each.pop(topic)}) for each in (qrels, run)],
        lambda: rescored(lambda name, each, place: place + 0.5),
        lambda: rescored(lambda name, each, place: 0.5),
        lambda: [
            each.update(zip(each, (rng.permutation(len(each)) + 1).tolist(), strict=True)) for each in run.values()
        ],
        lambda: rescored(lambda name, each, place: rng.random() - qrels[name].get(each, 0)),
        lambda: [listed.update({name: 99.5}) for name, listed in run.items()],
        lambda: [listed.update(dict.fromkeys(listed, 0)) for listed in qrels.values()],
        lambda: renamed(run, lambda each: each + "#1"),
        as_columns,
        swap,
    ]
    faults[rng.integers(len(faults))]()


def outcome(*arguments):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            result = list(mf.evaluate_per_topic(*arguments).items())
        except mf.InputError as error:
            result = str(error)
    return result, [str(each.message) for each in said]


@pytest.mark.parametrize("seed", range(4))
def test_the_short_way_agrees_with_the_readers(seed, monkeypatch):
    rng, short, taken = np.random.default_rng(seed), evaluation.ranked_labels, []

    def some(values):
        documents = rng.permutation(DOCUMENTS)[: rng.integers(1, 13)].tolist()
        return dict(zip(documents, values[: len(documents)].tolist(), strict=True))

    def noted(*given):
        taken.append(short(*given))
        return taken[-1]

    for _ in range(200):
        topics = [str(each) for each in rng.permutation(14)[: rng.integers(1, 14)]]
        qrels = {topic: some(rng.choice([0, 0, 1, 2], 12)) for topic in topics}
        arrange = rng.choice([rng.permutation, lambda scores: -np.sort(-scores)])
        run = {topic: some(arrange(rng.integers(-3, 6, 12) / 4)) for topic in topics}
        if rng.random() < 0.6:
            spoil(qrels, run, rng)
        measures = rng.choice(MEASURES, 2).tolist()
        monkeypatch.setattr(evaluation, "ranked_labels", noted)
        ours = outcome(qrels, run, measures)
        monkeypatch.setattr(evaluation, "ranked_labels", lambda *_: None)
        assert ours == outcome(qrels, run, measures)
    assert sum(each is not None for each in taken) > 40
