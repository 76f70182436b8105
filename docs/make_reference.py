"""Write reference.md from the components' and the scenario's own fields: `python docs/make_reference.py`."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from metafuse.data.simulator import Simulation
from metafuse.discovery import SHIPPED
from metafuse.fairness.method import FairMethod
from metafuse.fairness.simulator import FairSimulation
from metafuse.fusion.base import Normalizer
from metafuse.measures.base import Measure
from metafuse.parameters import Parameter, parameters
from metafuse.registry import Registry
from metafuse.study import scenario
from metafuse.study.subjects.functions import SearchKeys
from metafuse.study.subjects.fusion import MethodKeys

HEADINGS = {
    "optimizer": "Optimizers",
    "normalizer": "Normalizers",
    "fusion": "Fusions",
    "measure": "Measures",
    "policy": "Policies",
}
COMMON = {"normalizer": Normalizer, "measure": Measure}
TABLES = {
    "Top level": scenario.Scenario,
    "`[data]`": scenario.Data,
    "`[data.simulate]`": Simulation,
    "A file as a table": scenario.Location,
    "`[protocol]`": scenario.Protocol,
    "`[methods.NAME]`": MethodKeys,
    "`[[expect]]`": scenario.Expectation,
    "`[fairness]`": scenario.Fairness,
    "`[fairness.groups.NAME]`": scenario.GroupFile,
    "`[fairness.simulate]`": FairSimulation,
    "`[methods.NAME]` beside `[fairness]`": FairMethod,
    "`[problem]`": scenario.Problem,
    "`[methods.NAME]` beside `[problem]`": SearchKeys,
}


def reference() -> str:
    return "\n".join(_lines()) + "\n"


def _lines() -> Iterator[str]:
    yield "# Reference\n\nMade from the code by `python docs/make_reference.py`."
    for kind, components in Registry().components.items():
        common = parameters(COMMON[kind]) if kind in COMMON else []
        yield f"\n## {HEADINGS[kind]}\n"
        if common:
            yield f"Every {kind} takes {'; '.join(map(_phrase, common))}.\n"
        yield "| Name | What it does | Parameters |\n|---|---|---|"
        for each in (each for each in components.values() if each.plugin.origin == SHIPPED):
            own = [one for one in each.parameters if one not in common]
            yield f"| `{each.name}` | {each.summary} | {'<br>'.join(map(_phrase, own))} |"
    yield "\n## Scenario keys"
    for title, cls in TABLES.items():
        yield f"\n### {title}\n\n| Key | Default | Accepts | Meaning |\n|---|---|---|---|"
        yield from _rows(parameters(cls))


def _phrase(each: Parameter) -> str:
    return f"`{each.name}` ({each.shown_default}; {each.accepted}): {each.help}"


def _rows(keys: Iterable[Parameter]) -> Iterator[str]:
    return (f"| `{each.name}` | {each.shown_default} | {each.accepted} | {each.help} |" for each in keys)


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), encoding="utf-8")
