"""Reports, drawn from stored results alone. In each of them, users' text stays text."""

from pathlib import Path

from metafuse.data.atomic import write_text
from metafuse.study.results import Results

REPORT_FILES = (
    "summary.md",
    "summary.tex",
    "summary.csv",
    "topics.csv",
    "trials.csv",
    "junit.xml",
    "report.html",
)


def write_reports(results: Results, folder: Path) -> None:
    from metafuse.study.reports import html, junit, markup, tidy

    writers = (markup.markdown, markup.latex, tidy.summary, tidy.topics, tidy.trials, junit.junit, html.page)
    for name, write in zip(REPORT_FILES, writers, strict=True):
        write_text(folder / name, write(results))
