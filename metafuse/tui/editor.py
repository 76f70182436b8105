"""The page for editing a scenario's methods and parameters before running it."""

import functools
import types
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import attrs
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Button, Input, Label, OptionList, Select, Static

from metafuse.components.parameters import REQUIRED, Parameter, parameters
from metafuse.components.registry import HOOKS, Component, Kind, Registry
from metafuse.components.specs import as_typed, parse_list, parse_value
from metafuse.errors import InputError, counted, explained
from metafuse.study.kinds import kind_of
from metafuse.study.run.runner import Runner
from metafuse.study.scenario.editing import Draft
from metafuse.study.study import Study
from metafuse.tui.base import BACK, Page
from metafuse.tui.dialogs import Ask, Confirm
from metafuse.tui.live import Live
from metafuse.tui.widgets import plain

_STUDY_KEYS = ["title", "measures", "seed", "baseline", "depth"]
_PROTOCOL_KEYS = ["folds", "seeds", "members", "draws"]


class Editor(Page):
    HEADING = "Edit"
    AUTO_FOCUS = "#entries"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+r", "run", "Run", tooltip="Run the scenario, including any unsaved changes"),
        Binding("ctrl+s", "save", "Save", tooltip="Save the scenario, keeping its comments"),
        *BACK,
    ]

    def __init__(self, draft: Draft, registry: Registry, data: Path | None, jobs: int | None) -> None:
        super().__init__()
        self._draft, self._registry, self._data, self._jobs = draft, registry, data, jobs
        self._kind, self._edits = kind_of(draft.table), 0

    def body(self) -> ComposeResult:
        with Horizontal():
            yield _Methods(id="entries")
            yield VerticalScroll(id="form", can_focus=False)
            yield VerticalScroll(Static(), id="source", classes="panel", can_focus=False)
        yield Static(id="hint")
        yield Static(id="status")
        with Horizontal(classes="buttons"):
            yield Button("Run", "primary", action="screen.run", compact=True)
            yield Button("Save", action="screen.save", compact=True)
            yield Button("Add a method", action="screen.add", compact=True)
            yield Button("Remove it", action="screen.remove", compact=True)

    def on_mount(self) -> None:
        self._list_methods(1)

    def quit_warning(self) -> str:
        return f"The changes to {self._draft.target.name} are not saved." if self._draft.changed else ""

    async def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        form = self.query_one("#form")
        await form.remove_children()
        await form.mount_all(list(self._fields()))

    def on_option_list_option_selected(self) -> None:
        self.focus_next()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        field = next((each for each in event.widget.ancestors if isinstance(each, Field)), None)
        hint = (
            field.parameter.help
            if field
            else "Choose a method, then tab to its fields. An empty field takes the default."
        )
        self.query_one("#hint", Static).update(plain(hint))

    def on_edited(self) -> None:
        self._edits += 1
        edit, table = self._edits, self._draft.table
        self.head(f"{self._draft.target}{'  (not saved)' if self._draft.changed else ''}")

        self.query_one("#source").border_title = plain(self._draft.target.name)
        self.query_one("#source Static", Static).update(plain(self._draft.text))

        def show(text: str, style: str) -> None:
            if edit == self._edits:
                self.query_one("#status", Static).update(plain(text, style))

        self.in_background(
            lambda: self._study(table),
            lambda study: show(f"✓ {counted(study.trial_count, 'trial')}", "$text-success"),
            lambda message: show(f"✗ {message}", "$text-error"),
        )

    def action_run(self) -> None:
        table = self._draft.table
        self.in_background(
            lambda: Runner(self._study(table), jobs=self._jobs),
            lambda runner: self.is_active and self.app.push_screen(Live(runner, self._jobs)),
        )

    def action_save(self) -> None:
        try:
            self._draft.save()
        except (InputError, OSError) as error:
            self.say(explained(error), error=True)
        else:
            self.say(f"Saved {self._draft.target}")
            self.on_edited()

    def action_add(self) -> None:
        def add(name: str) -> None:
            try:
                self._draft.add_method(name, self._kind.new_method(self._registry))
            except InputError as error:
                self.say(str(error), error=True)
            else:
                self._list_methods(1 + list(self._draft.methods).index(name))

        self.app.push_screen(Ask("What is the new method called?"), lambda name: add(name) if name else None)

    def action_remove(self) -> None:
        def remove(sure: bool | None) -> None:
            if sure and method is not None:
                self._draft.set("methods", method, value=None)
                self._list_methods(1)

        if (method := self._method) is not None:
            self.app.push_screen(Confirm(f"Remove the method {method}?"), remove)

    @property
    def _method(self) -> str | None:
        index = self.query_one(OptionList).highlighted
        return list(self._draft.methods)[index - 1] if index else None

    def _study(self, table: dict[str, Any]) -> Study:
        return Study.of(self._draft.source, table, self._registry, self._data)

    def _list_methods(self, highlighted: int) -> None:
        entries = self.query_one(OptionList).set_options(
            [plain("The study", "bold"), *(plain(f" {name}") for name in self._draft.methods)]
        )
        entries.highlighted = highlighted
        self.on_edited()

    def _fields(self) -> Iterator[Widget]:
        method = self._method
        if method is None:
            keys = {each.name: each for each in parameters(self._kind.scenario_keys)}
            protocol = {each.name: each for each in parameters(keys["protocol"].type)}
            yield from (self._field(keys[name]) for name in _STUDY_KEYS)
            yield from (self._field(protocol[name], "protocol") for name in _PROTOCOL_KEYS if name in protocol)
            return
        for each in parameters(self._kind.method_keys):
            is_component = each.name in HOOKS
            yield (
                ComponentFields(each, self._draft, method, self._registry)
                if is_component
                else self._field(each, "methods", method)
            )

    def _field(self, parameter: Parameter, *table: str) -> "Field":
        path = (*table, parameter.name)
        if len(table) > 1 and (inherited := self._draft.get("defaults", parameter.name)) is not None:
            parameter = attrs.evolve(parameter, default=inherited)
        return Field(parameter, self._draft.get(*path), functools.partial(self._store, path))

    def _store(self, path: tuple[str, ...], value: Any) -> None:
        try:
            self._draft.set(*path, value=value)
        except InputError as error:
            self.say(str(error), error=True)


class _Methods(OptionList):
    """The list of methods.

    Its keys are bound here and not on the page, so that typing in the form cannot trigger them.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "screen.add", "Add method"),
        Binding("x", "screen.remove", "Remove"),
    ]


class Edited(Message):
    pass


class Field(Horizontal):
    """The input for one parameter. If it is left empty, the parameter is not written and takes its default."""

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
    """A selector for one of a method's components, with the chosen component's parameters below it."""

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
    """Parse the text of a field as a value of the given type. A list needs no brackets or quotes."""
    kinds = (
        [each for each in typing.get_args(kind) if each is not type(None)]
        if typing.get_origin(kind) in (typing.Union, types.UnionType)
        else [kind]
    )
    if not text or kinds == [str]:
        return text or None
    if all(typing.get_origin(each) is tuple for each in kinds) and not text.startswith("["):
        return parse_list(text)
    return parse_value(text)


def _choices(kind: Any) -> list[Any]:
    if kind in (bool, bool | None):
        return [True, False]
    return list(typing.get_args(kind)) if typing.get_origin(kind) is typing.Literal else []
