"""Runs and qrels as Python objects or parsed JSON. Each shape is flattened into a table, and read like any other.

The shapes are a mapping from each topic to its documents, and a list of records. A record is either one document, or
one topic with its documents. A topic's documents are ids, (id, value) pairs, hit objects or an {id: value} mapping.
Judgments may also be grouped as {label: [ids]}.
"""

import itertools
import numbers
import re
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import polars as pl

from metafuse.errors import counted, quoted, some
from metafuse.io.columns import DOCUMENT_IDS, find_column, find_role, is_read
from metafuse.io.formats import nesting
from metafuse.io.formats.frames import read_frame
from metafuse.io.formats.nesting import CONTAINERS, keys_and_values
from metafuse.io.options import column_option
from metafuse.io.records import Faults

MAX_KEYS = 1000
_SAMPLED, _DEEPEST_KEY = 1000, 2
_GRADE = re.compile(r"-?[0-9]{1,2}(\.[0-9]+)?")
_ID_TYPES = (str, numbers.Integral, uuid.UUID)


@attrs.frozen
class Flat:
    """Part of an input as a table. Columns that cannot be needed are there by name, but hold nulls."""

    table: pl.DataFrame
    lines: pl.Series
    listed: bool = False
    """Whether the rows come from lists, which mean something even without values."""


def read_objects(data: Any, faults: Faults, *, qrels: bool) -> pl.DataFrame:
    faults.unit = "record"
    if isinstance(data, pl.LazyFrame) or hasattr(data, "columns"):
        faults.unit = "row"
        if not _lists_documents(data, faults, qrels):
            return read_frame(data, faults, qrels=qrels)
        data = _rows(data)
    elif isinstance(data, Mapping) and all(isinstance(data.get(key), list) for key in ("columns", "data")):
        # pandas calls this shape "split".
        data = [dict(zip(data["columns"], row, strict=False)) if isinstance(row, list) else row for row in data["data"]]
    elif isinstance(data, Mapping):
        data = nesting.unwrapped(data, faults, qrels=qrels)
    if isinstance(data, Mapping) and nesting.is_columns(data, faults):
        cells = (each.values() if isinstance(each, Mapping) else each for each in data.values())
        data = [dict(zip(data, row, strict=True)) for row in zip(*cells, strict=True)]
    elif isinstance(data, Mapping) and nesting.is_rows(data, faults):
        data = list(data.values())
    elif isinstance(data, Mapping) and not nesting.is_record(data, faults):
        faults.unit = None
        topics, lists = keys_and_values(data)
        return read_flat([_by_topic(topics, lists, range(len(topics)), faults, qrels)], faults, qrels=qrels)
    if isinstance(data, bytes) or not isinstance(data, Iterable):
        raise faults.refusal(None, f"expected a file, a dict, a list of records or a frame, not {quoted(data)}")
    records = [data] if isinstance(data, Mapping) else list(data)
    return read_flat([flattened(records, range(1, len(records) + 1), faults, qrels=qrels)], faults, qrels=qrels)


def as_container(results: Any) -> Any:
    """Return what a search function gave as a list or a mapping, even if it was a frame, an iterator or an object."""
    if results is None or isinstance(results, CONTAINERS):
        return results
    if hasattr(results, "columns"):
        return _rows(results)
    if hasattr(results, "items"):
        return dict(results.items())
    is_list = isinstance(results, Iterator | Collection) and not isinstance(results, str)
    return list(results) if is_list else _fields(results) or [results]


def read_flat(parts: Iterable[Flat], faults: Faults, *, qrels: bool) -> pl.DataFrame:
    filled = [part for part in parts if len(part.lines)]
    if not filled:
        raise faults.empty("label" if qrels else "score")
    table = pl.concat((part.table for part in filled), how="diagonal_relaxed")
    lines = pl.concat([part.lines for part in filled])
    return read_frame(table, faults, qrels=qrels, lines=lines, listed=all(part.listed for part in filled))


