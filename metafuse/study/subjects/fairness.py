"""Studies of fair exposure. The evaluation sample is what is held out."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import attrs

from metafuse.data.atomic import check_output
from metafuse.errors import counted, unknown
from metafuse.fairness import simulator
from metafuse.fairness.evaluation import FIGURES, evaluate_exposure
from metafuse.fairness.exposure import Cascade
from metafuse.fairness.groups import Groups, read_groups
from metafuse.fairness.knowledge import Knowledge
from metafuse.fairness.method import FairMethod
from metafuse.fairness.runs import FairRun
from metafuse.fairness.samples import read_sample, read_sequence
from metafuse.measures.base import Measure
from metafuse.parameters import ParameterError, at_key, build
from metafuse.registry import Registry
from metafuse.study.locations import file_hash, locate_one
from metafuse.study.scenario import Fairness, GroupFile, Scenario
from metafuse.study.subjects.fairness_bench import FairnessBench
from metafuse.study.trial import Description, Table, Variant, digest

_REQUIRED = ("sample", "sequence", "train", "papers", "paper_authors")


class FairnessSubject:
    kind: ClassVar[str] = "fairness"
    method_keys: ClassVar[type] = FairMethod
    new_method: ClassVar[Table] = {"policy": "balance", "optimizer": "de"}
    own_sweeps: Sequence[str] = ()
    holds_out = True

    def __init__(self, scenario: Scenario, folder: Path, registry: Registry) -> None:
        self._scenario, self._folder, self._registry = scenario, folder, registry
        self._setup = setup = scenario.fairness or Fairness()
        scenario.refuse_keys_of_fusion("fairness")
        for key in (*_REQUIRED, "features", "estimates", "groups"):
            if setup.simulate and getattr(setup, key):
                raise ParameterError(f"fairness.{key}", "give either simulate, or files")
            if not setup.simulate and key in _REQUIRED and not getattr(setup, key):
                raise ParameterError(f"fairness.{key}", "is missing; give the file, or a simulate table")
        simulated = {name: GroupFile(path=simulator.ANNOTATIONS, column=name) for name in simulator.GROUP_COLUMNS}
        self._definitions = (simulated if setup.simulate else setup.groups) or {"documents": GroupFile()}
        if strange := [name for name in scenario.measures or () if name not in FIGURES]:
            raise ParameterError("measures", unknown("measure", strange[0], FIGURES))
        first, *others = self._definitions
        self._figures = {name: (name, first) for name in [*(scenario.measures or ()), "difference", "utility"]}
        self._figures |= {f"difference {other}": ("difference", other) for other in others}
        self.measures: Mapping[str, Measure] = dict.fromkeys(self._figures, Measure())
        self.lower_is_better: Sequence[str] = [
            name for name, (figure, _) in self._figures.items() if figure not in ("relevance", "utility")
        ]

    def resolve(self, table: Table) -> Table:
        method = build(FairMethod, table).resolved(self._registry, self._setup.task)
        if method.know_groups and next(iter(self._definitions.values())).path is None:
            raise ParameterError("know_groups", "the first entry of fairness.groups must name a file")
        return method.settings(self._registry)

    def extra_methods(self) -> dict[str, Table]:
        return {}

    def case_count(self, points: Sequence[Table]) -> int:
        return 1

    def dimensions(self, points: Sequence[Table]) -> range:
        """A weight for each family of signals, and usually one parameter of the policy."""
        return range(2, 6)

    def uses_seed(self, settings: Table) -> bool:
        return True

    def local_files(self) -> list[Path]:
        return [] if self._setup.simulate else list(self._files(self._folder, fetch=False).values())

    def preview(self) -> dict[str, str]:
        simulated = self._setup.simulate
        data = counted(simulated.queries, "simulated query", "simulated queries") if simulated else "the track's files"
        return {"Data": f"{data}; task: {self._setup.task}", "Groups": ", ".join(self._definitions)}

    def load(self, points: Sequence[Table], jobs: int) -> FairnessBench:
        if not self._setup.simulate:
            return self._read(self._files(self._folder))
        with tempfile.TemporaryDirectory() as folder:
            self._setup.simulate.write(Path(folder))
            return self._read(self._files(Path(folder)))

    def export(self, variant: Variant, path: Path, jobs: int) -> str:
        check_output(path, self.local_files())
        bench = self.load([], jobs)
        ranker = bench.ranker(variant.settings, self._scenario.seeds[0])
        ranker.answer(ranker.fit(bench.sequence, self._registry), bench.sample, bench.sequence).save(path)
        return "its rankings for the sequence"

    def _files(self, folder: Path, *, fetch: bool = True) -> dict[str, Path]:
        entries = {key: getattr(self._setup, key) for key in (*_REQUIRED, "features", "estimates")}
        entries |= simulator.FILES if self._setup.simulate else {}
        entries |= {f"groups.{name}": each.path for name, each in self._definitions.items()}
        files: dict[str, Path] = {}
        for key, entry in entries.items():
            with at_key(f"fairness.{key}"):
                files |= {key: locate_one(entry, folder, fetch=fetch)} if entry else {}
        return files

    def _read(self, files: Mapping[str, Path]) -> FairnessBench:
        setup, reading = self._setup, self._scenario.data.on_bad_line
        sample = read_sample(files["sample"], reading, judged=True)
        sequence, notes = read_sequence(files["sequence"], sample, reading)
        knowledge = Knowledge.read(
            files["train"],
            files["papers"],
            files["paper_authors"],
            files.get("features"),
            files.get("estimates"),
            self._scenario.data.reading,
        )
        definitions: dict[str, Groups | None] = dict.fromkeys(self._definitions)
        for name, each in self._definitions.items():
            if each.path:
                definitions[name] = groups = read_groups(
                    files[f"groups.{name}"], each.column, each.unit, knowledge.authors, reading
                )
                groups.check_covers(sample.documents)
                notes += groups.notes
        inputs = [{"role": role, "name": path.name, "sha256": file_hash(path)} for role, path in files.items()]
        cascade = Cascade(patience=setup.patience, stop=setup.stop)
        unanswered = evaluate_exposure(FairRun("", {}), sample, None, setup.task, cascade)
        if never := unanswered.queries.keys() - {each.query for each in sequence}:
            notes += (
                f"{counted(len(never), 'judged query', 'judged queries')} not in the sequence, scored as no exposure",
            )
        size = f"{counted(len(unanswered.queries), 'query', 'queries')}, {counted(len(sequence), 'impression')}"
        description = Description(
            caption=f"Task: {setup.task}; {size}. The main groups are {next(iter(definitions))}.",
            topics=list(unanswered.queries),
            inputs=[] if setup.simulate else inputs,
            simulated=setup.simulate is not None,
            notes=[*sample.notes, *notes, *knowledge.notes, *knowledge.overlap_with(sample)],
            references=[{"name": name, "difference": value} for name, value in setup.published.items()],
        )
        columns = [[each.column, each.unit] for each in self._definitions.values()]
        fingerprint = digest(
            inputs, columns, setup.task, setup.patience, setup.stop, attrs.asdict(self._scenario.data.reading)
        )
        return FairnessBench(
            description,
            fingerprint,
            sample,
            sequence,
            knowledge.without(sample),
            definitions,
            self._figures,
            setup.task,
            cascade,
            self._registry,
        )
