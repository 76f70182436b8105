"""Text for widgets. What users typed is never read as markup."""

from rich.text import Text
from textual.content import Content

from metafuse.errors import printable


def plain(text: str, style: str = "") -> Content:
    return Content.styled(printable(text), style)


def cell(text: str, style: str = "", *, figure: bool = False) -> Text:
    return Text(printable(text), style, justify="right" if figure else "left", no_wrap=True, overflow="ellipsis")


def lines(*parts: Content | str) -> Content:
    return Content("\n").join(plain(part) if isinstance(part, str) else part for part in parts)


def bar(share: float, width: int) -> str:
    eighths = round(max(0.0, min(1.0, share)) * width * 8)
    return "█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8].strip()
