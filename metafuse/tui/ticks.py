"""Things to tick. Textual's own show an X either way, and tell on from off by colour alone."""

from collections.abc import Collection, Mapping
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Checkbox, OptionList

from metafuse.tui.text import plain


class Tick(Checkbox):
    @property
    def BUTTON_INNER(self) -> str:  # type: ignore[override]
        return "✓" if self.value else " "


class TickList(OptionList):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("space", "select", "Tick")]

    def __init__(self, descriptions: Mapping[str, str], ticked: Collection[str]) -> None:
        self._descriptions, self._ticked = descriptions, set(ticked)
        super().__init__(*map(self._line, descriptions), classes="panel")

    @property
    def ticked(self) -> list[str]:
        return [name for name in self._descriptions if name in self._ticked]

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        name = list(self._descriptions)[event.option_index]
        self._ticked ^= {name}
        self.replace_option_prompt_at_index(event.option_index, self._line(name))

    def _line(self, name: str) -> Content:
        width = max(map(len, self._descriptions))
        label = plain(f"[✓] {name:<{width}}  ", "bold") if name in self._ticked else plain(f"[ ] {name:<{width}}  ")
        return Content.assemble(label, plain(self._descriptions[name], "dim"))
