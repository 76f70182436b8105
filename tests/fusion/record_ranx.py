"""Record ranx's scores for a small tie-free input, as the oracle of test_catalogue.py.

Run it where ranx is installed. ranx compiles for minutes, which is why the tests do not call it themselves.
"""

import json
from importlib import metadata
from pathlib import Path

import numpy as np
import ranx
from ranx import fusion

WEIGHTS = [0.5, 0.3, 0.2]


def main():
    rng, ids = np.random.default_rng(0), [f"d{number}" for number in range(16)]
    runs = [
        {topic: {str(each): round(rng.uniform(1, 9), 4) for each in rng.permutation(ids)[:8]} for topic in "123"}
        for _ in WEIGHTS
    ]
    qrels = {topic: dict.fromkeys(map(str, rng.permutation(ids)[:6]), 1) for topic in "123"}
    theirs, judged = [ranx.Run(run) for run in runs], ranx.Qrels(qrels)
    norms = {"none": None, "minmax": "min-max", "max": "max", "sum": "sum", "rank": "rank", "borda": "borda"}
    cases = {f"combsum on {ours}": ("sum", norm, {}) for ours, norm in norms.items()}
    cases |= {f"comb{name} on minmax": (name, "min-max", {}) for name in ("mnz", "anz", "min", "max", "med")}
    cases |= {
        f"{name}(weights={WEIGHTS}) on minmax": (name, "min-max", {"weights": WEIGHTS})
        for name in ("wsum", "wmnz", "mixed")
    }
    cases |= {
        "combgmnz(gamma=0.3) on minmax": ("gmnz", "min-max", {"gamma": 0.3}),
        "combmax on zscore": ("max", "zmuv", {}),
        "rrf(k=7)": ("rrf", None, {"k": 7}),
        "isr": ("isr", None, {}),
        "log-isr": ("log_isr", None, {}),
        "logn-isr": ("logn_isr", None, {}),
        "rbc(phi=0.8)": ("rbc", None, {"phi": 0.8}),
        "borda": ("bordafuse", None, {}),
        f"wborda(weights={WEIGHTS})": ("w_bordafuse", None, {"weights": WEIGHTS}),
        "mapfuse": ("mapfuse", None, {"map_scores": fusion.mapfuse_train(judged, theirs)}),
        "posfuse": ("posfuse", None, {"probs": fusion.posfuse_train(judged, theirs)}),
        "slidefuse(window=2)": ("slidefuse", None, {"probs": fusion.slidefuse_train(judged, theirs), "w": 2}),
        "probfuse(segments=4)": ("probfuse", None, {"probs": fusion.probfuse_train(judged, theirs, 4)}),
    }
    scores = {name: ranx.fuse(theirs, norm, method, params).to_dict() for name, (method, norm, params) in cases.items()}
    content = {"ranx": metadata.version("ranx"), "qrels": qrels, "runs": runs, "scores": scores}
    Path(__file__).with_name("ranx_scores.json").write_text(json.dumps(content) + "\n")


if __name__ == "__main__":
    main()
