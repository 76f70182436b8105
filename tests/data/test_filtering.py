"""The options `chunks` and `drop`, and lists without scores, from reading through to serving."""

import random
from pathlib import Path

import pytest

import metafuse as mf

pytestmark = pytest.mark.filterwarnings("error::metafuse.InputWarning")
RUN = {"q1": {"q1": 3.0, "a": 2.0, "b": 1.0}, "q2": {"q2": 3.0, "b": 2.0, "a": 1.0}}


def as_chunks(run, sign=1):
    """Give each document three chunks, of which the best has the document's score."""
    rng = random.Random(0)
    return {
        topic: {
            f"{document}_{chunk}": sign * (score - lower)
            for document, score in each.items()
            for chunk, lower in enumerate([rng.random(), 0, 9])
        }
        for topic, each in run.to_dict().items()
    }


def test_a_model_remembers_which_runs_list_chunks(small):
    qrels, (first, second, third, _) = small
    # The documents' own ids hold the separator too, so the run of whole documents must not be cut.
    qrels, first, second, third = (
        read({t: {f"doc_{d}": v for d, v in each.items()} for t, each in table.to_dict().items()})
        for read, table in [(mf.read_qrels, qrels), (mf.read_run, first), (mf.read_run, second), (mf.read_run, third)]
    )
    given = {"whole": first.to_dict(), "dense": as_chunks(second), "ann": as_chunks(third, -1)}
    trained = mf.train(qrels, given, fusion="wsum(weights=[1, 2, 3])", chunks="_", distances="ann")
    model = mf.Model.from_dict(trained.to_dict())
    expected = mf.fuse({"whole": first, "dense": second, "ann": third}, "wsum(weights=[1, 2, 3])").to_dict()
    assert model.fuse(given).to_dict() == expected
    for topic, ranking in expected.items():
        assert model.serve({name: run[topic] for name, run in given.items()}) == list(ranking.items())


def test_chunks_are_suggested_or_refused_to_fit_the_judgments():
    run = {"q": {"a#1": 2.0, "b#0": 1.0}}
    with pytest.warns(mf.InputWarning, match="give --chunks '#'"):
        mf.evaluate({"q": {"a": 1}}, run)
    with pytest.raises(mf.InputError, match="judges the runs' ids as they are"):
        mf.evaluate({"q": {"a#1": 1}}, run, chunks="#")


def test_self_hits_are_pointed_out_and_dropped():
    qrels = {"q1": {"a": 1}, "q2": {"b": 1}}
    with pytest.warns(mf.InputWarning, match="2 of 2 topics find their own id first.*--drop self"):
        assert mf.evaluate(qrels, RUN, "RR") == {"RR": 0.5}
    assert mf.evaluate(qrels, RUN, "RR", drop="self") == {"RR": 1}
    assert mf.evaluate({"q1": {"q1": 1}, "q2": {"q2": 1}}, RUN, "RR") == {"RR": 1}


@pytest.mark.parametrize(
    "content",
    [
        "q1\ta\nq2\tb\n",
        "q1,a\nq2,b",
        "q1 0 a 0\nq2 0 b 1\n",
        "q1 Q0 a 1 5 x\nq2 Q0 b 1 5 x\n",
        '{"q1": ["a"], "q2": ["b"]}',
    ],
)
def test_the_pairs_of_a_file_are_dropped(content):
    Path("seen").write_text(content)
    assert mf.read_run(RUN, drop=["self", Path("seen")]).to_dict() == {"q1": {"b": 1.0}, "q2": {"a": 1.0}}


@pytest.mark.parametrize("fusion", ["rrf", "combsum", "posfuse", "auto"])
def test_lists_without_scores_are_trained_on_and_served(fusion, small):
    qrels, runs = small
    lists = {run.name: {topic: list(each) for topic, each in run.to_dict().items()} for run in runs}
    model = mf.Model.from_dict(mf.train(qrels, lists, fusion=fusion, evaluations=50).to_dict())
    for topic, ranking in model.fuse(lists).to_dict().items():
        assert model.serve({name: each[topic] for name, each in lists.items()}) == list(ranking.items())


def test_only_a_fusion_of_ranks_takes_bare_ids_in_place_of_scores(small):
    qrels, runs = small
    scored = {run.name: run.to_dict()[qrels.topics[0]] for run in runs}
    bare = {name: list(each) for name, each in scored.items()}
    ranks, scores = (mf.train(qrels, runs, fusion=fusion) for fusion in ("rrf", "combsum"))
    assert ranks.serve(bare) == ranks.serve(scored)
    with pytest.raises(mf.InputError, match="trained on scores"):
        scores.serve(bare)
    with pytest.raises(mf.InputError, match="trained on scores"):
        scores.fuse({name: {"q": each} for name, each in bare.items()})