def flattened(records: list[Any], lines: Sequence[int], faults: Faults, *, qrels: bool) -> Flat:
    """Return the table of some records. `lines` gives the place of each in the input."""
    if set(map(type, records)) - {dict}:
        records, lines = _as_records(records, lines, faults, qrels)
    examples = nesting.examples_in(records[:_SAMPLED])
    if path := nesting.inner_topic(examples, faults):
        dotted = "{}.{}".format(*path)
        name = dotted if faults.reading.names_column("topic", dotted) else "qid"
        inner = (each if isinstance(each := record.get(path[0]), Mapping) else {} for record in records)
        records = [{**record, name: each.get(path[1])} for record, each in zip(records, inner, strict=True)]
        examples = nesting.examples_in(records[:_SAMPLED])
    if examples and all(isinstance(each, CONTAINERS) for each in examples.values()):
        # Each record is a mapping from topics to their documents.
        places = [line for line, record in zip(lines, records, strict=True) for _ in record]
        topics, lists = ([each for record in records for each in part(record)] for part in (dict.keys, dict.values))
        keys_differ = len(examples) > max(map(len, records[:_SAMPLED]))
        if keys_differ or nesting.list_key(examples, faults, qrels=qrels, guess=False) is None:
            return _by_topic(topics, lists, places, faults, qrels)
    key = nesting.list_key(examples, faults, qrels=qrels)
    if key is None:
        return Flat(pl.DataFrame(_columns_of(records, faults)), pl.Series(np.asarray(lines, np.uint32)))
    scalars = [name for name, value in examples.items() if not isinstance(value, CONTAINERS)]
    if (topic := nesting.topic_key(scalars, faults)) is None:
        raise faults.refusal(
            None,
            f"no key for the topic (qid, query_id, query) among {some(map(quoted, examples), 20)}; "
            f"name it, as in {column_option('topic', next(iter(scalars), 'NAME'))}",
        )
    run = find_role(scalars, "run", faults.reading)
    shared = {topic if faults.reading.names_column("topic", topic) else "qid": topic}
    if nesting.hits_name_topic(topic, examples[key], faults):
        shared = {}
    shared |= {} if run is None else {scalars[run]: scalars[run]}
    columns = {str(name): _ids([record.get(key) for record in records]) for name, key in shared.items()}
    values = nesting.value_keys(examples, key, faults, qrels=qrels)
    lists = [_listed(record, key, values, line, faults) for record, line in zip(records, lines, strict=True)]
    if lacking := sum(key not in record for record in records):
        faults.remarks.append(f"no {quoted(key)} in {counted(lacking, 'record')}, left out")
    flat = _joined(columns, lists, lines, faults, qrels, all_relevant=nesting.says_relevant(key))
    if not nesting.is_other_side(key, faults, qrels=qrels):
        return flat
    # Results may carry their labels, and judgments their scores, but only under a key that says so.
    has_objects = isinstance(next(iter(examples[key]), None), Mapping)
    if not (values or has_objects) or not nesting.has_value(flat.table.columns, faults):
        raise nesting.wrong_side(key, faults, qrels=qrels)
    return attrs.evolve(flat, listed=False)


def _by_topic(topics: list[Any], lists: list[Any], lines: Sequence[int], faults: Faults, qrels: bool) -> Flat:
    # Among lists of relevant ids, a single id may stand alone.
    allowed = (*CONTAINERS, str) if qrels and isinstance(next(iter(lists), None), list) else CONTAINERS
    for topic, listed, line in zip(topics, lists, lines, strict=True):
        if listed is not None and not isinstance(listed, allowed):
            shapes = "{topic: {document: number}}, {topic: [documents]} or a list of records"
            raise faults.refusal(line, f"expected {shapes}, but {quoted(topic)} holds {quoted(listed)}")
    return _joined({"qid": _checked_ids(topics, faults)}, lists, lines, faults, qrels, all_relevant=False)


def _joined(
    shared: dict[str, pl.Series],
    lists: list[Any],
    lines: Sequence[int],
    faults: Faults,
    qrels: bool,
    *,
    all_relevant: bool,
) -> Flat:
    """Return a row for each hit of each list. `shared` has the columns with one value for each list."""
    sizes, hits, values = [], list[Any](), list[Any]()
    for listed, line in zip(lists, lines, strict=True):
        documents, beside = _hits(listed, line, faults, qrels)
        sizes.append(len(documents))
        hits += documents
        if beside or values:
            # Beside topics with labels, a topic's bare ids are relevant. Beside scores, they lack one.
            values += [1 if qrels else None] * (len(hits) - len(beside) - len(values))
            values += beside
    kinds, stands_alone = set(map(type, hits)), True
    if all(issubclass(kind, _ID_TYPES) for kind in kinds):
        columns = {"docno": _checked_ids(hits, faults, kinds)}
    else:
        hits = hits if kinds == {dict} else [_as_hit(hit, faults) for hit in hits]
        columns = _hit_columns(hits, faults, qrels)
        # An unknown key may hold the label, or the score if it is a fraction. The user must then name it.
        has_fraction = any(isinstance(cell, float) for cell in nesting.examples_in(hits[:_SAMPLED]).values())
        stands_alone = all_relevant if qrels else not has_fraction
    if values:
        columns["label" if qrels else "score"] = _values(values)
    owner = np.repeat(np.arange(len(sizes)), sizes)
    table = pl.DataFrame(columns | {name: column.gather(owner) for name, column in shared.items()})
    return Flat(table, pl.Series(np.asarray(lines, np.uint32)[owner]), listed=stands_alone)


