"""The conformance kit, which checks that a component behaves as metafuse requires.

It needs no test runner, but fits into one:

    from metafuse.testing import assert_conforms

    def test_it_conforms():
        assert_conforms(MyOptimizer)
"""

from metafuse.testing.kit import Finding, Report, assert_conforms, check

__all__ = ["Finding", "Report", "assert_conforms", "check"]
