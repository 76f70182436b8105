"""The result table in Markdown, for a CI summary, and in LaTeX, for a paper."""

import re
from collections.abc import Callable, Iterator

from metafuse.errors import printable
from metafuse.study.results import Results
from metafuse.study.summary_table import TextTable, captions, rank_table, reference_table, summary_table

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "†": r"\dag{}",
    # After a row's closing \\, these would be read as its arguments.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
} | {character: "\\" + character for character in "&%$#_{}"}
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def markdown(results: Results) -> str:
    blocks = [f"## {_markdown(results.title)}", *map(_markdown, captions(results))]
    for table in filter(None, [summary_table(results), rank_table(results), reference_table(results)]):
        rule = "|" + "|".join(":--" if x < table.labels else "--:" for x in range(len(table.header))) + "|"
        header, *rows = ("| " + " | ".join(row) + " |" for row in _cells(table, _markdown, "**{}**"))
        blocks += ["\n".join([header, rule, *rows]), " ".join(map(_markdown, table.legend))]
    verdicts = [
        f"- {'PASS' if each.met else '**FAIL**'}: {_markdown(each.claim)} ({_markdown(each.detail)})"
        for each in results.expectations
    ]
    return "\n\n".join(filter(None, [*blocks, "\n".join(verdicts)])) + "\n"


def latex(results: Results) -> str:
    table = summary_table(results)
    header, *rows = (" & ".join(row) + r" \\" for row in _cells(table, _latex, r"\textbf{{{}}}"))
    caption = _latex(
        " ".join(
            [
                results.title.rstrip(".") + ("" if results.title.endswith("?") else "."),
                *captions(results),
                *table.legend,
            ]
        )
    )
    columns = "l" * table.labels + "r" * (len(table.header) - table.labels)
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", rf"\begin{{tabular}}{{{columns}}}"]
    lines += [r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def _cells(table: TextTable, escape: Callable[[str], str], bold: str) -> Iterator[list[str]]:
    yield list(map(escape, table.header))
    for y, row in enumerate(table.rows):
        yield [bold.format(escape(cell)) if (y, x) in table.best else escape(cell) for x, cell in enumerate(row)]


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def _markdown(text: str) -> str:
    # GitHub makes mentions and emoji even of escaped text; only an invisible character in them stops it.
    text = re.sub(r"(?<![\w@])(@)(?=\w)|(:)(?=[a-z_]+:)", lambda match: match[0] + "\u2060", text)
    return re.sub(r"[\\`*_\[\]|~$#<>&]", lambda match: _ENTITIES.get(match[0], "\\" + match[0]), _one_line(text))


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in _one_line(text))
