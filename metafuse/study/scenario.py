"""The keys of a scenario file. Their types, defaults, ranges and help are written here and nowhere else."""

from typing import Any, Literal

import attrs

from metafuse.data.options import Reading
from metafuse.data.simulator import Simulation
from metafuse.fairness.simulator import FairSimulation
from metafuse.parameters import REQUIRED, ParameterError, param
from metafuse.search.functions import FunctionName


@attrs.frozen(kw_only=True)
class Location:
    """A data file, on disk or on the web."""

    path: str | None = param(None, "A file, a folder or a glob")
    url: str | None = param(None, "An http or https address, fetched once into a cache")
    sha256: str | None = param(None, "The SHA-256 that the file at `url` must have")
    name: str | None = param(None, "The run's name, if not that of its file")

    def __attrs_post_init__(self) -> None:
        if (self.path is None) == (self.url is None):
            raise ParameterError("", "give either `path` or `url`")
        if self.url is not None and not self.url.lower().startswith(("http://", "https://")):
            raise ParameterError("url", f"{self.url!r} is not accepted; give an http or https address")
        digits = self.sha256 or ""
        if self.url is not None and (len(digits) != 64 or digits.lower().strip("0123456789abcdef")):
            raise ParameterError("sha256", f"{self.sha256!r} is not accepted; give the file's 64 hexadecimal digits")
        if self.url is None and self.sha256 is not None:
            raise ParameterError("sha256", "goes with `url` only")


@attrs.frozen(kw_only=True)
class Data(Reading):
    qrels: str | Location | None = param(None, "The judgments")
    runs: tuple[str | Location, ...] | str = param((), "The runs: files, folders, globs or NAME=PATH")
    groups: str | Location | None = param(None, "A file of run names and their groups, with a tab between")
    exclude: tuple[str, ...] = param((), "Names of runs to leave out; * and ? are wildcards")
    simulate: Simulation | None = param(None, "Simulate the qrels and runs instead")

    @property
    def reading(self) -> Reading:
        return Reading(**{field.name: getattr(self, field.name) for field in attrs.fields(Reading)})


@attrs.frozen(kw_only=True)
class GroupFile:
    path: str | Location | None = param(None, "The labels; without any, each document is its own group")
    column: str | None = param(None, "The column of labels, if the file is a table with a header")
    unit: Literal["document", "author"] = param("document", "As published, or a share for each author")

    def __attrs_post_init__(self) -> None:
        if self.path is None and (self.column or self.unit != "document"):
            raise ParameterError("path", "is missing; a column or the author unit needs a file")


@attrs.frozen(kw_only=True)
class Fairness:
    sample: str | Location | None = param(None, "The judged queries that are answered and scored")
    sequence: str | Location | None = param(None, "Their impressions")
    train: str | Location | None = param(None, "The judged queries to learn from")
    papers: str | Location | None = param(None, "Titles, years and citations")
    paper_authors: str | Location | None = param(None, "Each document's authors")
    features: str | Location | None = param(None, "A table of outside scores")
    estimates: str | Location | None = param(None, "A run that estimates relevance")
    groups: dict[str, GroupFile] = param(attrs.Factory(dict), "Group definitions by name; the first is the main one")
    task: Literal["rerank", "retrieval"] = param("rerank", "Order the given candidates, or search the corpus")
    patience: float = param(0.5, "A user's chance of going on to the next document", ge=0, le=1)
    stop: float = param(0.5, "A user's chance of stopping at a relevant one", ge=0, le=1)
    published: dict[str, float] = param(attrs.Factory(dict), "Others' differences, to show beside ours")
    simulate: FairSimulation | None = param(None, "Simulate the files instead")


@attrs.frozen(kw_only=True)
class Problem:
    function: FunctionName = param("sphere", "The test function, which is shifted anew for each seed")
    dimensions: int = param(10, "Its number of coordinates", ge=1, le=10_000)


