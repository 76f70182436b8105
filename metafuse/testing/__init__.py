"""The conformance kit: checks that a component keeps its contract. It needs no test runner.

from metafuse.testing import assert_conforms

def test_it_conforms():
    assert_conforms(MyOptimizer)
"""

from metafuse.testing.kit import Finding, Report, assert_conforms, check

__all__ = ["Finding", "Report", "assert_conforms", "check"]
