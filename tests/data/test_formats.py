import bz2
import contextlib
import gzip
import lzma
import warnings
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import metafuse as mf

RUN = {"01": {"a": 1234.5, "b": 2.25}, "2": {"007": -0.5}}
TREC = b"01 Q0 a 1 1234.5 t\n01 Q0 b 2 2.25 t\n2 Q0 007 1 -0.5 t\n"
SAVED = {
    "old Mac line ends": TREC.replace(b"\n", b"\r"),
    "other white space": TREC.replace(b" ", b"\v\f \t"),
    "tag with spaces": TREC.replace(b" t\n", b" BM25 [m] 2\n"),
    "joined files with marks": b"\xef\xbb\xbf" + TREC.replace(b"\n2", b"\n\xef\xbb\xbf2"),
    "gz without its suffix": gzip.compress(TREC),
    "bz2": bz2.compress(TREC),
    "xz": lzma.compress(TREC),
    "TREC under a header": b"qid Q0 docno rank score tag\n" + TREC,
    "title and empty rows": b"My run;;\n;;\nTopic;Doc ID;SCORE\n01;a;1.234,5\n;;\n01;b;2,25\n2;007;-0,5\n",
    "quoted thousands": b'"score","qid","docno"\n"1,234.5",01,a\n2.25,01,b\n-.5,2,"007"\n',
    "text over two lines": b'qid,query,docno,score\n01,"x\ny",a,1234.5\n01,x,b,2.25\n2,z,007,-0.5\n',
    "pandas index": b",qid,docid,docno,score\n0,01,9,a,1234.5\n1,01,8,b,2.25\n2,2,7,007,-5E-1\n",
    "dated title": b"Exported;Ann;02.01.2027\nqid;docno;score\n01;a;1234,5\n01;b;2,25\n2;007;-0,5",
    "numbered title": b"BM25 results 2024\nqid docno score\n01 a 1234.5\n01 b 2.25\n2 007 -0.5",
    "header as a comment": b"#qid\tdocno\tscore\n01\ta\t1234.5\n01\tb\t2.25\n2\t007\t-0.5",
    "comment above TREC": b"# qid Q0 docno rank score tag\n" + TREC,
    "row commented out": b"qid,docno,score\n01,a,1234.5\n# 01,x,9\n01,b,2.25\n2,007,-0.5",
    "stray quotes": b'qid\tdocno\tscore\ttext\n01\ta\t1234.5\t"It was\n01\tb\t2.25\tx\n2\t007\t-0.5\t6"',
    "quoted as R does": b'"qid" "docno" "score"\n"01" "a" 1234.5\n"01" "b" 2.25\n"2" "007" -0.5',
    "ColBERT": b"01\ta\t1\t1234.5\n01\tb\t2\t2.25\n2\t007\t1\t-0.5",
    "header again": b"qid\tdocno\tscore\n01\ta\t1234,5\n01\tb\t2,25\nqid\tdocno\tscore\n2\t007\t-0,5",
}
IDS = st.text(st.characters(codec="utf-8"), min_size=1, max_size=6) | st.sampled_from(
    ["#x", '{"', "a b", "qid", "x^", "PAR1"]
)


def nested(values):
    return st.dictionaries(IDS, st.dictionaries(IDS, values, min_size=1, max_size=4), min_size=1, max_size=3)


@pytest.mark.parametrize("kind", SAVED)
def test_a_run_reads_the_same_however_it_was_saved(kind):
    Path("run").write_bytes(SAVED[kind])
    assert mf.read_run("run").to_dict() == RUN


@given(nested(st.floats(allow_nan=False)), st.sampled_from(["r.json", "r.parquet", "r.json.gz", "r.parquet.xz"]))
def test_any_run_survives_json_and_parquet(content, name):
    mf.read_run(content).save(name)
    assert mf.read_run(name).to_dict() == content


@given(nested(st.floats(allow_nan=False)), IDS, st.sampled_from(["r.run", "r.bz2"]))
def test_a_trec_file_reads_back_the_same_or_is_not_written(content, tag, name):
    Path(name).unlink(missing_ok=True)
    try:
        mf.read_run(content, tag).save(name)
    except mf.InputError as error:
        assert "would not read back" in str(error)
        assert not Path(name).exists()
    else:
        assert mf.read_run(name).to_dict() == content


@given(nested(st.integers(-3, 5)), st.sampled_from(["q.json", "q.parquet"]))
def test_any_qrels_survive_a_write_and_a_read(content, name):
    mf.read_qrels(content).save(name)
    assert mf.read_qrels(name).to_dict() == content


@given(
    st.sampled_from([b"", b"PAR1\0", b'{"', b"\x1f\x8b", b"BZh", *SAVED.values()]),
    st.binary(max_size=30) | st.text('01a ,;"\t\n{}:#.', max_size=30).map(str.encode),
    st.integers(0, 90),
    st.sampled_from(["error", "skip"]),
)
def test_arbitrary_bytes_are_read_or_refused_by_name(start, noise, at, on_bad_line):
    Path("noise").write_bytes(start[:at] + noise + start[at:])
    for read in (mf.read_run, mf.read_qrels):
        with warnings.catch_warnings(action="ignore"):
            try:
                assert len(read("noise", on_bad_line=on_bad_line)) > 0
            except mf.InputError as error:
                assert str(error).startswith("noise")


def test_frames_go_in_and_out():
    run = mf.read_run(RUN)
    for frame in (run.to_polars(), run.to_polars().lazy(), run.to_pandas(), run.to_pandas(pyterrier=True)):
        assert mf.read_run(frame) == run
    assert run.to_pandas(pyterrier=True)["rank"].tolist() == [0, 1, 0]
    qrels = mf.read_qrels(pd.DataFrame({"qid": [7, 7], "docno": [10**18 + 1, 5], "label": [1.0, 0.0]}))
    assert qrels.to_dict() == {"7": {"1000000000000000001": 1, "5": 0}}
    assert mf.read_qrels(qrels.to_pandas(pyterrier=True)) == qrels


def test_ids_that_a_float_may_have_rounded_are_refused():
    with pytest.raises(mf.InputError, match="give them as text"):
        mf.read_run(pl.DataFrame({"qid": ["1"], "docno": [1e18], "score": [1.0]}))


def test_runs_are_named_by_file_folder_or_prefix():
    for name in ("runs/b.run.gz", "runs/a", "runs/.hidden", "k1=0.9.run"):
        mf.read_run(RUN).save(name)
    runs = mf.read_runs(["runs", "k1=0.9.run", "b=0.4=k1=0.9.run"])
    assert [run.name for run in runs] == ["a", "b.run", "k1=0.9.run", "b=0.4"]


def test_standard_input_may_be_compressed(metafuse):
    Path("qrels").write_text("01 0 b 1\n")
    assert "0.5000" in metafuse("eval", "qrels", "-", "-m", "RR", stdin=gzip.compress(TREC)).stdout


def test_a_failed_write_leaves_the_old_file():
    from metafuse.io.output import atomic_output

    Path("out").write_text("old")
    with contextlib.suppress(KeyboardInterrupt), atomic_output("out") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"out": "old"}


def test_a_commented_header_aligned_with_tabs_names_the_columns():
    Path("run").write_text("#qid\t\tdocno\t\tscore\n1\t\ta\t\t1\n1\t\tb\t\t2\n1\t\tc\t\t3\n")
    assert mf.read_run("run").to_dict() == {"1": {"c": 3, "b": 2, "a": 1}}
