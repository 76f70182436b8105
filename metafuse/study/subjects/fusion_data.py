"""The data that a fusion scenario names: finding it, and reading it."""

import fnmatch
from collections.abc import Mapping
from pathlib import Path

import attrs

from metafuse.data.naming import Found, name_clash
from metafuse.data.reading import load_inputs
from metafuse.data.tables import Qrels, Run
from metafuse.data.topic_groups import NO_GROUPS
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
        for key in ("train", "test", "topic_groups"):
            entry = getattr(self.scenario.protocol, key)
            if isinstance(entry, str) and (key, entry.lower()) != ("topic_groups", NO_GROUPS):
                with at_key(f"protocol.{key}"):
                    files[key] = locate_one(entry, self.folder)
        return files

    def run_files(self, notes: list[str], *, fetch: bool = True) -> dict[str, Path | Found]:
        """The runs by name. The files that are passed over are named in `notes`."""
        data, files = self.scenario.data, dict[str, Path | Found]()
        qrels = self.single_files(fetch=fetch).get("qrels")
        with at_key("data.runs"):
            for entry in [data.runs] if isinstance(data.runs, str) else data.runs:
                for name, path in locate(entry, self.folder, fetch=fetch, qrels=qrels, notes=notes):
                    if Path(files.setdefault(name, path)) != Path(path):
                        raise name_clash(name, files[name], path)
        return {name: files[name] for name in self.kept(list(files))} if files else {}

    def kept(self, names: list[str]) -> list[str]:
        data = self.scenario.data
        kept = [
            name for name in names if not any(name == each or fnmatch.fnmatchcase(name, each) for each in data.exclude)
        ]
        if absent := [each for each in data.exclude if each not in names and not set(each) & set("*?")]:
            raise ParameterError("data.exclude", unknown("run", absent[0], names))
        with at_key("data"):
            data.check_names(kept)
        if not kept:
            raise ParameterError("data.exclude", "it leaves no run")
        return kept

    def read(self, files: Mapping[str, Path], jobs: int) -> tuple[Qrels, list[Run], list[Table], list[str]]:
        """The qrels and runs, a record of each input file, and the warnings."""
        data = self.scenario.data
        if data.simulate:
            qrels, runs = data.simulate.generate()
            kept = self.kept([run.name for run in runs])
            return qrels, [run for run in runs if run.name in kept], [], []
        notes: list[str] = []
        run_files = self.run_files(notes)
        qrels, runs, more = load_inputs(files["qrels"], run_files, data.reading, jobs)
        listed = [(role, path.name, path) for role, path in files.items()]
        listed += [("run", run.name, Path(run_files[run.name])) for run in runs]
        inputs = [{"role": role, "name": name, "sha256": file_hash(path)} for role, name, path in listed]
        return qrels, runs, inputs, notes + more
