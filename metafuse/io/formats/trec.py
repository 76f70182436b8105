"""Files without a header whose fields are separated by white space.

These are TREC runs and qrels, and the shorter lines of MS MARCO, ColBERT and Tevatron.
"""

from collections.abc import Iterable
from typing import Any

import attrs
import polars as pl

from metafuse.errors import counted, quoted
from metafuse.io.cells import field, split_at_white_space
from metafuse.io.records import HIGHEST_USUAL_LABEL, Check, Faults, Role, gathered, merge_conflict, number, screened
from metafuse.io.sources import Block

_SAMPLE_LINES = 1000


@attrs.frozen
class Layout:
    """The names of the fields on a line, and the role of the field that holds the value."""

    names: tuple[str, ...]
    role: Role

    def __len__(self) -> int:
        return len(self.names)

    def __str__(self) -> str:
        return ", ".join(self.names)

    def __getitem__(self, name: str) -> pl.Expr:
        return field(self.names.index(name)) if name in self.names else pl.lit(None, pl.String)


TREC_RUN = Layout(("topic", "Q0", "document", "rank", "score", "tag"), "score")
_COLBERT_RUN = Layout(("topic", "document", "rank", "score"), "score")
_MS_MARCO_RUN = Layout(("topic", "document", "rank"), "rank")
_SCORED_RUN = Layout(("topic", "document", "score"), "score")
_SCORE_FIRST_RUN = Layout(("topic", "document", "score", "rank"), "score")
_TREC_QRELS = Layout(("topic", "0", "document", "label"), "label")
_SHORT_QRELS = Layout(("topic", "document", "label"), "label")
_FIELDS_READ = len(TREC_RUN) + 1


def read_trec(blocks: Iterable[Block], faults: Faults, *, qrels: bool) -> pl.DataFrame:
    parts, layout = [], None
    for block in blocks:
        rows = split_at_white_space(block, _FIELDS_READ)
        if rows.height:
            layout = layout or _layout(rows.head(_SAMPLE_LINES), block, faults, qrels)
            role = layout.role
            text, rank = layout[role], number(layout["rank" if role == "score" else ""])
            rows = rows.with_columns(
                topic=field(0), document=layout["document"], text=text, value=number(text), rank=rank
            )
            parts.append(screened(rows, role, faults, _shape_checks(layout)))
            faults.tag = rows.tail(1).select(layout["tag"]).item() or ""
    found = gathered(parts, "label" if qrels else faults.role, faults)
    if layout is _MS_MARCO_RUN and not faults.reading.by_rank:
        faults.origin = "unnamed column"
        _doubt_ranks(found, faults)
    elif layout is _SHORT_QRELS:
        _doubt_labels(found, faults)
    return found


def _layout(sample: pl.DataFrame, block: Block, faults: Faults, qrels: bool) -> Layout:
    """Return the layout that most lines have, so that one truncated line cannot change how the rest are read."""
    usual, other = (_TREC_QRELS, TREC_RUN) if qrels else (TREC_RUN, _TREC_QRELS)
    widths = sample.select(pl.sum_horizontal(field(index).is_not_null() for index in range(len(TREC_RUN)))).to_series()
    width = max(widths.mode(), key=lambda each: (each == len(usual), each))
    sample = sample.filter(widths == width)
    line, first_field = sample.select("line", field(0)).row(0)

    def mostly(condition: pl.Expr) -> bool:
        return bool(sample.select(condition.fill_null(False).mean()).item() > 0.5)

    third, fourth = number(field(2)), number(field(3))
    if width == len(_SHORT_QRELS):
        return _SHORT_QRELS if qrels else _SCORED_RUN if _holds_scores(sample, third) else _MS_MARCO_RUN
    # In TREC qrels the second field is the same on most lines, where a run has its documents.
    is_run = width == len(_COLBERT_RUN) and mostly(
        (field(1) != field(1).shift()).fill_null(~field(1).is_in(["0", "Q0"]))
    )
    for layout, rank, score in [(_COLBERT_RUN, third, fourth), (_SCORE_FIRST_RUN, fourth, third)]:
        if is_run and mostly((rank % 1 == 0) & (score % 1 != 0)):
            if not qrels:
                return layout
            other = layout
    if width == len(other):
        looks, wanted = ("a run", "qrels") if qrels else ("qrels", "a run")
        raise faults.refusal(line, f"this looks like {looks}, not {wanted} ({usual})")
    header = "qid,docno,label" if qrels else "qid,docno,score"
    if width == 1 and any(mark in first_field for mark in ",;|"):
        raise faults.refusal(line, f"a table needs a header that names its columns, such as {header}")
    worded = number(field(1)).is_null() & (field(1).str.to_uppercase() != "Q0")
    if qrels and mostly(worded) and block.text.lstrip().partition(b"\n")[0].strip().count(b"\t") == 2:
        raise faults.refusal(line, f"an id may hold a space; if so, add a header such as {header}, with tabs")
    return usual


