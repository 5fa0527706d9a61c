"""Runs a command, and adopts its orphans as systemd would. Ends when all have, and fails if one crashed."""

import ctypes
import os
import signal
import sys

PR_SET_CHILD_SUBREAPER = 36


def interrupt_all(number, frame):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.killpg(os.getpid(), signal.SIGINT)


def main(command):
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGINT, interrupt_all)
    os.posix_spawnp(command[0], command, os.environ)
    crashed = False
    try:
        while True:
            pid, status = os.wait()
            code = os.waitstatus_to_exitcode(status)
            print(f"process {pid} ended with {code}", file=sys.stderr, flush=True)
            crashed = crashed or code not in (0, 2, -signal.SIGKILL)
    except ChildProcessError:
        return int(crashed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
