"""Form fields made from parameters, so that any plugin's component is edited with no code of its own here."""

import functools
import re
import types
import typing
from collections.abc import Callable, Iterator
from typing import Any

import attrs
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.message import Message
from textual.widgets import Input, Label, Select

from metafuse.calls import as_typed, parse_value
from metafuse.parameters import REQUIRED, Parameter
from metafuse.registry import Component, Kind, Registry
from metafuse.study.draft import Draft
from metafuse.tui.text import plain


class Edited(Message):
    pass


class Field(Horizontal):
    """One parameter. Left empty, it is not written to the scenario and takes its default."""

    def __init__(
        self, parameter: Parameter, value: Any, store: Callable[[Any], None], choices: list[Any] | None = None
    ) -> None:
        super().__init__(name=parameter.name)
        self.parameter, self._value, self._store = parameter, value, store
        self._typed = "" if value is None else as_typed(value)
        self._choices = choices or _choices(parameter.type)

    def compose(self) -> ComposeResult:
        each = self.parameter
        default = (
            "default" if each.default is None else "required" if each.default is REQUIRED else as_typed(each.default)
        )
        yield Label(plain(each.name))
        if self._choices:
            known = (
                self._choices
                if self._value is None or self._value in self._choices
                else [*self._choices, as_typed(self._value)]
            )
            options = [(plain(as_typed(choice)), choice) for choice in known]
            yield Select(
                options, prompt=f"({default})", value=self._value if self._value in known else Select.NULL, compact=True
            )
        else:
            yield Input(self._typed, placeholder=default, compact=True)
        yield Label(plain(each.help), classes="help")

    def on_input_changed(self, event: Input.Changed) -> None:
        text = event.value.strip()
        if text != self._typed:
            self._typed = text
            self._change(_read(text, self.parameter.type))

    def on_select_changed(self, event: Select.Changed) -> None:
        if (value := None if event.value is Select.NULL else event.value) != self._value:
            self._change(value)

    def _change(self, value: Any) -> None:
        self._value = value
        self._store(value)
        self.post_message(Edited())


class ComponentFields(Vertical):
    """The choice of a method's component, with the chosen one's parameters below it."""

    def __init__(self, key: Parameter, draft: Draft, method: str, registry: Registry) -> None:
        super().__init__()
        self._draft, self._path = draft, ("methods", method, key.name)
        self._components: dict[str, Component] = registry.components[typing.cast(Kind, key.name)]
        self._inherited, self._inherited_values = draft.component("defaults", key.name)
        self._key = attrs.evolve(key, default=self._inherited)

    def compose(self) -> ComposeResult:
        yield Field(self._key, self._draft.component(*self._path)[0], self._choose, list(self._components))
        yield Vertical(*self._parameters(), classes="parameters")

    def _chosen(self) -> tuple[str | None, dict[str, Any]]:
        name, values = self._draft.component(*self._path)
        return (name, values) if name else (self._inherited, self._inherited_values)

    def _choose(self, name: str | None) -> None:
        self._draft.set_component(*self._path, name=name, values={})
        fields = self.query_one(".parameters")
        fields.remove_children()
        fields.mount_all(self._parameters())

    def _parameters(self) -> Iterator[Field]:
        name, values = self._chosen()
        for each in self._components[name].parameters if name in self._components else ():
            yield Field(each, values.get(each.name), functools.partial(self._set, each.name))

    def _set(self, key: str, value: Any) -> None:
        name, values = self._chosen()
        values = {other: each for other, each in (values | {key: value}).items() if each is not None}
        self._draft.set_component(*self._path, name=name, values=values)


def _read(text: str, kind: Any) -> Any:
    """What was typed into a field. A list needs no brackets or quotes."""
    kinds = (
        [each for each in typing.get_args(kind) if each is not type(None)]
        if typing.get_origin(kind) in (typing.Union, types.UnionType)
        else [kind]
    )
    if not text or kinds == [str]:
        return text or None
    if all(typing.get_origin(each) is tuple for each in kinds) and not text.startswith("["):
        return [parse_value(part) for part in re.split(r",(?![^(]*\))", text) if part.strip()]
    return parse_value(text)


def _choices(kind: Any) -> list[Any]:
    if kind in (bool, bool | None):
        return [True, False]
    return list(typing.get_args(kind)) if typing.get_origin(kind) is typing.Literal else []
