"""Parsing and writing the names of measures.

The spellings of ir_measures, trec_eval and ranx are all read. Names are written as ir_measures or trec_eval does.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from metafuse.components.parameters import build, parameters
from metafuse.components.registry import Registry
from metafuse.components.specs import parse_spec, parse_value
from metafuse.errors import InputError, quoted
from metafuse.measures.base import Measure

# Maps each of our names to trec_eval's two names: the one without a cutoff, and the one with a cutoff.
_TREC_EVAL = {
    "AP": ("map", "map_cut"),
    "GMAP": ("gm_map", None),
    "nDCG": ("ndcg", "ndcg_cut"),
    "P": ("set_P", "P"),
    "R": ("set_recall", "recall"),
    "F1": ("set_F", None),
    "RR": ("recip_rank", None),
    "Success": (None, "success"),
    "Bpref": ("bpref", None),
    "IPrec": (None, "iprec_at_recall"),
    "NumRet": ("num_ret", None),
    "NumRel": ("num_rel", None),
    "NumRelRet": ("num_rel_ret", None),
}
_ALIASES = {theirs.lower(): ours for ours, both in _TREC_EVAL.items() for theirs in both if theirs} | {
    "mrr": "RR",
    "precision": "P",
    "setp": "P",
    "setr": "R",
    "setf": "F1",
    "r-precision": "Rprec",
    "r_precision": "Rprec",
    "hit_rate": "Success",
    "ndcg_burges": "nDCG",
    "dcg_burges": "DCG",
}
_CUTOFFS = "5,10,15,20,30,100,200,500,1000"
_LISTS = {
    "p": f"P.{_CUTOFFS}",
    "map_cut": f"map_cut.{_CUTOFFS}",
    "ndcg_cut": f"ndcg_cut.{_CUTOFFS}",
    "iprec_at_recall": "iprec_at_recall." + ",".join(str(tenth / 10) for tenth in range(11)),
}
_OFFICIAL = "num_ret num_rel num_rel_ret map gm_map Rprec bpref recip_rank iprec_at_recall P"
NOT_IN_ALL_TREC = (
    "infAP, gm_bpref, Rprec_mult, utility, 11pt_avg, binG, G, ndcg_rel, Rndcg, relative_P, set_relative_P, set_map, "
    "num_nonrel_judged_ret, rbp_resid, unj"
)
_TREC_RBP = re.compile(r"rbp(?:\.p=([\d.]+))?")
_SPELLING = re.compile(
    r"(?P<name>[^(@]+?)(?P<before>\(.*\))?(?:(?P<mark>[@_.])(?P<at>\d[\d.,]*))?(?P<after>\(.*\))?(?:-l(?P<level>\d+))?",
    re.IGNORECASE,
)


def parse_measures(
    spellings: str | Measure | Iterable[str | Measure], registry: Registry, defaults: Mapping[str, Any] = {}
) -> dict[str, Measure]:
    """Return the measures under their standard names. One spelling may stand for several, as `P.5,10` does."""
    listed = [spellings] if isinstance(spellings, str) or not isinstance(spellings, Iterable) else spellings
    measures = [measure for each in listed for measure in _parse(each, registry, defaults)]
    if not measures:
        raise InputError("no measure was given")
    return {standard_name(measure, registry): measure for measure in measures}


def as_trec_eval_reads(spellings: Iterable[str]) -> list[str]:
    """Rewrite spellings to mean what they do in trec_eval.

    For example, a bare `recall` is one measure in ranx, but a list of cutoffs in trec_eval.
    """
    lists = {"recall": [f"recall.{_CUTOFFS}"], "success": ["success.1,5,10"], "runid": [], "num_q": []}
    lists["all_trec"] = [
        "official",
        *lists["recall"],
        "ndcg",
        "ndcg_cut",
        "map_cut",
        *lists["success"],
        "set_P",
        "set_recall",
        "set_F",
        "rbp",
    ]
    listed = (each for spelling in spellings for each in lists.get(spelling.lower(), [spelling]))
    return [f"RBP(p={rbp[1] or 0.9},graded=true)" if (rbp := _TREC_RBP.fullmatch(each)) else each for each in listed]


def parse_measure(spelling: str | Measure, registry: Registry) -> Measure:
    measure, *others = parse_measures(spelling, registry).values()
    if others:
        raise InputError(f"{quoted(spelling)} stands for several measures; give one, such as P@10")
    return measure


def standard_name(measure: Measure, registry: Registry) -> str:
    """Write the measure's name as ir_measures does, with only the parameters that differ from their defaults."""
    changed = _changed(measure)
    name, at = registry.name_of(measure), changed.pop(measure.after_at, None)
    if measure.after_at != "cutoff":
        at = getattr(measure, measure.after_at)
    name = "SetP" if name == "P" and at is None else name
    inside = ",".join(f"{key}={value!r}" for key, value in changed.items())
    return name + (f"({inside})" if inside else "") + ("" if at is None else f"@{at}")


