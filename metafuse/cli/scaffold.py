"""The package that `metafuse plugins new` writes."""

import os
import re
import string
from importlib import resources
from pathlib import Path

from metafuse.data.atomic import write_text
from metafuse.errors import InputError, quoted
from metafuse.registry import Registry


def write_package(name: str, registry: Registry) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name):
        raise InputError(f"{quoted(name)} cannot name a package; use letters, digits and hyphens, such as hill-climb")
    words = re.split("[-_]", name)
    module = "metafuse_" + "_".join(words).lower()
    if registry.has("optimizer", name) or module == "metafuse_optimizers":
        raise InputError(f"the name {name!r} is taken; choose another")
    if os.path.lexists(name):
        raise InputError(f"{name}: exists already; choose another name, or move it away")
    values = {"name": name, "module": module, "cls": "".join(word.capitalize() for word in words) + "Search"}
    files = {
        "pyproject.toml": "pyproject.toml",
        "optimizer.py": f"{module}.py",
        "test.py": f"test_{module}.py",
        "README.md": "README.md",
    }
    for template, target in files.items():
        text = resources.files(__package__).joinpath("template", f"{template}.txt").read_text("utf-8")
        write_text(Path(name, target), string.Template(text).substitute(values))
