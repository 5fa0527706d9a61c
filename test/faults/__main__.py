"""Usage: python3 -m faults SECONDS SEED. The ledgers and logs of a run that fails are kept."""

import contextlib
import io
import shutil
import sys
import tempfile
from pathlib import Path

from .runner import run


def main(seconds, seed):
    folder = Path(tempfile.mkdtemp(prefix="hookgate-faults-"))
    print(f"Seed {seed}, for {seconds} s. If it fails, its ledgers and logs stay in {folder}", flush=True)
    # The harness prints hookgate's log, which is in the folder already.
    with contextlib.redirect_stdout(io.StringIO()):
        report = run(folder, seconds, seed)
    print(report)
    if not report.passed:
        sys.exit(1)
    shutil.rmtree(folder)


main(*map(int, sys.argv[1:]))
