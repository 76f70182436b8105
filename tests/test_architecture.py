"""Imports point down the list in docs/architecture.md."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [["cli"], ["tui", "testing"], ["study"], ["fusion", "fairness"], ["measures", "search"], ["data"]]
LEVELS = {package: level for level, packages in enumerate(LAYERS) for package in packages}


def imported_by(files):
    return {name for file in files for name in re.findall(r"(?:from|import) metafuse\.(\w+)", file.read_text("utf-8"))}


@pytest.mark.parametrize("package", LEVELS)
def test_a_package_imports_only_those_below_it(package):
    others = imported_by((ROOT / "metafuse" / package).rglob("*.py")) - {package}
    assert {name for name in others if LEVELS.get(name, len(LAYERS)) <= LEVELS[package]} == set()


def test_the_top_level_imports_no_package():
    assert imported_by(ROOT.glob("metafuse/[a-z]*.py")) & set(LEVELS) == set()


def test_the_shipped_optimizers_use_the_public_names_only():
    assert imported_by(ROOT.glob("plugins/*/*.py")) == set()
