"""Changing a scenario's methods and parameters before a run."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import attrs
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widget import Widget
from textual.widgets import Button, OptionList, Static

from metafuse.errors import InputError, counted, explained
from metafuse.parameters import Parameter, parameters
from metafuse.registry import HOOKS, Registry
from metafuse.study.draft import Draft
from metafuse.study.runner import Runner
from metafuse.study.scenario import Protocol, Scenario
from metafuse.study.study import Study
from metafuse.study.subjects import subject_class
from metafuse.tui.base import BACK, Page
from metafuse.tui.dialogs import Ask, Confirm
from metafuse.tui.forms import ComponentFields, Field
from metafuse.tui.live import Live
from metafuse.tui.text import plain

_STUDY_KEYS = {
    (): (Scenario, ["title", "measures", "seed", "baseline", "depth"]),
    ("protocol",): (Protocol, ["folds", "seeds", "members", "draws"]),
}


class Editor(Page):
    HEADING = "Edit"
    AUTO_FOCUS = "#entries"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+r", "run", "Run", tooltip="Run the scenario as it stands here"),
        Binding("ctrl+s", "save", "Save", tooltip="Save the scenario, keeping its comments"),
        *BACK,
    ]

    def __init__(self, draft: Draft, registry: Registry, data: Path | None, jobs: int | None) -> None:
        super().__init__()
        self._draft, self._registry, self._data, self._jobs = draft, registry, data, jobs
        self._subject, self._edits = subject_class(draft.table), 0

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

    def at_stake(self) -> str:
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
                self._draft.add_method(name, self._subject.new_method)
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
            for table, (cls, keys) in _STUDY_KEYS.items():
                yield from (self._field(each, *table) for each in parameters(cls) if each.name in keys)
            return
        for each in parameters(self._subject.method_keys):
            is_component = each.name in HOOKS
            yield (
                ComponentFields(each, self._draft, method, self._registry)
                if is_component
                else self._field(each, "methods", method)
            )

    def _field(self, parameter: Parameter, *table: str) -> Field:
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
    """These keys belong to the list, so that typing in the form cannot set them off."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "screen.add", "Add method"),
        Binding("x", "screen.remove", "Remove"),
    ]
