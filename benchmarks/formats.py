"""Reading and writing one run in each format, against ranx."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import ranx

import metafuse as mf
from harness import SMALL, against, print_table, read_set, save_set
from processes import METAFUSE, cost

FILES = [
    "run.trec",
    "run.trec.gz",
    "run.trec.bz2",
    "run.trec.xz",
    "run.trec.zst",
    "run.json",
    "run.jsonl",
    "run.parquet",
]
RANX_KINDS = {"run.trec": "trec", "run.trec.gz": "gz", "run.json": "json", "run.parquet": "parquet"}
RANX_COLUMNS = {"q_id_col": "query_id", "doc_id_col": "doc_id"}


def main(data: Path) -> None:
    qrels, runs = read_set(data / "robust03")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        small = dict(_cells(mf.simulate(**SMALL)[1][0]))
        large = dict(_cells(runs[0]))
        save_set(qrels, [])
        rows = (
            [name, *small[name], *large[name], cost(*METAFUSE, "eval", "qrels", name) if Path(name).exists() else ""]
            for name in large
        )
        print_table(["Format", "Read, small", "Write, small", "Read, 100,000 lines", "Write, the same", "`eval`"], rows)


def _cells(run: mf.Run) -> Iterator[tuple[str, list[str]]]:
    nested, frame = run.to_dict(), run.to_pandas().astype({"query_id": object, "doc_id": object})
    theirs = ranx.Run(nested)

    def on_file(name: str) -> list[str]:
        kind = RANX_KINDS.get(name)

        def their_reading() -> ranx.Run:
            return ranx.Run.from_parquet(name) if kind == "parquet" else ranx.Run.from_file(name, kind)

        their_writing = None if kind in (None, "gz") else lambda: theirs.save(f"their-{name}", kind)
        writing = against(lambda: run.save(name), their_writing)
        return [against(lambda: mf.read_run(name), their_reading if kind else None), writing]

    yield from ((name, on_file(name)) for name in FILES)
    run.to_polars().write_csv("run.csv")
    yield "run.csv", [against(lambda: mf.read_run("run.csv"), None), ""]
    yield "dict", [against(lambda: mf.read_run(nested), lambda: ranx.Run(nested)), against(run.to_dict, theirs.to_dict)]
    reading = against(lambda: mf.read_run(frame), lambda: ranx.Run.from_df(frame, **RANX_COLUMNS))
    yield "pandas", [reading, against(run.to_pandas, theirs.to_dataframe)]
