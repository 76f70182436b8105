"""`--signed` lets the optimizer give a run a negative weight."""

import pytest

import metafuse as mf

TOPICS = [f"t{number}" for number in range(8)]
QRELS = {topic: {"good1": 1, "good2": 1, "spam1": 0, "spam2": 0} for topic in TOPICS}
# Both runs put the spam above the relevant documents, so weights of one sign reach at most AP (1/3 + 2/4) / 2.
# But `text` minus `spam` is 5 for the relevant documents and 0 for all others, which gives AP 1.
TEXT = {"spam1": 10.5, "spam2": 9.5, "good1": 8.5, "good2": 7.5, "other1": 1.5, "other2": 0.5}
SPAM = {"spam1": 10.5, "spam2": 9.5, "good1": 3.5, "good2": 2.5, "other1": 1.5, "other2": 0.5}
BEST_UNSIGNED = 5 / 12
# This run has the relevant documents last, so it is perfect when it is negated.
UPSIDE_DOWN = {"spam1": 10.5, "spam2": 9.5, "other1": 8.5, "other2": 7.5, "good1": 1.5, "good2": 0.5}


def save(**runs):
    mf.read_qrels(QRELS).save("qrels.txt")
    for name, scores in runs.items():
        mf.read_run(dict.fromkeys(TOPICS, scores), name=name).save(f"runs/{name}")


@pytest.fixture(params=["python", "cli"])
def train(request, metafuse):
    """Train a linear fusion on the saved files through one interface, and return the model as it was stored."""

    def in_python(**options):
        mf.train("qrels.txt", "runs", fusion="linear", evaluations=300, **options).save("model.json")
        return mf.Model.load("model.json")

    def by_command(signed=False, as_is=None):
        options = ["--folds=0", *(["--signed"] if signed else []), *(["--as-is", as_is] if as_is else [])]
        metafuse("train", "qrels.txt", "runs", "-o", "model.json", "--fusion=linear", "--evaluations=300", *options)
        return mf.Model.load("model.json")

    return in_python if request.param == "python" else by_command


def fused_ap(model):
    return mf.evaluate("qrels.txt", model.fuse("runs"), "AP")["AP"]


def test_weights_are_not_negative_by_default(train):
    save(text=TEXT, spam=SPAM)
    model = train()
    assert min(model.weights.values()) >= 0
    assert fused_ap(model) == pytest.approx(BEST_UNSIGNED)


def test_a_negative_weight_cancels_the_spam(train):
    save(text=TEXT, spam=SPAM)
    model = train(signed=True)
    assert model.weights["spam"] < 0 < model.weights["text"]
    assert sum(map(abs, model.weights.values())) == pytest.approx(1)
    assert model.about["training"]["AP"] == fused_ap(model) == 1


def test_an_upside_down_run_is_refused_even_with_signed_weights(metafuse):
    save(text=TEXT, flipped=UPSIDE_DOWN)
    with pytest.raises(mf.InputError, match=r"upside down.*--as-is flipped"):
        mf.train("qrels.txt", "runs", signed=True)
    assert "--as-is" in metafuse("train", "qrels.txt", "runs", "-o", "model.json", "--signed", code=2).output


def test_an_upside_down_run_taken_as_is_gets_a_negative_weight(train):
    save(text=TEXT, flipped=UPSIDE_DOWN)
    model = train(signed=True, as_is="flipped")
    assert model.weights["flipped"] < 0
    assert fused_ap(model) == 1


def test_signed_is_refused_where_no_weights_are_searched():
    save(text=TEXT, spam=SPAM)
    with pytest.raises(mf.InputError, match=r"signed.*an optimizer searches"):
        mf.train("qrels.txt", "runs", fusion="rrf", signed=True)
