"""The shapes in which search and RAG teams keep results and judgments."""

import collections
import json
import types
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

import metafuse as mf
from metafuse.io import sources
from metafuse.io.formats import json_files

IDS = st.text("ab7 ,é\"'#", min_size=1, max_size=4).map(lambda text: f"x{text}0")
SCORES = st.floats(-1e6, 1e6, allow_subnormal=False).map(lambda score: float(f"{score:.12g}"))
TABLES = st.dictionaries(IDS, st.dictionaries(IDS, SCORES, min_size=1, max_size=4), min_size=1, max_size=4)
RUN = {"q1": {"a": 0.9, "b": 0.5, "c": 0.25}, "q2": {"c": 0.75, "a": 0.125}}
QRELS = {"q1": {"b": 1, "c": 1}, "q2": {"a": 1}}


def rows_of(table):
    return [(topic, document, value) for topic, values in table.items() for document, value in values.items()]


def records_of(table, value="score"):
    return [dict(zip(("Query Text", "_id", value), row, strict=True)) for row in rows_of(table)]


SHAPES = {
    "records": records_of,
    "triples": lambda table, value: rows_of(table),
    "pairs": lambda table, value: {topic: list(each.items()) for topic, each in table.items()},
    "hits": lambda table, value: [
        {"id": topic, "query": "text", "docs": [{"id": d, "document": "text", value: v} for d, v in each.items()]}
        for topic, each in table.items()
    ],
    "parallel lists": lambda table, value: [
        {"qid": topic, "doc_ids": list(each), f"{value}s": list(each.values())} for topic, each in table.items()
    ],
    "responses": lambda table, value: {
        topic: {"took": 3, "hits": {"total": {"value": 9}, "hits": [{"_id": d, value: v} for d, v in each.items()]}}
        for topic, each in table.items()
    },
    "a topic on each line": lambda table, value: [{topic: each} for topic, each in table.items()],
    "wrapped": lambda table, value: {"model": {"name": "m", "revision": "1"}, "default": {"test": table}},
    "wrapped records": lambda table, value: {"name": "set", "data": records_of(table, value)},
    "columns": lambda table, value: pd.DataFrame(records_of(table, value)).to_dict("list"),
}


