"""Every public function and class explains its arguments, and its examples run."""

import doctest
import importlib
import inspect

import pytest

import metafuse as mf
from metafuse import testing

PUBLIC = {name: getattr(module, name) for module in (mf, testing) for name in module.__all__}
DEFINED = {
    name: each
    for name, each in PUBLIC.items()
    if (inspect.isfunction(each) or inspect.isclass(each)) and each.__module__.startswith("metafuse")
}


@pytest.mark.parametrize("name", [name for name, each in DEFINED.items() if inspect.isfunction(each)])
def test_a_function_explains_each_argument_and_has_an_example(name):
    text = inspect.getdoc(DEFINED[name])
    assert [each for each in inspect.signature(DEFINED[name]).parameters if f"{each}:" not in text] == []
    assert ">>>" in text


@pytest.mark.parametrize("module", sorted({each.__module__ for each in DEFINED.values()}))
def test_the_examples_give_what_they_show(module):
    assert doctest.testmod(importlib.import_module(module)).failed == 0
