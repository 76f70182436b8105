import gzip
from pathlib import Path

import pytest

import metafuse as mf
from metafuse.io import sources

GOOD = b"1 Q0 a 1 3 t\n1 Q0 b 2 2 t\n"
BAD_LINES = {
    b"1 Q0 c 3 nan t": "NaN",
    b"1 Q0 a 3 1 t": "is repeated in topic '1' \\(first on line 1\\)",
    b"1 Q0 c 3": "truncated",
    b"<<<<<<< HEAD": "merge-conflict",
    b"1 Q0 c 7 3 0.5 t": "may hold a space",
    b"1 Q0 c d 3 0.5": "may hold a space",
    b"1 Q0 c 3 high t": "not a number",
}


def written(content):
    Path("file").write_bytes(content)
    return "file"


@pytest.mark.parametrize(("line", "cause"), BAD_LINES.items())
def test_a_bad_line_is_named_and_can_be_skipped(line, cause):
    path = written(GOOD + b"\n# note\n" + line + b"\n")
    with pytest.raises(mf.InputError, match=f"file, line 5: .*{cause}.*--on-bad-line skip"):
        mf.read_run(path)
    with pytest.warns(mf.InputWarning, match="skipped 1 bad line"):
        assert mf.read_run(path, on_bad_line="skip").to_dict() == {"1": {"a": 3, "b": 2}}


def test_skipping_keeps_a_repeated_documents_best_score_also_for_distances():
    path = written(b"1 Q0 a 1 1 t\n1 Q0 a 1 5 t\n")
    with pytest.warns(mf.InputWarning):
        assert mf.read_run(path, on_bad_line="skip").to_dict() == {"1": {"a": 5}}
        assert mf.read_run(path, on_bad_line="skip", distances=True).to_dict() == {"1": {"a": -1}}


def test_labels_must_be_finite_and_agree():
    assert mf.read_qrels(written(b"1 0 a 1.0\n1 0 a 1\n")).to_dict() == {"1": {"a": 1}}
    for content, cause in {
        b"1 0 a 1\n1 0 b inf\n": "beyond the limit",
        b"1 0 a 1\n1 0 a 2\n": "judged twice",
    }.items():
        with pytest.raises(mf.InputError, match=f"line 2: .*{cause}"):
            mf.read_qrels(written(content))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (GOOD + "1 Q0 é 3 1 t".encode("latin-1"), "line 3: this is not UTF-8"),
        (GOOD.decode().encode("utf-16")[:-1], "not text, or it is cut short"),
        (gzip.compress(GOOD * 99)[:-12], "archive is corrupt"),
        (b"PAR1\0\0\0", "Parquet file is corrupt"),
        (b"1 0 a 1\n", "looks like qrels"),
        (b"qid,docno,label\n1,a,1\n", "no column for the score"),
        (b"1\ta\t20\n1\tb\t30\n", "If they are scores"),
        (b"qid docno rank\n1 a 2.5\n1 b 1.0\n1 c 0.7\n", "nor are most"),
        (b"qid,item,score\n1,a,1\n", "no column for the document"),
        (b"qid,docno,distance\n1,a,1\n", "--distances"),
        (b"qid,docno,score,tag\n1,a,-5.5,x\n1,c,-1", "line 3: .*truncated"),
        (b"qid,docno,score,\n1,a,2,5\n", "line 2: a decimal comma"),
        (b"qid,docno,score\n1,a,12.345\n1,c,NA\n", "line 3: .*'NA'"),
        (b"qid\tdocno\tscore\n1\ta\t11.251\n1\tb\t0,5\n", "line 2: .*decimals or thousands"),
        (b'qid,docno,score,text\n1,a,3,"x\n1,b,2,y\n1,c,1,z"', "line 2: .*swallows"),
        (b"PK\x03\x04\0", "workbook"),
        (b"1,a,0.5\n", "needs a header"),
        (b"qid,docno,score\n1,a,12,5\n", "line 2: '5' lies beyond"),
        (b'qid,docno,score\n1,a,"1,234"\n', "line 2: .*decimals or thousands"),
        (b'qid,docno,score\n1,"a,1\n1,b,2\n', "line 2: a quotation mark"),
        (b'{"1": {"a": 1, "a": 2}}', "'a' is repeated in topic '1'"),
        (b'{"1": {"a": NaN}}', "'a' in topic '1' is NaN"),
        (b'{"1":\n {"a": 1,\n', "line 3: not valid JSON"),
        (b'{"a":' * 100_000, "nested deeper"),
        (GOOD + b"x" * (sources.MAX_LINE + 1), "line 3: longer than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_is_refused_with_its_true_cause(content, cause):
    with pytest.raises(mf.InputError, match=f"^file.*{cause}"):
        mf.read_run(written(content))


def test_a_bad_cell_does_not_change_how_the_others_are_read():
    with pytest.warns(mf.InputWarning):
        run = mf.read_run(written(b"qid;docno;score\n1;a;13\n1;b;11.251\n1;c;#N/A"), on_bad_line="skip")
    assert run.to_dict() == {"1": {"a": 13, "b": 11.251}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"1\tdoc 1\t1\n1\tdoc 2\t0\n", "may hold a space"),
        (b"".join(b"1\td%d\t%d\n" % (n, n) for n in range(1, 9)), "looks like a run"),
    ],
)
def test_three_column_qrels_that_are_something_else_are_refused(content, cause):
    with pytest.raises(mf.InputError, match=cause):
        mf.read_qrels(written(content))


def test_an_archive_that_expands_without_end_is_stopped(monkeypatch):
    monkeypatch.setattr(sources, "ALWAYS_ALLOWED", 1 << 20)
    with pytest.raises(mf.InputError, match="times its size"):
        mf.read_run(written(gzip.compress((b"#" * 999 + b"\n") * 1000) * 100))


def test_line_numbers_hold_across_blocks(monkeypatch):
    monkeypatch.setattr(sources, "_BLOCK", 50)
    lines = b"".join(b"1 Q0 d%d 1 1 t\r\n" % number for number in range(40))
    with pytest.raises(mf.InputError, match="line 41:"):
        mf.read_run(written(lines + b"1 Q0 x 1 nan t"))


def test_two_runs_may_not_share_a_name():
    with pytest.raises(mf.InputError, match="two runs have the name 'run'"):
        mf.read_runs(["a/run", "b/run.gz"])


def test_gaps_between_run_and_qrels_are_counted():
    with pytest.warns(mf.InputWarning) as caught:
        mf.evaluate({"1": {"a": 1}, "2": {"a": 1}}, {"1": {"x": 1.0}, "3": {"y": 1.0}})
    said = " ".join(str(each.message) for each in caught)
    assert all(words in said for words in ["1 of 2 judged topics missing", "1 extra topic", "no document in common"])
