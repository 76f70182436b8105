import csv
import html
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from metafuse.study.run.store import REPORT_FILES
from scenarios import stored, write_scenario

NAME = r"=1+1 <script>a|b</script> *x* [y](z) $\frac{ & 100% _#"


@pytest.fixture
def reports(files, metafuse):
    Path("runs/sim1").rename("runs/<img src=x> $a^$")
    extra = f"[methods.'{NAME}']\nfusion = 'regression'\n[sweep]\nevaluations = [20, 40]\n"
    extra += f"[[expect]]\nmethod = '{NAME}'\nat_least = 2\n"
    said = metafuse("run", write_scenario(extra), "--set", f"title='{NAME}'", code=1).stdout
    assert NAME in said
    return {name: Path("results/small", name).read_text() for name in REPORT_FILES}


def test_users_text_stays_text_in_every_report(reports):
    page = reports["report.html"]
    assert not re.search(r"<script|<img|(src|href)=\"http", page)
    assert html.unescape(page).count(NAME) >= 4
    assert page.count("<svg") == 6

    rendered = MarkdownIt("commonmark").enable("table").render(reports["summary.md"])
    assert f"{html.escape(NAME)}</td>" in rendered

    assert NAME in ElementTree.fromstring(reports["junit.xml"]).find(".//testcase").get("name")

    escaped = r"\textless{}script\textgreater{}a\textbar{}b\textless{}/script\textgreater{} {*}x{*} {[}y{]}(z) "
    assert escaped + r"\$\textbackslash{}frac\{ \& 100\% \_\#" in reports["summary.tex"]

    for name in ("summary.csv", "topics.csv", "trials.csv"):
        assert f"'{NAME}" in {line["method"] for line in csv.DictReader(reports[name].splitlines())}


@pytest.mark.parametrize("simulated", [True, False])
def test_the_terminal_and_every_captioned_report_say_whether_the_data_is_simulated(files, metafuse, simulated):
    data = "simulate = { topics = 10, depth = 50 }" if simulated else "qrels = 'qrels.txt'\nruns = ['runs/*']"
    Path("small.toml").write_text(f"[data]\n{data}\n[methods.RRF]\nfusion = 'rrf'\n")
    outputs = {"terminal": metafuse("run", "small.toml").stdout}
    for name in ("summary.md", "summary.tex", "report.html"):
        outputs[name] = Path("results/small", name).read_text(encoding="utf-8")
    has_notice = {name: "The data is simulated" in text for name, text in outputs.items()}
    assert has_notice == dict.fromkeys(outputs, simulated)


def test_reports_are_redrawn_from_stored_results_alone(reports, metafuse):
    for name in REPORT_FILES:
        Path("results/small", name).unlink()
    Path("qrels.txt").unlink()
    metafuse("report", "results/small")
    assert {name: Path("results/small", name).read_text() for name in REPORT_FILES} == reports
    values = [float(line["held_out"]) for line in csv.DictReader(reports["topics.csv"].splitlines())][:12]
    assert sum(values) / 12 == pytest.approx(stored()["rows"][0]["held_out"]["AP"])
