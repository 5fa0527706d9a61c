"""Stands in for systemctl and systemd-run, as far as the package's postinst uses them.

$UNITS maps each running unit to its command line. Restarts are appended to $RESTARTS.
"""

import json
import os
import subprocess
import sys

UNITS = json.loads(os.environ["UNITS"])


def systemctl(words):
    if "list-units" in words:
        for unit in UNITS:
            print(unit, "loaded active running hookgate, a TLS proxy for webhooks")
    elif "--property=ExecStart" in words:
        command = UNITS[words[-1]]
        print(f"{{ path={command.split()[0]} ; argv[]={command} ; ignore_errors=no ; pid=1 ; status=0/0 }}")
    elif "--property=MainPID" in words:
        print(0)
    elif "show" in words:
        print("WorkingDirectory=\nUser=hookgate")
    elif "try-restart" in words:
        with open(os.environ["RESTARTS"], "a") as restarts:
            print(*words, file=restarts)


def systemd_run(words):
    if "BROKEN" in os.environ:
        sys.exit("Failed to start transient service unit")
    [path] = [word.partition("file:")[2] for word in words if "StandardOutput=" in word]
    _, *arguments = words[words.index("--") + 1:]
    with open(path, "w") as output:
        sys.exit(subprocess.call([os.environ["HOOKGATE"], *arguments], stdout=output, stderr=output))


{"systemctl": systemctl, "systemd-run": systemd_run}[sys.argv[1]](sys.argv[2:])
