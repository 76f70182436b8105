"""Finding the data in nested objects: the place under a wrapper, and the key of a record that lists the documents."""

import itertools
import numbers
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from metafuse.errors import InputError, quoted, some
from metafuse.io.columns import JUDGED, RETRIEVED, TOPIC_IDS, TOPIC_NAMES, find_column, find_role, is_header
from metafuse.io.options import column_option, plain
from metafuse.io.records import Faults

CONTAINERS = (Mapping, list, tuple, set, frozenset, np.ndarray)
_DOCUMENTS = re.compile(r"(ids|docs|documents|chunks|passages|contexts|ctxs|nodes|points|items|sources|^response)$")
_NOT_DOCUMENTS = re.compile(
    r"negative|(ir|non|not)relevant|unrated|answer|meta|metric|param|config|tags|keyword|terms|categor|vector|embedding"
)
_VALUE_LISTS = {
    "label": re.compile(r"(label|grade|rating|relevance|^rel|^gain|^relevant|^isrelevant)s?$"),
    "distance": re.compile(r"distances?$"),
    "score": re.compile(r"(score|similarity|similaritie|^sim)s?$"),
    "rank": re.compile(r"^(rank|position)s?$"),
}
_DEEPEST_WRAPPER, _SAMPLED = 6, 100


class Repeating(dict[str, Any]):
    """A JSON object that repeats a key. It keeps every pair, where a plain dict would silently drop one."""

    pairs: list[tuple[str, Any]]


def keys_and_values(mapping: Mapping[Any, Any]) -> list[list[Any]]:
    columns = zip(*mapping.pairs, strict=True) if isinstance(mapping, Repeating) else (mapping, mapping.values())
    return list(map(list, columns))


def has_containers(cells: Iterable[Any]) -> bool:
    """Return True if one of the first cells is a list or a mapping."""
    return any(issubclass(kind, CONTAINERS) for kind in set(map(type, itertools.islice(cells, _SAMPLED))))


def examples_in(records: Iterable[Mapping[Any, Any]]) -> dict[Any, Any]:
    """Return a value for each key of the records, preferring a list that is not empty."""
    examples: dict[Any, Any] = {}
    for record in records:
        for key, value in record.items():
            known = examples.get(key)
            if known is None or (isinstance(value, CONTAINERS) and len(value) and not _is_filled(known)):
                examples[key] = value
    return examples


def unwrapped(data: Any, faults: Faults, *, qrels: bool) -> Any:
    """Return the one part of `data` that holds a run or qrels. If none clearly does, return it all."""
    places = {".".join(map(str, path)): (path, part) for path, part in _places(data, (), faults)}
    for name in faults.reading.column_names("document"):
        if len(named := [part for key, (path, part) in places.items() if name in (key, *path)]) == 1:
            faults.named_columns += (("document", name),)
            return named[0]
    if not places:
        return data
    if (place := only_place(list(places), qrels=qrels)) is not None:
        path, part = places[place]
        # Many services wrap anything in `results`, but a name such as `relevant_docs` is never that of a run.
        if path and not qrels and is_other_side(path[-1], faults, qrels=qrels):
            raise wrong_side(path[-1], faults, qrels=qrels)
        return part
    raise faults.refusal(
        None,
        f"several places could be meant: {some(map(quoted, places))}; "
        f"name one, as in {column_option('document', next(iter(places)))}",
    )


def only_place(names: list[str], *, qrels: bool) -> str | None:
    """Return the only name, or the only one that says that it holds qrels or a run, as wanted."""
    fitting = names if len(names) == 1 else [name for name in names if _side(name) == _wanted(qrels)]
    return fitting[0] if len(fitting) == 1 else None