def _hits(listed: Any, line: int, faults: Faults, qrels: bool) -> tuple[list[Any], list[Any]]:
    """Return a topic's ids or hit objects, and their values if those are given beside them."""
    if isinstance(listed, Mapping):
        ids, values = keys_and_values(listed)
        if not nesting.has_containers(values):
            return ids, values
        if all(isinstance(each, Mapping) for each in values) and nesting.has_value(list(values[0]), faults):
            return [{**fields, "docno": document} for document, fields in zip(ids, values, strict=True)], []
        if (
            qrels
            and all(isinstance(each, list) for each in values)
            and all(_GRADE.fullmatch(str(each)) for each in ids)
        ):
            pairs = [(document, grade) for grade, each in zip(ids, values, strict=True) for document in each]
            return _hits(pairs, line, faults, qrels)
        key = nesting.list_key(listed, faults, qrels=qrels, guess=False)
        if key is None and any(isinstance(each, Mapping) for each in values):
            cause = f"found no list of documents among the keys {some(map(quoted, ids))}"
            raise faults.refusal(line, f"{cause}; the response to a search must stand under its topic's id")
        if key is None:
            return ids, values
        inner = _listed(listed, key, nesting.value_keys(listed, key, faults, qrels=qrels), line, faults)
        hits, values = _hits(inner, line, faults, qrels)
        is_bare = hits and not nesting.has_value(list(_as_hit(hits[0], faults)), faults)
        if is_bare and nesting.is_other_side(key, faults, qrels=qrels):
            raise nesting.wrong_side(key, faults, qrels=qrels)
        return hits, values
    if isinstance(listed, set | frozenset) and not qrels:
        raise faults.refusal(line, "a set of documents has no order; give a list, best first")
    listed = nesting.one_query("", listed) if isinstance(listed, list) and len(listed) == 1 else listed
    hits = [] if listed is None else list(listed) if isinstance(listed, CONTAINERS) else [listed]
    if not hits or type(hits[0]) not in (list, tuple):
        return hits, []
    for hit in hits:
        if type(hit) not in (list, tuple) or len(hit) != 2:
            raise faults.refusal(line, f"{quoted(hit)} is not a pair of an id and a number")
    return [hit[0] for hit in hits], [hit[1] for hit in hits]


def _listed(record: Mapping[Any, Any], key: Any, values: dict[Any, str], line: int, faults: Faults) -> Any:
    """Return a record's documents, joined with the lists of `values` that run parallel to them."""
    documents = nesting.one_query(key, record.get(key))
    if not values or not isinstance(documents, list | tuple | np.ndarray) or not len(documents):
        return documents
    hits = [dict(_as_hit(each, faults)) for each in documents]
    for other, name in values.items():
        cells = nesting.one_query(other, record.get(other))
        if not isinstance(cells, CONTAINERS) or len(cells) != len(hits):
            faults.reject(line, "lists of different lengths", f"{quoted(key)} and {quoted(other)} differ in length")
            return None
        for hit, cell in zip(hits, cells, strict=True):
            hit[name] = cell
    return hits


def _hit_columns(hits: list[Any], faults: Faults, qrels: bool) -> dict[str, pl.Series]:
    """Return the columns of hit objects. A hit's `id` is its document's, while its `document` is usually the text."""
    # Engines give a null score when they sort by something else, and some clients leave the id null.
    columns = {
        name: column
        for name, column in _columns_of(hits, faults).items()
        if column.dtype == pl.Null or not column.is_null().all() or (qrels and is_value(name, faults))
    }
    names, reading = list(columns), faults.reading
    document, bare = find_role(names, "document", reading), find_column(names, "id")
    is_weak = document is None or (
        find_column([names[document]], DOCUMENT_IDS) is None and not reading.names_column("document", names[document])
    )
    if bare is not None and is_weak:
        columns["docno"] = columns.pop(names[bare])
    return columns


def _columns_of(records: list[Any], faults: Faults, prefix: str = "") -> dict[str, pl.Series]:
    """Return a column for each key. The keys of an inner object get dotted names, such as `metadata.doc_id`."""
    keys = dict.fromkeys(itertools.chain.from_iterable(records))
    if len(keys) > MAX_KEYS:
        if prefix:
            return {}
        raise faults.refusal(None, f"its records have more than the limit of {MAX_KEYS:,} different keys")
    columns, examples = dict[str, pl.Series](), nesting.examples_in(records[:_SAMPLED])
    for key in keys:
        name = f"{prefix}{key}"
        if isinstance(examples.get(key), Mapping) and prefix.count(".") < _DEEPEST_KEY:
            inner = [each if isinstance(each := record.get(key), Mapping) else {} for record in records]
            columns |= _columns_of(inner, faults, f"{name}.")
        elif is_read(name, faults.reading):
            convert = _values if is_value(name, faults) else _ids
            columns[name] = convert([record.get(key) for record in records])
        else:
            columns[name] = pl.Series(dtype=pl.Null).extend_constant(None, len(records))
    return columns


