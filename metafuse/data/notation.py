"""Numbers as spreadsheets write them: 1,234.5 or 1.234,5."""

import polars as pl

from metafuse.data.entries import number
from metafuse.data.faults import Faults
from metafuse.errors import quoted

_GROUPED = r"^[+-]?[1-9]\d{{0,2}}(?:[{mark} '\u00a0\u202f\u2019]\d{{3}})+(?:[{decimal}]\d+)?$"


def read_numbers(rows: pl.DataFrame, separator: str, faults: Faults) -> pl.Series:
    """The column `text` as numbers, null where it holds none, in the notation that the column bears out."""
    text = rows["text"]
    plain = text.cast(pl.Float64, strict=False)
    if plain.null_count() == text.null_count():
        return plain
    point, comma = rows.select(point=_in_notation(".", ","), comma=_in_notation(",", "."))
    for_point, for_comma = (
        int((ours.is_not_null() & theirs.is_null()).sum()) for ours, theirs in [(point, comma), (comma, point)]
    )
    either_way = (point != comma).fill_null(False)
    if for_point == for_comma == 0:
        takes_comma = separator == ";" and text.filter(either_way).str.contains(",").any()
    else:
        takes_comma = for_comma > for_point
    # A mark is taken to group thousands only if some number shows both marks, or that one twice.
    chosen, mark = (comma, ".") if takes_comma else (point, ",")
    shows_grouping = text.filter(chosen.is_not_null()).str.contains(r"[.,].*[.,]").any()
    doubtful = rows.filter(either_way & text.str.contains(mark, literal=True))
    if doubtful.height and not shows_grouping:
        line, value = doubtful.select("line", "text").row(0)
        raise faults.refusal(
            line,
            f"the {mark!r} in {quoted(value)} may mark decimals or thousands; "
            "save the numbers without thousands marks, and with a decimal point",
        )
    return chosen


def _in_notation(decimal: str, mark: str) -> pl.Expr:
    text = pl.col("text").str.replace("\u2212", "-", literal=True)
    grouped = text.str.contains(_GROUPED.format(decimal=decimal, mark=mark))
    ungrouped = pl.when(~text.str.contains(mark, literal=True)).then(text)
    digits = pl.when(grouped).then(text.str.replace_all(rf"[^\d+\-{decimal}]", "")).otherwise(ungrouped)
    return number(digits.str.replace(decimal, ".", literal=True))