def topic_key(keys: list[Any], faults: Faults) -> Any:
    """Return the key that names the topic in a record that lists documents. There, `id` is the topic's."""
    index = find_role(keys, "topic", faults.reading)
    if index is None or not faults.reading.names_column("topic", keys[index]):
        index = next((each for each in (find_column(keys, f"{TOPIC_IDS} id"), index) if each is not None), None)
    return None if index is None else keys[index]


def inner_topic(record: Mapping[Any, Any], faults: Faults) -> tuple[Any, Any] | None:
    """Return the outer and the inner key of a topic that an inner object names, as in `placeholders.$query`."""
    paths = [
        (outer, key)
        for outer, inner in record.items()
        if isinstance(inner, Mapping) and not _side(outer)
        for key, value in itertools.islice(inner.items(), _SAMPLED)
        if isinstance(value, str | int)
    ]
    named = [path for path in paths if faults.reading.names_column("topic", "{}.{}".format(*path))]
    usual = [path for path in paths if find_column([path[1]], TOPIC_NAMES) is not None]
    return named[0] if named else usual[0] if len(usual) == 1 and not is_record(record, faults) else None


def hits_name_topic(topic: Any, documents: Any, faults: Faults) -> bool:
    """Return True if a record's hits name their topic better than its key `topic` does, as with an id for a text."""
    hit = next(iter(documents), None)
    if not isinstance(hit, Mapping) or (own := find_role(hit, "topic", faults.reading)) is None:
        return False

    def preference(key: Any) -> tuple[bool, bool]:
        return faults.reading.names_column("topic", key), find_column([key], f"{TOPIC_IDS} id") is not None

    return preference(list(hit)[own]) > preference(topic)


def list_key(record: Mapping[Any, Any], faults: Faults, *, qrels: bool, guess: bool = True) -> Any:
    """Return the key under which a record lists documents, or None if the record is a single document.

    With `guess`, a record's only list counts even if its name says nothing.
    """
    lists = [key for key, value in record.items() if isinstance(value, CONTAINERS)]
    for key in lists:
        if faults.reading.names_column("document", key):
            faults.named_columns += tuple(("document", name) for name in faults.reading.column_names("document"))
            return key
    names = dict(zip(lists, plain(lists), strict=True))
    lists = [key for key in lists if not _NOT_DOCUMENTS.search(names[key])]
    lists = [key for key in lists if not _role_of_list(key, record)] or lists
    ours = [key for key in lists if _side(key) == _wanted(qrels)]
    if not lists or _is_one_document([key for key in record if key not in names], faults, has_list=bool(ours)):
        return None
    neutral = [key for key in lists if _side(key) is None]
    theirs = [key for key in lists if key not in ours and key not in neutral]
    keys = ours or [key for key in neutral if _DOCUMENTS.search(names[key])] or theirs or (neutral if guess else [])
    # Of `reference_contexts` and `reference_context_ids`, the first holds texts.
    keys = [key for key in keys if names[key].endswith("ids")] or keys
    if len(keys) > 1:
        raise faults.refusal(
            None,
            f"several keys could list the documents: {some(map(quoted, keys))}; "
            f"name one, as in {column_option('document', keys[0])}",
        )
    return keys[0] if keys else None


def is_other_side(key: Any, faults: Faults, *, qrels: bool) -> bool:
    """Return True if the key's name says that it lists results where qrels are wanted, or the reverse."""
    return _side(key) == _wanted(not qrels) and not faults.reading.names_column("document", key)


def wrong_side(key: Any, faults: Faults, *, qrels: bool) -> InputError:
    holds, wanted = ("results", "judgments") if qrels else ("judgments", "results")
    option = column_option("document", key)
    return faults.refusal(None, f"{quoted(key)} lists {holds}; if it does list {wanted}, give {option}")


