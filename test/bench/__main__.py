"""Measures hookgate beside its peers, and prints the best round of each. Bold marks the best peer."""

import argparse
import dataclasses
import json
import os
import platform
import random
import re
import resource
import signal
import tempfile
from pathlib import Path

from harness.proxy import BINARY

from . import chart, distant, groups, promises, proxies, report, scale, spool, workloads
from .rig import CORES, LOAD_CORES, Rig

GROUPS = {group.__name__: group for group in (
    groups.main, groups.wide, scale.scale, groups.latency, groups.idle, groups.flat, distant.distant,
    promises.promises,
    spool.spool)}
WORK = {"main": [*(each.name for each in workloads.MAIN), "memory"],
        "wide": [*(each.name for each in workloads.WIDE), "websocket", "start", "reload", "metrics"],
        "scale": ["many-sites", *scale.TRIALS],
        "flat": [each.name
                 for each in workloads.BY_CONNECTIONS + workloads.BY_BYTES + workloads.BY_BYTES_HTTP2],
        "distant": [each.name for each in distant.CALLERS],
        "promises": list(promises.PROMISES),
        "spool": [*spool.TRIALS, "spool-outage"]}


def parse_options():
    others = {each.name: each for each in proxies.others()}
    epilog = ["groups:", *(f"  {name:10}{group.__doc__}" for name, group in GROUPS.items()), "  all", "",
              "work:", *(f"  {name:10}{' '.join(work)}" for name, work in WORK.items()), "",
              "example:",
              "  test/bench/run --work h1-3kb --proxies nginx --hookgate before=old/hookgate", "",
              "$HOOKGATE names a binary to measure in place of build/hookgate, which is then not built."]
    parser = argparse.ArgumentParser("test/bench/run", description=__doc__, epilog="\n".join(epilog),
                                     formatter_class=argparse.RawDescriptionHelpFormatter)

    def some_of(known):
        def parse(text):
            if unknown := [word for word in text.split(",") if word not in known]:
                parser.error(f"there is no {unknown[0]}. Choose from: {' '.join(known)}")
            return text.split(",")
        return parse

    def labelled(text):
        label, _, path = text.partition("=")
        if not os.access(path, os.X_OK) or label in (*others, "hookgate"):
            parser.error(f"--hookgate {text}: write a new label, = and the path of a binary")
        return proxies.Hookgate(label, Path(path).absolute())

    add = parser.add_argument
    add("groups", nargs="*", metavar="GROUP", type=some_of([*GROUPS, "all"]),
        help="default: main, or the groups that hold the --work")
    add("--work", type=some_of(sum(WORK.values(), [])), metavar="A,B", help="only these")
    add("--proxies", type=some_of([*others, "none"]), default=list(others), metavar="A,B",
        help=f"some of {', '.join(others)}; or none")
    add("--hookgate", type=labelled, action="append", default=[], metavar="LABEL=PATH",
        help="a further binary; repeatable")
    add("--static", action="store_true", help="also build and measure the image's static binary")
    add("--rounds", type=int, help="default: 5 for calls, 3 for most other work")
    add("--seconds", type=float, default=0.7, help="measured in each round (default: %(default)s)")
    add("--seed", type=int, default=random.randrange(10000), help="varies the sizes (default: random)")
    add("--json", type=Path, metavar="FILE", help="also write every round's figure")
    add("--chart", type=Path, metavar="FILE", help="also draw the main table, as SVG")
    options = parser.parse_intermixed_args()

    named = sum(options.groups, []) or [name for name in WORK if set(WORK[name]) & set(options.work or ())]
    options.groups = list(GROUPS) if "all" in named else named or ["main"]
    if options.static:
        options.hookgate.insert(0, labelled(f"static={Path(__file__).parents[2] / 'build-image/hookgate'}"))
    options.contenders = [proxies.Hookgate("hookgate", BINARY), *options.hookgate,
                          *(others[name] for name in options.proxies if name != "none")]
    if len(CORES) < 2:
        parser.error("the proxy and the load need a core each, and there is only one")
    return options


def describe(options):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    small = workloads.SMALL.varied(options.seed).body
    return {"machine": f"{model[1] if model else platform.machine()}, {len(CORES)} cores, "
                       f"Linux {platform.release()}, load average {os.getloadavg()[0]:.1f}",
            "seed": f"{options.seed} (small POST {small:,} B)",
            **{each.name: each.version() for each in options.contenders}}


def main():
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that what was started is ended.
    descriptors = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 4 * proxies.MAX_CONNECTIONS)
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
    os.sched_setaffinity(0, LOAD_CORES)
    run, tables = describe(options), []
    print(*(f"- {name}: {text}" for name, text in run.items()), "", sep="\n", flush=True)
    with tempfile.TemporaryDirectory(prefix="hookgate-bench-") as folder:
        rig = Rig(Path(folder), options)
        for table in (table for name in options.groups for table in GROUPS[name](rig) if table.rows):
            tables.append(table)
            print(report.markdown(table, options.contenders), flush=True)
    if options.json:
        text = json.dumps({"run": run, "tables": tables}, default=dataclasses.asdict)
        options.json.write_text(text.replace("Infinity", "null") + "\n")  # Too slow to measure.
    if options.chart:
        options.chart.write_text(chart.svg(tables, options.contenders))


main()
