"""The page for creating a study, where the user picks files, ticks methods and saves a scenario."""

import os
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.widgets import Button, Checkbox, ContentSwitcher, DataTable, DirectoryTree, Input, Label, Static

from metafuse.components.registry import Registry
from metafuse.data.naming import files_in, other_than_a_run
from metafuse.errors import InputError, counted
from metafuse.io.options import Reading
from metafuse.io.records import SKIP_ADVICE
from metafuse.io.sources import plain_name
from metafuse.reports.table import format_score
from metafuse.study.scenario.starter import Picked, Selection, offered_methods, starter_methods, write_starter
from metafuse.tui.base import BACK, Page
from metafuse.tui.widgets import Tick, TickList, cell, lines, plain

_HINT = "Pick the judgments (qrels) and two or more runs with enter or a click. Press a to take a whole folder."


class NewStudy(Page):
    """A form in two steps. It is dismissed with the new scenario's path and whether to run it now."""

    HEADING = "New study"
    AUTO_FOCUS = "#browser"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "add_folder", "Add folder", tooltip="Pick every file in the folder under the cursor"),
        Binding("j", "judgments", "As qrels", tooltip="Use the file under the cursor as the judgments"),
        Binding("x,delete", "drop", "Drop", tooltip="Drop the file under the cursor"),
        Binding("backspace", "up", "Up", show=False, tooltip="Browse the folder above"),
        Binding("n,ctrl+n", "next", "Next", tooltip="Go on to the methods"),
        Binding("ctrl+s", "save(False)", "Save", tooltip="Save the scenario"),
        Binding("ctrl+r", "save(True)", "Save and run", tooltip="Save the scenario and run it"),
        *BACK,
    ]

    def __init__(self, registry: Registry) -> None:
        super().__init__()
        self._offered, self._ticked = offered_methods(registry), starter_methods(registry)
        self._selection, self._lock = Selection(), threading.Lock()
        self._picked: list[Picked] = []
        self._latest: list[Picked] = []
        self._pending, self._step = 0, "files"

    def body(self) -> ComposeResult:
        with ContentSwitcher(initial="files"):
            with Vertical(id="files"):
                with Horizontal():
                    with Vertical(id="browsing", classes="panel") as browsing:
                        browsing.border_title = "Files"
                        yield Input(
                            ".",
                            placeholder="folder",
                            id="folder",
                            compact=True,
                            tooltip="Type a folder and press enter",
                        )
                        yield _Browser(Path.cwd(), id="browser")
                    yield DataTable(id="picked", cursor_type="row", classes="panel")
                with VerticalScroll(id="remarks", can_focus=False):
                    yield Static(_HINT, id="remark")
                with Horizontal(classes="buttons"):
                    yield Button("Next", "primary", id="next", action="screen.next", compact=True)
                    yield Tick("Skip bad lines", compact=True)
            with Vertical(id="methods"):
                yield TickList({name: summary for name, (_, summary) in self._offered.items()}, self._ticked)
                with Horizontal(classes="buttons"):
                    yield Button("Save and run", "primary", id="run", action="screen.save(True)", compact=True)
                    yield Button("Save", id="save", action="screen.save(False)", compact=True)
                    yield Label("as ")
                    yield Input(_free_name(), id="name", compact=True)

    def on_mount(self) -> None:
        self.query_one(DataTable).add_columns("As", "AP", "Status", "File")
        self.query_one(DataTable).border_title = "Picked"
        self.query_one(TickList).border_title = "Methods: tick with space or a click"
        self._go_to("files")

    def quit_warning(self) -> str:
        return "The new study is not saved." if self._picked else ""

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        on_files = action in ("add_folder", "judgments", "drop", "up", "next")
        return self._step == "files" if on_files else action != "save" or self._step == "methods"

    def on_directory_tree_file_selected(self, event: DirectoryTree.FileSelected) -> None:
        self._change(lambda: self._selection.add(event.path))

    def on_checkbox_changed(self, event: Checkbox.Changed) -> None:
        self._change(lambda: setattr(self._selection, "on_bad_line", "skip" if event.value else "error"))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input.id == "name":
            self.action_save(True)
        else:
            self._browse(event.value)

    def on_data_table_row_highlighted(self, event: DataTable.RowHighlighted) -> None:
        if 0 <= event.cursor_row < len(self._picked):
            self._remark_on(self._picked[event.cursor_row])

    def action_up(self) -> None:
        self._browse(str(Path(self.query_one(DirectoryTree).path).resolve().parent))

    def action_add_folder(self) -> None:
        def add_all(folder: Path) -> None:
            for file in files_in(folder):
                if other_than_a_run(file) in (None, "qrels"):
                    self._selection.add(file)

        if path := self._under_cursor():
            self._change(lambda: add_all(path if path.is_dir() else path.parent))

    def action_judgments(self) -> None:
        if (path := self._under_cursor()) and path.is_file():
            self._change(lambda: self._selection.use_as_qrels(path))

    def action_drop(self) -> None:
        if path := self._under_cursor():
            self._change(lambda: self._selection.remove(path))

    def action_next(self) -> None:
        roles = [each.role for each in self._picked]
        if self._pending:
            self.say("The files are still being read.")
        elif broken := [each for each in self._picked if each.error]:
            self.say(
                f"Drop {broken[0].path.name} with x, or tick Skip bad lines if bad lines are the cause.", error=True
            )
        elif "qrels" not in roles or roles.count("run") < 2:
            self.say("Pick the judgments and at least two runs first.", error=True)
        else:
            self._go_to("methods")

    def action_back(self) -> None:
        if self._step == "methods":
            self._go_to("files")
        else:
            super().action_back()

    def action_save(self, run: bool) -> None:
        ticked, selection = self.query_one(TickList).ticked, self._selection
        methods = {name: table for name, (table, _) in self._offered.items() if name in ticked}
        path = Path(self.query_one("#name", Input).value.strip().removesuffix(".toml") + ".toml")
        try:
            if path.name.startswith("."):
                raise InputError("Give the scenario a name.")
            if not methods:
                raise InputError("Tick at least one method.")
            write_starter(
                path,
                str(selection.qrels_path),
                list(map(str, selection.run_paths)),
                methods,
                Reading(on_bad_line=selection.on_bad_line),
            )
        except (InputError, OSError) as error:
            self.say(str(error), error=True)
        else:
            self.dismiss((path, run))

    def _go_to(self, step: str) -> None:
        self._step = self.query_one(ContentSwitcher).current = step
        self.head("step 1 of 2: files" if step == "files" else "step 2 of 2: methods")
        self.query_one(DirectoryTree if step == "files" else TickList).focus()
        self.refresh_bindings()

    def _browse(self, folder: str) -> None:
        if not os.path.isdir(path := os.path.expanduser(folder)):  # noqa: PTH111, PTH112, as pathlib may raise
            self.say(f"{folder}: no such folder", error=True)
            return
        self.query_one("#folder", Input).value = folder
        self.query_one(DirectoryTree).focus().path = Path(path).resolve()

    def _under_cursor(self) -> Path | None:
        table, node = self.query_one(DataTable), self.query_one(DirectoryTree).cursor_node
        if table.has_focus:
            return self._picked[table.cursor_row].path if self._picked else None
        return node.data.path if node and node.data else None

    def _change(self, change: Callable[[], None]) -> None:
        def work() -> None:
            with self._lock:
                change()
                self._latest = self._selection.picked()

        def failed(message: str) -> None:
            self._show()
            self.say(message, error=True)

        self._pending += 1
        self.query_one(DataTable).border_title = "Picked: reading…"
        self.in_background(work, lambda _: self._show(), failed)

    def _show(self) -> None:
        self._pending -= 1
        self._picked, table = self._latest, self.query_one(DataTable).clear()
        for each in self._picked:
            status = "✗ error" if each.error else f"! {counted(len(each.notes), 'note')}" if each.notes else "✓"
            score = "" if each.score is None else format_score(each.score)
            table.add_row(each.role, score, cell(status), cell(plain_name(each.path)))
        table.border_title = "Picked: reading…" if self._pending else f"Picked: {counted(len(self._picked), 'file')}"
        if self._picked:
            table.move_cursor(
                row=next((row for row, each in enumerate(self._picked) if each.error), len(self._picked) - 1)
            )
        else:
            self.query_one("#remark", Static).update(_HINT)

    def _remark_on(self, picked: Picked) -> None:
        remarks = (
            [plain(picked.error.replace(SKIP_ADVICE, "To drop such lines, tick Skip bad lines."), "$text-error")]
            if picked.error
            else [plain(note, "$text-warning") for note in picked.notes]
        )
        self.query_one("#remark", Static).update(lines(*remarks or [plain(_HINT)]))


class _Browser(DirectoryTree):
    ICON_NODE, ICON_NODE_EXPANDED, ICON_FILE = "▸ ", "▾ ", "  "

    def on_mount(self) -> None:
        self.guide_depth = 2

    def filter_paths(self, paths: Iterable[Path]) -> Iterable[Path]:
        return [path for path in paths if not path.name.startswith(".")]


def _free_name() -> str:
    names = (f"study{number if number > 1 else ''}.toml" for number in range(1, 10_000))
    return next(name for name in names if not Path(name).exists())