def value_keys(record: Mapping[Any, Any], documents: Any, faults: Faults, *, qrels: bool) -> dict[Any, str]:
    """Return the keys whose lists give a value for each of the listed documents, each with its name as a column."""
    role = "label" if qrels else "score"
    lists = [key for key, value in record.items() if key != documents and isinstance(value, list | tuple | np.ndarray)]
    if named := [key for key in lists if faults.reading.names_column(role, key)]:
        return {named[0]: str(named[0])}
    # In a record that has both results and relevant documents, the values belong to the results.
    has_results = any(_side(key) == "run" and not _role_of_list(key, record) for key in lists)
    wanted = ["score", "distance", "rank"] if not qrels else [] if has_results else ["label", "score"]
    keys = {key: found for key in lists if (found := _role_of_list(key, record)) in wanted and found}
    if len(set(keys.values())) < len(keys):
        advice = f"name one, as in {column_option(role, next(iter(keys)))}"
        raise faults.refusal(None, f"several keys could hold the {role}s: {some(map(quoted, keys))}; {advice}")
    # Ignoring a list of labels with an unknown name would make every listed document relevant.
    unknown = [key for key in lists if _is_filled(record[key]) and _is_numeric(key, record[key]) and not _side(key)]
    if qrels and unknown and not keys and not says_relevant(documents):
        option = column_option("label", unknown[0])
        raise faults.refusal(None, f"{quoted(unknown[0])} may hold labels; if so, give {option}, and if not, remove it")
    return keys


def one_query(key: Any, value: Any) -> Any:
    """Return the inner list if `value` is the answer to a batch of one query, such as `{"ids": [["a", "b"]]}`."""
    if not isinstance(value, list) or len(value) != 1 or not isinstance(inner := value[0], list):
        return value
    is_pair = len(inner) == 2 and isinstance(inner[0], str | int) and isinstance(inner[1], numbers.Real)
    return value if is_pair and not str(key).lower().endswith(("ids", "scores", "distances")) else inner


def says_relevant(key: Any) -> bool:
    """Return True if the key's name says that all its documents are relevant, and not just that they were judged."""
    return _side(key) == "qrels" and not re.search(r"judg|label|rating|qrel|relevance", plain([key])[0])


def has_value(keys: list[Any], faults: Faults) -> bool:
    if (key := tuple(keys)) not in faults.keys_with_value:
        roles = (find_role(keys, role, faults.reading) for role in ("score", "rank", "label"))
        faults.keys_with_value[key] = any(index is not None for index in (*roles, find_column(keys, "distance")))
    return faults.keys_with_value[key]


def is_columns(data: Mapping[Any, Any], faults: Faults) -> bool:
    """Return True if the mapping is a table, with a list or an indexed mapping for each column."""
    is_nested = len(data) < _SAMPLED and all(isinstance(each, CONTAINERS) for each in data.values())
    if not is_nested or not is_header(data, faults.reading):
        return False
    return len({tuple(each) if isinstance(each, Mapping) else len(each) for each in data.values()}) == 1


def is_rows(data: Mapping[Any, Any], faults: Faults) -> bool:
    """Return True if the mapping is a table, with a flat record for each index."""
    first = next(iter(data.values()), None)
    if not isinstance(first, Mapping) or not any(
        isinstance(cell, str) for cell in itertools.islice(first.values(), _SAMPLED)
    ):
        return False
    return not has_containers(first.values()) and is_header(first, faults.reading)


def is_record(data: Mapping[Any, Any], faults: Faults) -> bool:
    """Return True if the mapping is about one topic, which it names."""
    keys = [key for key, value in itertools.islice(data.items(), _SAMPLED) if not isinstance(value, CONTAINERS)]
    return topic_key(keys, faults) is not None


def _places(data: Any, path: tuple[Any, ...], faults: Faults) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(data, Mapping) and data and len(path) < _DEEPEST_WRAPPER:
        sample = itertools.islice(data.items(), _SAMPLED)
        is_grouped = len(data) > 1 and all(_is_one_topic(each, faults) for each in data.values())
        if is_grouped or is_columns(data, faults) or all(_lists_documents(key, value, faults) for key, value in sample):
            yield path, data
        else:
            for key, value in data.items():
                if not _NOT_DOCUMENTS.search(str(key).lower()):
                    yield from _places(value, (*path, key), faults)
    elif isinstance(data, list | tuple) and data and _is_row(data[0], faults):
        yield path, data


