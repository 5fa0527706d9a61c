"""A short fault run. test/faults/run makes longer ones."""

from faults import runner
from faults.test_reconciliation import TestReconciliation  # noqa: F401 (so that CI collects it)


def test_fault_run(tmp_path):
    report = runner.run(tmp_path, seconds=15, seed=1)
    assert report.passed, str(report)
