"""A study's folder: whose it is, and every trial that has ever finished in it."""

import contextlib
import json
import os
from pathlib import Path

import attrs

from metafuse.data.documents import read_document, versioned, write_document
from metafuse.errors import InputError, quoted
from metafuse.study.files import is_shipped
from metafuse.study.reports import REPORT_FILES
from metafuse.study.study import Study
from metafuse.study.trial import Outcome, digest

_FORMAT, _VERSION = "metafuse-trial", 1
_OWNER = "study.json"


class Store:
    def __init__(self, folder: Path, study: Study) -> None:
        """Refuses a folder that holds another scenario's results. Nothing is written yet."""
        self._folder = folder
        place = "" if is_shipped(study.path) else os.path.relpath(study.path.resolve(), folder.resolve())
        self._owner = {
            "name": study.name,
            "place": place,
            "title": study.title,
            "content": digest(repr(study.table)),
        }
        advice = "choose another folder with --out"
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder}: is a file; {advice}")
        if (folder / _OWNER).exists():
            owner = read_document(folder / _OWNER)
            owner = owner if isinstance(owner, dict) else {}
            if not self._is_ours(owner):
                other = f"{quoted(owner.get('name'))} ({quoted(owner.get('title'))})"
                raise InputError(f"{folder}: holds the results of another scenario, {other}; {advice}")
        elif taken := [name for name in ("results.json", *REPORT_FILES) if (folder / name).exists()]:
            raise InputError(f"{folder}: holds a {taken[0]} that is not this scenario's; {advice}")

    def claim(self) -> None:
        write_document(self._folder / _OWNER, self._owner)

    def get(self, key: str) -> Outcome | None:
        """A trial that is missing or damaged is simply run again."""
        with contextlib.suppress(OSError, ValueError, TypeError):
            return Outcome(**versioned(json.loads(self._path(key).read_bytes()), _FORMAT, _VERSION))
        return None

    def put(self, key: str, outcome: Outcome) -> None:
        content = {"format": _FORMAT, "version": _VERSION, **attrs.asdict(outcome, recurse=False)}
        write_document(self._path(key), content, indent=None)

    def remove_reports(self) -> None:
        """Reports of earlier results must not pass for those of the new ones."""
        for name in REPORT_FILES:
            (self._folder / name).unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        return self._folder / "trials" / f"{key}.json"

    def _is_ours(self, owner: dict[str, str]) -> bool:
        """The same file, however edited; or one of its name that is a copy of it, or has moved."""
        same = {key for key, value in self._owner.items() if owner.get(key) == value}
        moved = "title" in same and not (self._folder.resolve() / owner.get("place", "")).exists()
        return "name" in same and ("place" in same or "content" in same or moved)
