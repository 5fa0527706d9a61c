"""One whole run."""

import time

from .coverage import find_gaps
from .deployment import Deployment
from .report import Report
from .schedule import Schedule
from .violations import find_violations

LONGEST_EXTENSION = 120


def run(folder, seconds, seed):
    """Goes on past `seconds` while the run has gaps, so that a slow machine takes longer but still passes."""
    with Deployment(folder) as deployment:
        deployment.start(seed)
        backends = [backend.name for backend in deployment.backends]
        start = time.monotonic()
        with Schedule(deployment, seed) as schedule:
            schedule.run_for(seconds)
            while (find_gaps(deployment.ledgers(schedule.faults), backends)
                   and time.monotonic() < start + seconds + LONGEST_EXTENSION):
                schedule.run_for(2)
        elapsed = time.monotonic() - start
        deployment.finish()
        ledgers = deployment.ledgers(schedule.faults)
    return Report(seed, elapsed, ledgers, find_violations(ledgers), find_gaps(ledgers, backends))
