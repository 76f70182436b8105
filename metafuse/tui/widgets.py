"""Checkbox widgets, and helpers that build text for widgets without reading users' text as markup."""

from collections.abc import Collection, Mapping
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Checkbox, OptionList

from metafuse.errors import printable


def plain(text: str, style: str = "") -> Content:
    return Content.styled(printable(text), style)


def cell(text: str, style: str = "", *, number: bool = False) -> Text:
    return Text(printable(text), style, justify="right" if number else "left", no_wrap=True, overflow="ellipsis")


def lines(*parts: Content | str) -> Content:
    return Content("\n").join(plain(part) if isinstance(part, str) else part for part in parts)


def bar(share: float, width: int) -> str:
    eighths = round(max(0.0, min(1.0, share)) * width * 8)
    return "█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8].strip()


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
