"""A scenario being edited. Whatever is not changed stays as the user wrote it, comments included."""

import contextlib
import copy
from pathlib import Path
from typing import Any

from metafuse.calls import as_typed, parse_call
from metafuse.data.atomic import write_text
from metafuse.errors import InputError
from metafuse.study import files
from metafuse.study.patching import patched
from metafuse.study.trial import Table


class Draft:
    def __init__(self, path: Path) -> None:
        """A draft of a shipped scenario is saved as a copy in the current folder."""
        self._saved = files.read_text(path)
        self._table = files.parse_table(self._saved, path)
        self.source = path
        self.target = Path(path.name) if files.is_shipped(path) else path
        self._on_disk = path.read_bytes() if self.target == path else None

    @property
    def text(self) -> str:
        return patched(self._saved, self._table)

    @property
    def table(self) -> Table:
        return copy.deepcopy(self._table)

    @property
    def methods(self) -> dict[str, Table]:
        methods = self.get("methods")
        return {k: v for k, v in methods.items() if isinstance(v, dict)} if isinstance(methods, dict) else {}

    @property
    def changed(self) -> bool:
        return self.text != self._saved

    def get(self, *path: str) -> Any:
        value: Any = self._table
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def set(self, *path: str, value: Any) -> None:
        """Set a key, or with None remove it."""
        table = self._table
        for key in path[:-1]:
            table = table.setdefault(key, {})
            if not isinstance(table, dict):
                raise InputError(f"{key} is not a table; mend that in the file")
        if value is None:
            table.pop(path[-1], None)
        else:
            table[path[-1]] = value

    def component(self, *path: str) -> tuple[str | None, Table]:
        """The name and the parameters of the component at this key. One that cannot be read is all name."""
        spec = self.get(*path)
        if isinstance(spec, dict):
            return as_typed(spec["name"]) if "name" in spec else None, {k: v for k, v in spec.items() if k != "name"}
        with contextlib.suppress(InputError):
            return (None, {}) if spec is None else parse_call(as_typed(spec))
        return as_typed(spec), {}

    def set_component(self, *path: str, name: str | None, values: Table) -> None:
        as_table = name is not None and (values or isinstance(self.get(*path), dict))
        self.set(*path, value={"name": name, **values} if as_table else name)

    def add_method(self, name: str, table: Table) -> None:
        if name in self.methods:
            raise InputError(f"there is already a method called {name!r}")
        self.set("methods", name, value=copy.deepcopy(table))

    def save(self) -> None:
        if (self.target.read_bytes() if self.target.exists() else None) != self._on_disk:
            cause = "exists already" if self._on_disk is None else "was changed by another program"
            raise InputError(f"{self.target}: {cause}, so it was left as it is")
        text = self.text
        if files.parse_table(text, self.target) != self._table:
            raise InputError(f"{self.target}: its layout cannot take this change, so it was left as it is")
        write_text(self.target, text.replace("\n", "\r\n") if b"\r\n" in (self._on_disk or b"") else text)
        self.source, self._saved, self._on_disk = self.target, text, self.target.read_bytes()