def written(content, name="file"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def workbook(**sheets):
    with xlsxwriter.Workbook("book.xlsx") as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return "book.xlsx"


@pytest.mark.parametrize("shape", SHAPES)
@given(table=TABLES, encoding=st.sampled_from(["utf-8", "utf-16"]))
def test_a_shape_reads_back_from_python_and_from_a_file(shape, table, encoding):
    for read, value in [(mf.read_run, "score"), (mf.read_qrels, "label")]:
        data = SHAPES[shape](table, value)
        assert read(data).to_dict() == table
        is_lines = isinstance(data, list) and (len(data) > 1 or isinstance(data[0], dict))
        assert read(written((json_lines(data) if is_lines else json.dumps(data)).encode(encoding))).to_dict() == table


@given(table=TABLES)
def test_a_workbook_reads_back(table):
    book = workbook(notes=[["About this file"]], data=[[], ["Title"], ["query", "doc_id", "score"], *rows_of(table)])
    assert mf.read_run(book).to_dict() == table


@given(table=TABLES, name=st.sampled_from(["run.jsonl", "run.jsonl.gz", "run.parquet"]))
def test_what_is_saved_reads_back(table, name):
    table["q"] = {"top": float("inf"), "bottom": float("-inf")}
    mf.read_run(table, as_is=True).save(name)
    assert mf.read_run(name).to_dict() == table


@given(table=TABLES)
def test_bare_ids_are_a_ranking_or_are_relevant(table):
    lists = {topic: list(each) for topic, each in table.items()}
    records = [{"question": topic, "relevant_doc_ids": ids, "retrieved_ids": ids[::-1]} for topic, ids in lists.items()]
    assert {topic: list(each) for topic, each in mf.read_run(lists).to_dict().items()} == lists
    pl.DataFrame(records).write_parquet("golden.parquet")
    for source in (written(json_lines(records)), pd.DataFrame(records), "golden.parquet"):
        assert mf.read_qrels(source).to_dict() == {topic: dict.fromkeys(ids, 1) for topic, ids in lists.items()}
        assert {topic: list(each)[::-1] for topic, each in mf.read_run(source).to_dict().items()} == lists


@pytest.mark.parametrize(
    "cell", ["b, c", "b|c", "b;c", "['b', 'c']", "('b', 'c',)", "['b' 'c']", '[""b"",""c""]', "b\nc"]
)
def test_a_cell_may_list_the_relevant_ids(cell):
    assert mf.read_qrels(written(f'id,question,relevant_ids\nq1,why?,"{cell}"\nq2,how?,a\n')).to_dict() == QRELS


@pytest.mark.parametrize(
    ("read", "data", "expected"),
    [
        (
            mf.read_run,
            {"q": {"ids": [["7", "3"]], "scores": [[0.5, 0.25]], "documents": [["x", "y"]]}},
            {"7": 0.5, "3": 0.25},
        ),
        (
            mf.read_run,
            {"q": {"hits": [{"_id": "b", "_score": None}, {"_id": "a", "_score": None}]}},
            {"b": -1, "a": -2},
        ),
        (mf.read_run, [{"qid": "q", "doc_ids": ["a", "b"], "ranks": [2, 1]}], {"b": -1, "a": -2}),
        (mf.read_run, {"q": [{"id": "a", "chunk_id": 0, "score": 0.5}]}, {"a": 0.5}),
        (mf.read_run, [{"query": "text", "hits": [{"qid": "q", "docid": "a", "score": 0.5}]}], {"a": 0.5}),
        (
            mf.read_qrels,
            {
                "index": "shop",
                "queries": [{"placeholders": {"$query": "q"}, "relevant_documents": {"0": ["a"], "2.0": ["b"]}}],
            },
            {"a": 0, "b": 2},
        ),
        (mf.read_qrels, [{"qid": "q", "expected_doc_id": "a", "tags": ["easy"]}], {"a": 1}),
        (mf.read_qrels, [{"qid": "q", "doc_ids": ["a", "b"], "relevant": [0, 1]}], {"a": 0, "b": 1}),
        (mf.read_qrels, [{"qid": "q", "retrieved": ["a"], "labels": [0], "relevant_ids": ["b"]}], {"b": 1}),
        (
            mf.read_qrels,
            pl.DataFrame({"qid": "q", "docno": "a", "label": pl.Series([0.7], dtype=pl.Float32)}),
            {"a": 0.7},
        ),
    ],
)
def test_other_keys_are_not_mistaken_for_documents_or_values(read, data, expected):
    assert read(data).to_dict() == {"q": expected}


def test_judgments_do_not_pass_for_a_run(small):
    qrels, runs = small
    with pytest.raises(mf.InputError, match="'relevant_docs' lists judgments"):
        mf.read_run([{"qid": topic, "relevant_docs": each} for topic, each in QRELS.items()])
    relevant = {topic: [d for d, label in each.items() if label > 0] for topic, each in qrels.to_dict().items()}
    with pytest.raises(mf.InputError, match="holds the judgments"):
        mf.train(qrels, {"a": runs[0], "b": relevant}, fusion="rrf")


def test_objects_of_client_libraries_are_hits():
    scored = collections.namedtuple("ScoredDoc", "query_id doc_id score")
    assert mf.read_runs([scored(*row) for row in rows_of(RUN)])[0].to_dict() == RUN
    hits = {t: [types.SimpleNamespace(id=0, score=s, payload={"key": d}) for d, s in RUN[t].items()] for t in RUN}
    assert mf.read_run(hits, column="document=payload.key").to_dict() == RUN


@pytest.mark.filterwarnings("ignore::metafuse.InputWarning")
def test_json_lines_give_the_same_in_blocks_of_any_size(monkeypatch):
    records = [{"qid": n // 9, "docno": f"d{n % 9}", "score": -n / 7, "text": "x"} for n in range(90)]
    records[50] = {**records[50], "qid": "5", "score": str(-50 / 7)}
    monkeypatch.setattr(sources, "_BLOCK", 700)
    assert mf.read_run(written(json_lines(records))) == mf.read_run(records)
    del records[70]["score"]
    with pytest.raises(mf.InputError, match=r"file, line 71: the score of .* is missing"):
        mf.read_run(written(json_lines(records)))


@given(
    table=st.dictionaries(st.integers(0, 99), st.dictionaries(st.integers(0, 9), SCORES, max_size=4), min_size=2),
    late=st.sampled_from(
        [{}, {"id": 1.5}, {"id": ["x"]}, {"id": None}, {"score": "0.5"}, {"id": ""}, {"score": None}, {"more": 1}]
    ),
)
def test_lines_of_hits_give_the_same_through_polars(table, late):
    lists = [
        [{"id": 7, "score": 1.0}, {"id": 8, "score": 0.0}],
        *([{"id": d, "score": s} for d, s in each.items()] for each in table.values()),
        [{"id": 0, "score": 0.5} | late],
    ]
    written(json_lines({"id": f"q{n}", "query": "text", "hits": hits} for n, hits in enumerate(lists)))

    def outcome(sampled_bytes):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(json_files, "_SAMPLED_BYTES", sampled_bytes or 1)
            if not sampled_bytes:
                patch.setattr(json_files, "_through_polars", lambda *_: None)
            try:
                return mf.read_run("file", as_is=True).to_dict()
            except mf.InputError as error:
                return str(error)

    assert outcome(1) == outcome(200) == outcome(None)


def test_a_repeated_hit_is_refused_with_its_line():
    lists = {"q1": "ab", "q2": "", "q3": "aba"}
    written(json_lines({"qid": t, "hits": [{"id": d, "score": 0.5} for d in ids]} for t, ids in lists.items()))
    with pytest.raises(mf.InputError, match="file, line 3: document 'a' is repeated in topic 'q3'"):
        mf.read_run("file")


@given(features=st.lists(st.lists(SCORES | st.sampled_from([None, 0.0]), min_size=2, max_size=2), max_size=6))
def test_each_letor_feature_is_a_run(features):
    features = [[1.0, 2.0], *features]
    lines = (
        f"{n % 3} qid:7 "
        + " ".join(f"{f}:{'NULL' if value is None else value}" for f, value in enumerate(row, 1) if value != 0)
        + f" #docid = d{n} inc = 1\n"
        for n, row in enumerate(features)
    )
    written("# features\n" + "".join(lines))
    assert mf.read_qrels("file").to_dict() == {"7": {f"d{n}": n % 3 for n in range(len(features))}}
    assert {run.name: run.to_dict() for run in mf.read_runs("file")} == {
        str(f + 1): {"7": {f"d{n}": row[f] for n, row in enumerate(features) if row[f] is not None}} for f in range(2)
    }


@pytest.mark.parametrize(
    "comment", ["#docid = ", "# docid = ", "# docid : ", "# docid=", "# doc ", "# docid ", "# ", "#"]
)
def test_a_letor_comment_names_the_document(comment):
    written(f"1 qid:7 1:0.5 {comment}d1 inc = 1\n0 qid:7 1:0.2 {comment}d2 inc = 1\n")
    assert mf.read_qrels("file").to_dict() == {"7": {"d1": 1, "d2": 0}}


def test_the_published_aggregation_set_is_refused_until_its_ranks_are_declared(real_data):
    folder = real_data / "mq2008-agg"
    for source in (folder, *folder.iterdir()):
        with pytest.raises(mf.InputError, match=r"upside down.*--distances '\*'"):
            mf.train(source, source, fusion="rrf")
    model = mf.train(folder, folder, fusion="rrf", distances="*", folds=5)
    assert model.about["held_out"]["AP"] == pytest.approx(0.4774, abs=5e-5)


@pytest.mark.parametrize(("column", "options"), [("system", {}), ("model", {}), ("arm", {"column": "run=arm"})])
def test_one_table_holds_several_runs(column, options):
    rows = [f"{t},{d},{sign * s},{name}\n" for t, d, s in rows_of(RUN) for name, sign in [("bm25", 1), ("ann", -1)]]
    runs = mf.read_runs(written(f"qid,docno,score,{column}\n" + "".join(rows)), distances="ann", **options)
    assert {run.name: run.to_dict() for run in runs} == {"bm25": RUN, "ann": RUN}
    with pytest.raises(mf.InputError, match="it holds 2 runs"):
        mf.read_run("file", **options)


def test_repeated_ranks_tell_snapshots_apart():
    written("Snapshot Name,Query Text,Doc ID,Doc Position\nold,q,a,1\nold,q,b,2\nnew,q,c,1\nnew,q,d,2\n")
    assert {run.name: list(run.documents) for run in mf.read_runs("file")} == {"old": ["a", "b"], "new": ["c", "d"]}


def test_a_system_may_have_found_nothing_for_a_topic():
    written("system,qid,docno,score\none,q1,a,2\ntwo,q1,,\ntwo,q2,b,1\n")
    with pytest.warns(mf.InputWarning, match="no results for 1 topic"):
        assert [run.to_dict() for run in mf.read_runs("file")] == [{"q1": {"a": 2}}, {"q2": {"b": 1}}]


def test_a_column_that_describes_each_hit_does_not_divide_a_run():
    assert mf.read_run([{**each, "retriever": each["_id"]} for each in records_of(RUN)]).to_dict() == RUN


def test_a_study_and_a_model_find_their_runs_in_one_table(small, metafuse):
    qrels, runs = small
    qrels.save("qrels.txt")
    pl.concat(run.to_polars().with_columns(system=pl.lit(run.name)) for run in runs).write_csv("all.csv")
    written(f"{runs[0].topics[0]}\t{runs[0].documents[0]}\n", "seen.tsv")
    metafuse("init", "qrels.txt", "all.csv", "-o", "studies/s.toml", "--drop", "seen.tsv")
    settings = ["data.exclude=['sim4']", "methods={RRF.fusion='rrf'}", "protocol.folds=2"]
    [row, _] = mf.run_study("studies/s.toml", overrides=settings).rows
    model = mf.train(qrels, runs[:3], fusion="rrf", drop="seen.tsv", folds=2)
    assert row.held_out["AP"] == pytest.approx(model.about["held_out"]["AP"])
    with pytest.warns(mf.InputWarning, match="left out: sim4"):
        assert model.fuse("all.csv") == model.fuse(runs[:3])


@pytest.mark.parametrize(
    "content",
    [
        "query,docid,rating\nq1,b,1\nq1,c,1\nq1,z,\nq3\nq4,,\nq2,a,1\n",
        json_lines([*records_of(QRELS, "rating"), {"Query Text": "q1", "_id": "z", "rating": None}]),
    ],
)
def test_what_nobody_has_rated_is_left_out(content):
    with pytest.warns(mf.InputWarning) as warnings:
        assert mf.read_qrels(written(content)).to_dict() == QRELS
    assert "no label for 1 document" in str(warnings[-1].message)


def test_text_labels_need_numbers():
    written("qid,docno,label\nq1,a,Exact\nq1,b,partial\nq1,c,exact\n")
    assert mf.read_qrels("file", labels="exact=2, Partial=0.5").to_dict() == {"q1": {"a": 2, "c": 2, "b": 0.5}}
    with pytest.raises(mf.InputError, match=r"line 3: the label 'partial' is text.*--labels"):
        mf.read_qrels("file", labels={"exact": 2})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("search,sku,stars\nq,a,1\n", "'stars'.*--column topic=search --column document=sku --column label=stars$"),
        ("query_id,product_id,esci_label\n1,a,E\n", "--column label=esci_label$"),
        ('{"train": {"q": ["a"]}, "test": {"q": ["b"]}}', "several places.*'train', 'test'.*document=train"),
        ('{"query": "q", "retrieved": ["a"]}\n', "'retrieved' lists results"),
        ('{"query": "q", "gold": ["a"], "expected": ["b"]}\n', "several keys"),
        ('{"query": "q", "ids": ["a"], "labels": [1, 2]}\n', "differ in length"),
        ('{"qid": 1, "docno": "a", "label": 1}\n{"qid": 1, "docn', "line 2: not valid JSON.*--on-bad-line skip"),
        ('{"qid": 1, "docs": [{"id": "a", "is_selected": 0}]}\n', "--column label=is_selected"),
        ('{"qid": 1, "doc_ids": ["a"], "clicks": [0]}\n', "'clicks' may hold labels"),
        ("qid,relevant_docs\nq,{'a': 2}\n", "more than a list of ids"),
        ('```json\n{"q": ["a"]}\n```\n', "line 1: this line is not JSON"),
        ("hard drive|SP25|0.6\nipod|MA14|1\n", "needs a header"),
        ("qid,relevant_ids\nq,a b\n", "one id or several"),
        ("id,qid,url,label\n" + "".join(f"{n},q{n // 3},u{n},1\n" for n in range(6)), "seems to number the rows"),
        ("1 qid:1 1:0.5 2:x # a\n", "line 1: '2:x' is not a feature"),
        ("1 a 1 0.9\n1 b 2 0.8\n1 c 3 0.7\n", "looks like a run"),
        ("1 0 a 1e9\n1 0 b 1e9\n", "beyond the limit of 1,000,000$"),
    ],
)
def test_qrels_are_refused_with_the_true_cause(content, cause):
    with pytest.raises(mf.InputError, match=cause):
        mf.read_qrels(written(content))


def test_a_workbook_names_its_bad_row_and_its_sheets():
    header = ["qid", "docno", "label"]
    with pytest.raises(mf.InputError, match="row 5: the label"):
        mf.read_qrels(workbook(data=[[], header, ["q", "a", 1], [], ["q", "b", 1e9]]))
    with pytest.raises(mf.InputError, match="several sheets could be meant: 'May', 'June'"):
        mf.read_qrels(workbook(May=[header, ["q", "a", 1]], June=[header, ["q", "a", 0]]))


AS_TEXT = {
    "trec": None,
    "json": json.dumps,
    "three columns": lambda table: "".join(f"{t}\t{d}\t{v}\n" for t, d, v in rows_of(table)),
    "json lines": lambda table: json_lines(records_of(table)),
    "bare ids": lambda table: json.dumps({t: [d for d, v in each.items() if v > 0] for t, each in table.items()}),
}


@pytest.mark.parametrize("form", AS_TEXT)
def test_swapped_arguments_are_refused(form, small, metafuse):
    for name, table in [("one", small[0]), ("two", small[1][0])]:
        values = {
            t: {d: abs(v) if name == "one" else 99.5 + v for d, v in each.items()}
            for t, each in table.to_dict().items()
        }
        table.save(name) if form == "trec" else written(AS_TEXT[form](values), name)
    metafuse("eval", "one", "two")
    assert "swapped" in metafuse("eval", "two", "one", "-m", "nDCG", code=2).stderr


def test_swapped_dicts_are_refused_but_a_typed_example_is_not(small):
    qrels, runs = small
    positive = {topic: {each: 2.0**score for each, score in own.items()} for topic, own in runs[0].to_dict().items()}
    with pytest.raises(mf.InputError, match="swapped"):
        mf.evaluate(positive, qrels.to_dict(), "nDCG")
    with pytest.raises(mf.InputError, match="swapped"):
        mf.evaluate({"1": {"a": 0.2, "b": 0.9, "c": 0.5}}, {"1": {"a": 1, "b": 0, "c": 2}}, "nDCG")
    several = {str(topic): list("abcdefg"[: 3 + topic % 5]) for topic in range(20)}
    assert mf.evaluate(several, {topic: ["a"] for topic in several}, "P@1") == {"P@1": 1}
    assert mf.evaluate({"1": {"a": 0.9, "b": 0.5, "c": 0.1}}, {"1": {"a": 3, "b": 2, "c": 1}}, "nDCG") == {"nDCG": 1}


def test_a_swap_that_would_not_read_is_not_suggested(metafuse):
    written("1 0 a 1\n", "one")
    written("1 0 b 1\n", "two")
    message = metafuse("eval", "one", "two", code=2).stderr
    assert "looks like qrels" in message
    assert "swapped" not in message


def test_parquet_has_the_columns_that_ranx_reads():
    for table in (mf.read_run(RUN), mf.read_qrels(QRELS)):
        table.save("out.parquet")
        assert set(pl.read_parquet("out.parquet").select("q_id", "doc_id", "score").rows()) == set(
            rows_of(table.to_dict())
        )


def test_a_run_is_collected_from_a_search_function():
    queries = {"q1": "red kettle", "q2": "hose", "q3": "nothing"}
    results = {"red kettle": RUN["q1"], "hose": RUN["q2"], "nothing": {}}
    assert mf.collect(lambda text: results[text].items(), queries, name="dense").to_dict() == RUN
    ranked = mf.collect(lambda text: iter(results[text]), list(results)).to_dict()
    assert {topic: list(each) for topic, each in ranked.items()} == {"red kettle": ["a", "b", "c"], "hose": ["c", "a"]}
    with pytest.raises(KeyError, match="the topic 'q9'"):
        mf.collect(results.__getitem__, {"q9": "unknown"})
