"""A study's folder: whose it is, and every trial that has ever finished in it."""

import contextlib
import json
from pathlib import Path

import attrs

from metafuse.data.documents import read_document, versioned, write_document
from metafuse.errors import InputError, quoted
from metafuse.study.files import is_shipped
from metafuse.study.locations import relative_path
from metafuse.study.reports import REPORT_FILES
from metafuse.study.results import OWNER_FILE, Results, refuse_newer_results, results_file
from metafuse.study.study import Study
from metafuse.study.trial import Outcome, digest

_FORMAT, _VERSION = "metafuse-trial", 1


class Store:
    def __init__(self, folder: Path, study: Study) -> None:
        """Refuses a folder that holds another scenario's results. Nothing is written yet."""
        self._folder = folder
        place = "" if is_shipped(study.path) else relative_path(study.path.resolve(), folder.resolve())
        data = relative_path(study.folder.resolve(), folder.resolve())
        self._owner = {
            "name": study.name,
            "place": place,
            "title": study.title,
            "content": digest(repr(study.table), data),
        }
        advice = "move it away, or choose another folder with --out"
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder}: is a file; {advice}")
        if (folder / OWNER_FILE).exists():
            try:
                owner = read_document(folder / OWNER_FILE)
            except InputError as error:
                raise InputError(f"{error}; {advice}") from None
            owner = owner if isinstance(owner, dict) else {}
            if not self._is_ours(owner):
                other = f"{quoted(owner.get('name'))} ({quoted(owner.get('title'))})"
                raise InputError(f"{folder}: holds the results of another scenario, {other}; {advice}")
        elif taken := [name for name in ("results.json", *REPORT_FILES) if (folder / name).exists()]:
            raise InputError(f"{folder}: holds a {taken[0]} that is not this scenario's; {advice}")
        refuse_newer_results(folder)

    def claim(self) -> None:
        write_document(self._folder / OWNER_FILE, self._owner)

    def get(self, key: str) -> Outcome | None:
        """A trial that is missing or damaged is simply run again."""
        with contextlib.suppress(OSError, ValueError, TypeError):
            content = versioned(json.loads(self._path(key).read_bytes()), _FORMAT, _VERSION)
            if content.pop("check", None) == digest(key, content):
                return Outcome(**content)
        return None

    def put(self, key: str, outcome: Outcome) -> None:
        content = attrs.asdict(outcome, recurse=False)
        heading = {"format": _FORMAT, "version": _VERSION, "check": digest(key, content)}
        write_document(self._path(key), heading | content, readable=False)

    def put_results(self, results: Results) -> None:
        file = results_file(self._folder)
        before = file.read_bytes() if file.is_file() else None
        results.save(self._folder)
        if file.read_bytes() != before:
            self.remove_reports()

    def remove_reports(self) -> None:
        """Reports of earlier results must not pass for those of new ones."""
        for name in REPORT_FILES:
            if (self._folder / name).is_file():
                (self._folder / name).unlink()

    def _path(self, key: str) -> Path:
        return self._folder / "trials" / f"{key}.json"

    def _is_ours(self, owner: dict[str, str]) -> bool:
        """The same file, however edited; or one of its name that is a copy of it on the same data, or has moved."""
        same = {key for key, value in self._owner.items() if owner.get(key) == value}
        moved = "title" in same and not (self._folder.resolve() / str(owner.get("place"))).exists()
        return "name" in same and ("place" in same or "content" in same or moved)
