"""A scenario being edited. Whatever is not changed stays as the user wrote it, comments included."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit

from metafuse.data.atomic import write_text
from metafuse.errors import InputError
from metafuse.parameters import parse_call
from metafuse.study import files
from metafuse.study.trial import Table


class Draft:
    def __init__(self, path: Path) -> None:
        """A draft of a shipped scenario is saved as a copy in the current folder."""
        self._saved = files.read_text(path)
        files.parse_table(self._saved, path)
        self._document: Any = tomlkit.parse(self._saved)
        self.source = path
        self.target = Path(path.name) if files.is_shipped(path) else path
        self._on_disk = path.read_bytes() if self.target == path else None

    @property
    def text(self) -> str:
        return tomlkit.dumps(self._document)

    @property
    def table(self) -> Table:
        return files.parse_table(self.text, self.source)

    @property
    def methods(self) -> dict[str, Table]:
        methods = self.table.get("methods")
        return {k: v for k, v in methods.items() if isinstance(v, dict)} if isinstance(methods, dict) else {}

    @property
    def changed(self) -> bool:
        return self.text != self._saved

    def get(self, *path: str) -> Any:
        value: Any = self.table
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def set(self, *path: str, value: Any) -> None:
        """Set a key, or with None remove it."""
        if self.get(*path) != value or type(self.get(*path)) is not type(value):
            files.set_key(self._document, list(path), value)

    def component(self, method: str, kind: str) -> tuple[str | None, Table]:
        """The name and the parameters that a method gives for a kind of component."""
        spec = self.get("methods", method, kind)
        if isinstance(spec, Mapping):
            return spec.get("name"), {key: value for key, value in spec.items() if key != "name"}
        return (None, {}) if spec is None else parse_call(str(spec))

    def set_component(self, method: str, kind: str, name: str | None, values: Table) -> None:
        if self.component(method, kind) == (name, values):
            return
        if not values or name is None:
            self.set("methods", method, kind, value=name)
            return
        if not isinstance(self.get("methods", method, kind), dict):
            self._document["methods"][method][kind] = tomlkit.inline_table()
        for key, value in (dict.fromkeys(self.get("methods", method, kind)) | {"name": name} | values).items():
            self.set("methods", method, kind, key, value=value)

    def add_method(self, name: str, table: Table) -> None:
        if name in self.methods:
            raise InputError(f"there is already a method called {name!r}")
        self.set("methods", name, value=table)

    def save(self) -> None:
        if (self.target.read_bytes() if self.target.exists() else None) != self._on_disk:
            cause = "exists already" if self._on_disk is None else "was changed by another program"
            raise InputError(f"{self.target}: {cause}, so it was left as it is")
        text = self.text
        write_text(self.target, text.replace("\n", "\r\n") if b"\r\n" in (self._on_disk or b"") else text)
        self.source, self._saved, self._on_disk = self.target, text, self.target.read_bytes()
