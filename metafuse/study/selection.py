"""Files being picked for a new study: each is read once, and scored as soon as there are qrels."""

from pathlib import Path

import attrs

from metafuse.data.coverage import coverage_notes
from metafuse.data.doubts import check_labels, check_order
from metafuse.data.naming import name_clash
from metafuse.data.options import OnBadLine, Reading
from metafuse.data.reading import load_qrels, load_run
from metafuse.data.sources import plain_name
from metafuse.data.tables import Qrels, Run
from metafuse.errors import InputError
from metafuse.measures.catalogue import AveragePrecision
from metafuse.measures.evaluation import Evaluator


@attrs.frozen
class Picked:
    path: Path
    role: str
    score: float | None = None
    notes: tuple[str, ...] = ()
    error: str = ""


@attrs.define
class Selection:
    on_bad_line: OnBadLine = "error"
    qrels_path: Path | None = None
    run_paths: list[Path] = attrs.Factory(list)
    _read: dict[tuple[Path, str, str], Qrels | Run | str] = attrs.Factory(dict)
    _scored: dict[tuple[Path, Path | None, str], Picked] = attrs.Factory(dict)

    def add(self, path: Path) -> None:
        """The first file that reads as judgments is taken for the qrels, and any other for a run."""
        if path == self.qrels_path or path in self.run_paths:
            return
        if self.qrels_path is None and self._looks_like_qrels(path):
            self.qrels_path = path
        else:
            self.run_paths.append(path)

    def use_as_qrels(self, path: Path) -> None:
        self.remove(path)
        self.qrels_path = path

    def remove(self, path: Path) -> None:
        self.run_paths = [each for each in self.run_paths if each != path]
        self.qrels_path = None if path == self.qrels_path else self.qrels_path

    def picked(self) -> list[Picked]:
        rows, names = [], dict[str, Path]()
        if self.qrels_path:
            qrels = self._table(self.qrels_path, "qrels")
            found = {"error": qrels} if isinstance(qrels, str) else {"notes": qrels.notes}
            rows.append(Picked(self.qrels_path, "qrels", **found))
        for path in self.run_paths:
            key, name = (path, self.qrels_path, self.on_bad_line), plain_name(path)
            if key not in self._scored:
                self._scored[key] = self._score(path)
            clash = names.setdefault(name, path) != path
            rows.append(
                Picked(path, "run", error=str(name_clash(name, names[name], path))) if clash else self._scored[key]
            )
        return rows

    def _score(self, path: Path) -> Picked:
        run = self._table(path, "run")
        qrels = self._table(self.qrels_path, "qrels") if self.qrels_path else None
        if not isinstance(run, Run):
            return Picked(path, "run", error=str(run))
        if not isinstance(qrels, Qrels):
            return Picked(path, "run", notes=run.notes)
        try:
            check_labels(qrels, 1)
            check_order([run], qrels)
            notes = (*run.notes, *coverage_notes(qrels, [run]))
        except InputError as error:
            return Picked(path, "run", error=str(error))
        return Picked(path, "run", Evaluator(qrels, {"AP": AveragePrecision()})(run).means["AP"], notes)

    def _looks_like_qrels(self, path: Path) -> bool:
        qrels = self._table(path, "qrels")
        # Three-column ranks would pass for labels, but no grading scale is that long.
        return "qrel" in path.name.lower() if isinstance(qrels, str) else bool(qrels.values.max() < 10)

    def _table(self, path: Path, role: str) -> Qrels | Run | str:
        key = path, role, self.on_bad_line
        if key not in self._read:
            try:
                reading = Reading(on_bad_line=self.on_bad_line)
                self._read[key] = (
                    load_qrels(path, reading) if role == "qrels" else load_run(path, plain_name(path), reading)
                )
            except InputError as error:
                self._read[key] = str(error)
        return self._read[key]
