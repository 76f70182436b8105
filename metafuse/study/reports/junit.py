"""JUnit XML: a test for each expectation, and an error for each method whose trials did not all finish."""

from xml.etree import ElementTree

from metafuse.errors import printable
from metafuse.study.results import Results


def junit(results: Results) -> str:
    cases = [(each.claim, None if each.met else "failure", each.detail) for each in results.expectations]
    errors = {trial["method"]: trial["error"] for trial in reversed(results.failures)}
    for method in dict.fromkeys(row.method for row in results.rows if not row.complete):
        cases.append((f"{method}: all trials finish", "error", errors.get(method, "the study was stopped")))
    # Some CI systems take a report with no tests for a failure.
    cases = cases or [("all trials finish", None, "")]
    counts = {"tests": str(len(cases))} | {
        f"{kind}s": str(sum(case[1] == kind for case in cases)) for kind in ("failure", "error")
    }
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name=printable(results.title))
    for name, fault, detail in cases:
        case = ElementTree.SubElement(
            suite, "testcase", classname=printable(results.scenario_name), name=printable(name)
        )
        if fault:  # some CI systems show only the message, and others only the text
            ElementTree.SubElement(case, fault, message=printable(detail)).text = printable(detail)
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"
