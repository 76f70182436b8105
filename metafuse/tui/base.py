"""The base class of all pages, with a heading, key hints, and background work whose errors appear as messages."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message
from textual.screen import Screen
from textual.widgets import Footer, Static

from metafuse.errors import explained, printable
from metafuse.tui.dialogs import Confirm
from metafuse.tui.widgets import plain

T = TypeVar("T")

BACK: list[BindingType] = [Binding("escape", "back", "Back", tooltip="Return to the previous screen")]


class Page(Screen[Any]):
    HEADING: ClassVar[str] = ""

    class Done(Message):
        def __init__(self, then: Callable[[], object]) -> None:
            super().__init__()
            self.then = then

    def compose(self) -> ComposeResult:
        yield Static(id="heading")
        yield from self.body()
        yield Footer(compact=True)

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def head(self, subject: str = "") -> None:
        parts = [plain(" metafuse ", "bold reverse"), plain(f" {self.HEADING}", "bold"), plain(f"  {subject}")]
        self.query_one("#heading", Static).update(Content.assemble(*parts))

    def quit_warning(self) -> str:
        """Describe what leaving the page now would interrupt or lose. Return an empty string if it is safe to leave."""
        return ""

    def action_back(self) -> None:
        def leave(sure: bool | None) -> None:
            if sure:
                self.dismiss()

        if warning := self.quit_warning():
            self.app.push_screen(Confirm(f"{warning} Leave anyway?"), leave)
        elif self.is_active:
            self.dismiss()

    def say(self, text: str, *, error: bool = False) -> None:
        self.notify(
            printable(text), severity="error" if error else "information", timeout=12 if error else 5, markup=False
        )

    def in_background(
        self, work: Callable[[], T], then: Callable[[T], object], failed: Callable[[str], object] | None = None
    ) -> None:
        """Run `work` on a daemon thread, so that it cannot delay quitting.

        Afterwards, call `then` with its result or `failed` with its error message, on the UI thread.
        """

        def attempt() -> None:
            try:
                result = work()
                done = self.Done(lambda: then(result))
            except (Exception, SystemExit) as error:
                message = explained(error)
                done = self.Done(lambda: failed(message) if failed else self.say(message, error=True))
            with contextlib.suppress(RuntimeError):  # the app has closed meanwhile
                self.post_message(done)

        threading.Thread(target=attempt, daemon=True).start()

    def on_page_done(self, message: Done) -> None:
        message.stop()
        message.then()