def _holds_scores(sample: pl.DataFrame, value: pl.Expr) -> bool:
    """Return True if a third column is plainly a score: fractions, or numbers that fall and are no ranks or labels."""
    step, size = value.diff().over(field(0)), pl.len().over(field(0))
    falls = (step <= 0).all() & (step < 0).any() & (step != -1).any()  # steps of one may be ranks, listed worst first
    is_unusual = ((value % 1 != 0) | (value.abs() > size.clip(HIGHEST_USUAL_LABEL))).any()
    return bool(sample.select(((value % 1 != 0).mean() > 0.5) | (falls & is_unusual)).item())


def _shape_checks(layout: Layout) -> list[Check]:
    def shown(row: dict[str, Any]) -> list[str]:
        return [text for index in range(_FIELDS_READ) if (text := row[f"field{index}"]) is not None]

    def too_few(row: dict[str, Any]) -> str:
        found = f"{quoted(' '.join(shown(row)))} has {counted(len(shown(row)), 'field')}"
        return f"{found}, not {len(layout)} ({layout}); the line may be truncated"

    def too_many(row: dict[str, Any]) -> str:
        return f"{quoted(' '.join(shown(row)))} does not fit the fields {layout}; an id may hold a space"

    surplus = field(len(layout)).is_not_null()
    if layout is TREC_RUN:
        # A run's tag may contain spaces. An id may not, because that shifts the rank into the score's field.
        whole_rank = layout["rank"].cast(pl.Int64, strict=False).is_not_null()
        numeric_tag = number(layout["tag"]).is_finite().fill_null(False)
        sound = whole_rank & number(layout["score"]).is_not_null() & ~numeric_tag
        surplus = (surplus & ~sound) | (number(layout["rank"]).is_null() & numeric_tag)
    return [
        merge_conflict(field(0)),
        Check("truncated line", field(len(layout) - 1).is_null(), too_few),
        Check("too many fields", surplus, too_many),
    ]


def _by_topic(rows: pl.DataFrame) -> pl.DataFrame:
    value = pl.col("value").abs()
    return rows.group_by("topic").agg(size=pl.len(), least=value.min(), most=value.max(), distinct=value.n_unique())


def _doubt_ranks(rows: pl.DataFrame, faults: Faults) -> None:
    """Refuse a third column that does not look like ranks. Whole-number scores or labels would be read upside down."""
    lists, advice = _by_topic(rows), "If they are scores, add the header `qid docno score`"
    doubtful = lists.filter((pl.col("least") > 1) | (pl.col("distinct") < pl.col("size"))).height
    if doubtful * 2 > lists.height:
        where = f"in {counted(doubtful, 'topic')} of {lists.height:,}"
        raise faults.refusal(
            None, f"its third column is read as ranks, but {where} they repeat or start above 1. {advice}"
        )


def _doubt_labels(rows: pl.DataFrame, faults: Faults) -> None:
    """Refuse three-column qrels whose labels look like ranks, since the file is probably a run."""
    lists = _by_topic(rows)
    counting = (pl.col("distinct") == pl.col("size")) & (pl.col("most") - pl.col("least") + 1 == pl.col("size"))
    if lists.select(counting.all() & (pl.col("most") > 4).any() & (pl.col("size") > 4).any()).item():
        raise faults.refusal(None, "its labels count up like ranks in every topic, so it looks like a run")
