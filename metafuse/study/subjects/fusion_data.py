"""The data that a fusion scenario names: finding it, and reading it."""

import fnmatch
from collections.abc import Mapping
from pathlib import Path

import attrs

from metafuse.data.reading import load_qrels, load_runs, name_clash
from metafuse.data.tables import Qrels, Run
from metafuse.errors import unknown
from metafuse.parameters import ParameterError, at_key
from metafuse.study.locations import file_hash, locate, locate_one
from metafuse.study.scenario import Scenario
from metafuse.study.trial import Table


@attrs.frozen
class FusionData:
    scenario: Scenario
    folder: Path

    def single_files(self, *, fetch: bool = True) -> dict[str, Path]:
        files = {}
        for key in ("qrels", "groups"):
            if entry := getattr(self.scenario.data, key):
                with at_key(f"data.{key}"):
                    files[key] = locate_one(entry, self.folder, fetch=fetch)
        for key in ("train", "test"):
            if isinstance(entry := getattr(self.scenario.protocol, key), str):
                with at_key(f"protocol.{key}"):
                    files[key] = locate_one(entry, self.folder)
        return files

    def run_files(self, *, fetch: bool = True) -> dict[str, Path]:
        data, files = self.scenario.data, dict[str, Path]()
        with at_key("data.runs"):
            for entry in [data.runs] if isinstance(data.runs, str) else data.runs:
                for name, path in locate(entry, self.folder, fetch=fetch):
                    if files.setdefault(name, path) != path:
                        raise name_clash(name, files[name], path)
        return {name: files[name] for name in self.kept(list(files))} if files else {}

    def kept(self, names: list[str]) -> list[str]:
        data = self.scenario.data
        kept = [
            name for name in names if not any(name == each or fnmatch.fnmatchcase(name, each) for each in data.exclude)
        ]
        if absent := [each for each in data.exclude if each not in names and not set(each) & set("*?")]:
            raise ParameterError("data.exclude", unknown("run", absent[0], names))
        if absent := [each for each in data.distances if each not in kept]:
            raise ParameterError("data.distances", unknown("run", absent[0], kept))
        if not kept:
            raise ParameterError("data.exclude", "it leaves no run")
        return kept

    def read(self, files: Mapping[str, Path], jobs: int) -> tuple[Qrels, list[Run], list[Table]]:
        data = self.scenario.data
        if data.simulate:
            qrels, runs = data.simulate.generate()
            kept = self.kept([run.name for run in runs])
            return qrels, [run for run in runs if run.name in kept], []
        run_files = self.run_files()
        qrels = load_qrels(files["qrels"], data.on_bad_line)
        runs = load_runs(run_files, data.on_bad_line, data.distances, jobs)
        listed = [
            *((role, path.name, path) for role, path in files.items()),
            *(("run", *pair) for pair in run_files.items()),
        ]
        return (
            qrels,
            runs,
            [{"role": role, "name": name, "sha256": file_hash(path)} for role, name, path in listed],
        )