def trec_eval_name(measure: Measure, registry: Registry, defaults: Mapping[str, Any] = {}) -> str:
    """Return trec_eval's name for the measure under the options in `defaults`, or our name if it has none."""
    at = getattr(measure, measure.after_at)
    name = registry.name_of(measure)
    if name == "RBP" and at is None and getattr(measure, "graded"):  # noqa: B009
        return "rbp" if (p := getattr(measure, "p")) == 0.9 else f"rbp_p={p}"  # noqa: B009
    theirs = _TREC_EVAL.get(name, (name, None))[at is not None]
    own = {key for key, value in _changed(measure).items() if defaults.get(key) != value} - {measure.after_at}
    if theirs is None or own or any(getattr(measure, key) != value for key, value in defaults.items()):
        return standard_name(measure, registry)
    return theirs if at is None else f"{theirs}_{at:.2f}" if isinstance(at, float) else f"{theirs}_{at}"


def _changed(measure: Measure) -> dict[str, Any]:
    pairs = ((each, getattr(measure, each.name)) for each in parameters(type(measure)))
    return {each.name: value for each, value in pairs if value != each.default}


def _parse(spelling: str | Measure, registry: Registry, defaults: Mapping[str, Any]) -> list[Measure]:
    if isinstance(spelling, Measure):
        return [spelling]
    text = str(spelling).strip()
    if text.lower() == "official":
        return [measure for each in _OFFICIAL.split() for measure in _parse(each, registry, defaults)]
    match = _SPELLING.fullmatch(_LISTS.get(text.lower(), text))
    if not match:
        raise InputError(f"cannot read the measure {quoted(text)}; write it as AP, nDCG@10 or P(rel=2)@5")
    name, given = parse_spec(match["name"] + (match["before"] or match["after"] or ""))
    given = {**defaults, **{key.lower(): value for key, value in given.items()}}
    if _ALIASES.get(name.lower(), name).lower() == "numret" and "rel" in given.keys() - defaults.keys():
        name = "NumRelRet"  # as ir_measures spells it
    if name.lower() == "set_f" and match["at"]:
        raise InputError(f"measure {quoted(text)}: F is offered with equal weights only, as set_F or F1@k")
    cls: Any = registry.find("measure", _ALIASES.get(name.lower(), name)).cls
    points = match["at"].split(",") if match["at"] else []
    if match["level"]:
        given["rel"] = int(match["level"])
    if name.lower() in ("ndcg_burges", "dcg_burges"):
        given["dcg"] = "exp-log2"
    if name.lower() == "rbp" and match["mark"] == "." and match["at"].isdigit():
        given["p"] = float(f"0.{points.pop()}")
    try:
        return [build(cls, given | at) for at in [{cls.after_at: parse_value(each)} for each in points] or [{}]]
    except InputError as error:
        raise InputError(f"measure {quoted(text)}: {error}") from None