@attrs.frozen(kw_only=True)
class Protocol:
    folds: int | Literal["odd-even"] | None = param(
        None, "Folds of the cross-validation; 0 holds nothing out; 5 if unset", ge=0
    )
    train: tuple[str | int, ...] | str | None = param(
        None, "In place of folds: topics to learn from, or a file of them"
    )
    test: tuple[str | int, ...] | str | None = param(
        None, "Topics to hold out. Give one of the two, and the other is the rest"
    )
    topic_groups: str | None = param(
        None, 'A file of topics and their groups, or "none"; if unset, topics with nearly the same relevant documents'
    )
    seeds: int | tuple[int, ...] = param(
        1, "How many seeds to repeat with, counting up from `seed`; or a list of them", ge=0
    )
    members: int | None = param(None, "Fuse this many runs, each from another group, drawn at random", ge=1)
    draws: int = param(1, "How many times the members are drawn", ge=1)

    def __attrs_post_init__(self) -> None:
        if self.folds == 1:
            raise ParameterError("folds", "1 is not accepted; give 2 or more, or 0 to hold nothing out")
        if self.folds is not None and self.explicit:
            raise ParameterError("folds", "give either folds, or train and test topics")
        if not self.seeds or (isinstance(self.seeds, tuple) and len(set(self.seeds)) < len(self.seeds)):
            raise ParameterError(
                "seeds", f"{self.seeds!r} is not accepted; give at least 1, or a list of different seeds"
            )

    @property
    def explicit(self) -> bool:
        return self.train is not None or self.test is not None


@attrs.frozen(kw_only=True)
class Expectation:
    method: str = param(REQUIRED, "The method that is checked")
    measure: str | None = param(None, "The measure; the first if unset")
    at_least: float | None = param(None, "The lowest figure that passes")
    at_most: float | None = param(None, "The highest figure that passes")
    beats: str | None = param(None, "A method that it must do better than")
    significant: bool = param(False, "With `beats`: a paired t-test over topics must also give p < 0.05")
    on: Literal["held_out", "training"] | None = param(None, "The figure that is checked; held_out if unset")
    where: dict[str, Any] = param(attrs.Factory(dict), "Check at these swept values only, not at all of them")

    def __attrs_post_init__(self) -> None:
        if self.at_least is None and self.at_most is None and self.beats is None:
            raise ParameterError("", "give at_least, at_most or beats")
        if self.beats == self.method:
            raise ParameterError("beats", "a method cannot beat itself; name another")
        if self.significant and (self.beats is None or self.on == "training"):
            raise ParameterError("significant", "goes with `beats`, on held-out figures")


@attrs.frozen(kw_only=True)
class Scenario:
    title: str | None = param(None, "The heading of the reports")
    description: str = param("", "A paragraph under it")
    seed: int = param(0, "Seed of the draws and the searches", ge=0)
    measures: tuple[str, ...] | None = param(None, "What is reported; the first is optimised")
    depth: int = param(1000, "Documents kept for each topic", ge=1, le=10**9)
    baseline: str | None = param(None, "The method that the others are tested against; the first if unset")
    best_member: bool = param(True, "Add a row for the single run that does best on the training topics")
    data: Data = param(attrs.Factory(Data), "The runs and judgments")
    fairness: Fairness | None = param(None, "In place of data: the files of a study of fair exposure")
    problem: Problem | None = param(None, "In place of data: a test function for the optimizers")
    protocol: Protocol = param(attrs.Factory(Protocol), "How topics and runs are divided and repeated")
    defaults: dict[str, Any] = param(attrs.Factory(dict), "Keys that every method gets unless it has its own")
    methods: dict[str, dict[str, Any]] = param(REQUIRED, "The methods that are compared, by name")
    sweep: dict[str, Any] = param(attrs.Factory(dict), "Lists of values; every combination is run")
    expect: tuple[Expectation, ...] = param((), "What must hold for the study to pass")

    def __attrs_post_init__(self) -> None:
        if self.fairness and self.problem:
            raise ParameterError("problem", "give either [fairness] or [problem]")
        if not self.methods:
            raise ParameterError("methods", "is empty; add a table such as [methods.CombSUM]")

    def refuse_keys_of_fusion(self, table: str) -> None:
        """For a study of another kind, in which they would have no effect."""
        plain: Any
        for name, plain in [
            ("data", Data(**attrs.asdict(self.data.reading, recurse=False))),
            ("protocol", Protocol(seeds=self.protocol.seeds)),
        ]:
            for key, value in attrs.asdict(plain, recurse=False).items():
                if getattr(getattr(self, name), key) != value:
                    raise ParameterError(f"{name}.{key}", f"has no meaning beside [{table}]; remove it")

    @property
    def seeds(self) -> tuple[int, ...] | range:
        seeds = self.protocol.seeds
        return seeds if isinstance(seeds, tuple) else range(self.seed, self.seed + min(seeds, 10**9))
