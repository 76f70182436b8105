"""The text panels of the results page."""

import itertools

from textual.content import Content

from metafuse.errors import counted
from metafuse.study import charts
from metafuse.study.results import Results, Row
from metafuse.study.summary_table import TextTable, captions, rank_table, reference_table
from metafuse.tui.text import bar, lines, plain

_TOPICS_AT_EACH_END = 12


def weights(row: Row, width: int) -> Content:
    if not row.weights:
        return plain("This method has no weights.", "dim")
    return lines(*_bars(sorted(row.weights.items(), key=lambda pair: -pair[1]), width, ""))


def topics(results: Results, row: Row, width: int) -> Content:
    gains = charts.gains(results, row)
    if not gains:
        reason = (
            "This is the baseline. Choose another method to see"
            if row.method == results.baseline
            else "There are no held-out figures for"
        )
        return plain(f"{reason} its wins and losses.", "dim")
    wins, losses = [pair for pair in gains if pair[1] > 1e-12], [pair for pair in reversed(gains) if pair[1] < -1e-12]
    tied = len(gains) - len(wins) - len(losses)
    record = [counted(len(wins), "win"), counted(tied, "tie"), counted(len(losses), "loss", "losses")]
    heading = f"{', '.join(record)} against {results.baseline}"
    half, largest = width // 2 - 1, max(abs(gain) for _, gain in gains)
    left, right = (_bars(side[:_TOPICS_AT_EACH_END], half, "+", largest) for side in (wins, losses))
    pairs = itertools.zip_longest(left, right, fillvalue=plain(""))
    return lines(
        heading, *(Content.assemble(won.extend_right(half + 2 - won.cell_length), lost) for won, lost in pairs)
    )


def checks(results: Results) -> Content:
    parts: list[Content | str] = []
    for each in results.expectations:
        verdict = plain("✓ met ", "bold $text-success") if each.met else plain("✗ missed ", "bold $text-error")
        parts.append(Content.assemble(verdict, plain(f"{each.claim}: {each.detail}")))
    errors = dict.fromkeys(f"✗ {trial['method']}: {trial['error']}" for trial in results.failures)
    parts += [plain(text, "$text-error") for text in errors] + [
        plain(f"! {note}", "$text-warning") for note in results.data.notes
    ]
    parts += [plain(line, "dim") for line in captions(results)]
    for table in filter(None, [rank_table(results), reference_table(results)]):
        parts += ["", *_aligned(table), plain(" ".join(table.legend), "dim")]
    return lines(*parts)


def _bars(pairs: list[tuple[str, float]], width: int, sign: str, largest: float = 0) -> list[Content]:
    largest = largest or max((abs(value) for _, value in pairs), default=0) or 1
    names = min(width // 2, max((len(name) for name, _ in pairs), default=0))
    return [
        Content.assemble(
            plain(name).truncate(names, ellipsis=True, pad=True),
            plain(f" {value:{sign}7.4f} "),
            plain(
                bar(abs(value) / largest, max(1, width - names - 10)), "$text-primary" if value >= 0 else "$text-error"
            ),
        )
        for name, value in pairs
    ]


def _aligned(table: TextTable) -> list[str]:
    widths = [max(map(len, column)) for column in zip(table.header, *table.rows, strict=True)]
    return [
        "  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True))
        for row in [table.header, *table.rows]
    ]