def is_value(name: str, faults: Faults) -> bool:
    """Return True if a column that is read holds numbers, and not ids or names."""
    is_name = any(find_role([name], role, faults.reading) is not None for role in ("topic", "document", "run"))
    return not is_name and not name.lower().rstrip("_").endswith(("id", "ids"))


def _as_records(items: list[Any], lines: Sequence[int], faults: Faults, qrels: bool) -> tuple[list[Any], list[int]]:
    records, kept = [], []
    for item, line in zip(items, lines, strict=True):
        if type(item) in (list, tuple) and len(item) == 3:
            item = dict(zip(("qid", "docno", "label" if qrels else "score"), item, strict=True))
        if isinstance(item, nesting.Repeating):
            faults.reject(line, "repeated key", f"a key is repeated in {quoted(item.pairs)}")
        elif (fields := _fields(item)) is None:
            faults.reject(line, "not a record", f"{quoted(item)} is not a record with a topic and documents")
        else:
            records.append(dict(fields))
            kept.append(line)
    return records, kept


def _as_hit(hit: Any, faults: Faults) -> Mapping[Any, Any]:
    if isinstance(hit, _ID_TYPES):
        return {"docno": hit}
    if (fields := _fields(hit)) is None:
        raise faults.refusal(None, f"the id {quoted(hit)} is neither text nor a whole number")
    return fields


def _fields(item: Any) -> Mapping[Any, Any] | None:
    """Return the fields of a mapping, a named tuple or a client library's object, or None for anything else."""
    if isinstance(item, Mapping):
        return item
    if hasattr(item, "_asdict"):
        return dict(item._asdict())
    names = getattr(item, "__dict__", None) or getattr(item, "__slots__", None)
    return {name: getattr(item, name, None) for name in names} if names else None


def _lists_documents(frame: Any, faults: Faults, qrels: bool) -> bool:
    """Return True if each row of the frame is a topic with a list of documents."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        is_nested = any(dtype.is_nested() for dtype in frame.collect_schema().dtypes())
    else:
        is_nested = any(
            dtype.kind == "O" and nesting.has_containers(frame.iloc[:_SAMPLED, index].to_numpy())
            for index, dtype in enumerate(frame.dtypes)
        )
    examples = nesting.examples_in(_rows(frame.head(_SAMPLED))) if is_nested else {}
    return nesting.list_key(examples, faults, qrels=qrels) is not None


def _rows(frame: Any) -> list[dict[Any, Any]]:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect().to_dicts()
    return [dict(zip(frame.columns, row, strict=True)) for row in frame.to_numpy(object, na_value=None)]


def _checked_ids(ids: list[Any], faults: Faults, kinds: set[type] | None = None) -> pl.Series:
    column = _ids(ids, kinds)
    if column.has_nulls():
        bad = ids[column.is_null().arg_true()[0]]
        cause = "is not UTF-8 text" if isinstance(bad, str) else "is neither text nor a whole number"
        raise faults.refusal(None, f"the id {quoted(bad)} {cause}")
    return column


def _ids(cells: list[Any], kinds: set[type] | None = None) -> pl.Series:
    """Return the cells as text, with null for one that cannot be an id. `kinds` has their types, if known."""
    try:
        if (kinds or set(map(type, cells))) <= {str}:
            return pl.Series(cells, dtype=pl.String)
    except (UnicodeError, TypeError):  # an id holds half of a surrogate pair
        pass
    return pl.Series([_as_id(cell) for cell in cells], dtype=pl.String)


def _as_id(cell: Any) -> str | None:
    if type(cell) is int:
        return str(cell)
    # Data frames turn whole numbers into floats, so 101.0 means the id "101".
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    text = str(cell) if isinstance(cell, _ID_TYPES) else None
    return text if text is None or text.isascii() or text.encode(errors="ignore").decode() == text else None


def _values(values: list[Any]) -> pl.Series:
    kinds = set(map(type, values))
    if kinds <= {float, type(None)}:
        return pl.Series(values, dtype=pl.Float64)
    if kinds == {int} and max(max(values), -min(values)) < 2**63:
        return pl.Series(values, dtype=pl.Int64)
    return pl.Series([_as_text(value) for value in values], dtype=pl.String)


def _as_text(value: Any) -> str | None:
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    return None if value is None else str(value).encode(errors="replace").decode()