def _lists_documents(topic: Any, value: Any, faults: Faults) -> bool:
    """Return True if `value` could be the results or judgments of `topic`."""
    if not isinstance(value, CONTAINERS) or not len(value):
        return value is None or isinstance(value, CONTAINERS)
    if isinstance(value, Mapping):
        if not has_containers(value.values()):
            return True
        if isinstance(first := next(iter(value.values())), Mapping) and has_value(list(first), faults):
            return True
        listing = (key for key in itertools.islice(value, _SAMPLED) if _side(key) or _DOCUMENTS.search(str(key)))
        return any(
            _lists_documents(topic, one_query(key, value[key]), faults) for key in listing if _is_filled(value[key])
        )
    first = next(iter(value))
    return not _is_row(first, faults) or str(topic) in map(str, first.values())


def _is_one_topic(value: Any, faults: Faults) -> bool:
    """Return True if `value` is a list of hits that all repeat one query."""
    if not isinstance(value, list) or not all(isinstance(each, Mapping) for each in value[:_SAMPLED]):
        return False
    hits = examples_in(value[:_SAMPLED])
    index = find_role(hits, "topic", faults.reading)
    has_lists = any(_side(key) and _is_filled(each) for key, each in hits.items())
    return not value or (
        index is not None
        and not has_lists
        and len({str(each.get(list(hits)[index])) for each in value[:_SAMPLED]}) == 1
    )


def _is_row(item: Any, faults: Faults) -> bool:
    """Return True if an item of a list names its own topic, which a hit does not."""
    if not isinstance(item, Mapping):
        return False
    has_list = any(_side(key) and _is_filled(value) for key, value in item.items())
    return find_role(item, "topic", faults.reading) is not None or (
        has_list and (is_record(item, faults) or inner_topic(item, faults) is not None)
    )


def _is_one_document(keys: list[Any], faults: Faults, *, has_list: bool) -> bool:
    is_named = any(_side(key) and str(key).lower().endswith("id") for key in keys)
    if is_named or find_role(keys, "document", faults.reading) is not None:
        return has_value(keys, faults) or not has_list
    has_ids = find_column(keys, "id") is not None and find_role(keys, "topic", faults.reading) is not None
    return has_ids and has_value(keys, faults) and not has_list


def _role_of_list(key: Any, record: Mapping[Any, Any]) -> str | None:
    """Return "label", "score", "distance" or "rank" if the key lists such values, and not documents."""
    [name], value = plain([key]), one_query(key, record[key])
    role = next((role for role, pattern in _VALUE_LISTS.items() if pattern.search(name)), None)
    if role is None or isinstance(value, Mapping) or isinstance(next(iter(value), 0), CONTAINERS):
        return None
    has_ids = any(_DOCUMENTS.search(str(other).lower()) and _side(other) != "run" for other in record if other != key)
    if name == "relevant":
        return role if has_ids and len(value) and set(value) <= {0, 1} else None
    return role if has_ids or _is_numeric(key, value) else None


def _is_numeric(key: Any, value: Any) -> bool:
    return not isinstance(value, Mapping) and isinstance(next(iter(one_query(key, value)), 0), numbers.Real)


def _is_filled(value: Any) -> bool:
    return isinstance(value, CONTAINERS) and len(value) > 0


def _side(key: Any) -> str | None:
    """Return "qrels" or "run" if the key's name says which of them it holds."""
    [name] = plain([key])
    return "qrels" if JUDGED.search(name) else "run" if RETRIEVED.search(name) else None


def _wanted(qrels: bool) -> str:
    return "qrels" if qrels else "run"
