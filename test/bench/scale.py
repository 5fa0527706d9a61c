"""Large inputs, and the whole way from a real API server."""

import os
import statistics
import subprocess
import time

from harness import wire
from harness.files import replace_file
from harness.go import SOURCE, build_peer
from harness.inject import IMAGE, SHAPES, sample_text
from harness.kube import Kube, Webhook
from harness.ports import free_port, refuses
from harness.proxy import BINARY, flags, toml

from . import workloads
from .groups import SETTLE, interleaved, wanted
from .load import measure, target
from .meters import Meter, seconds_until
from .promises import run_trials
from .proxies import MAX_CONNECTIONS, Haproxy, Hookgate, Nginx, Place, Setup
from .report import Row, Table
from .rig import CORES

SITES = 5000


def sites_command(contender, place, pairs):
    """Each site has a certificate of its own, and all have one backend."""
    if isinstance(contender, Hookgate):
        sites = [{"name": name, "cert": pair, "backend": f"http://127.0.0.1:{place.backend}",
                  "no_route_check": True}
                 for name, pair in pairs.items()]
        config = replace_file(place.folder / "hookgate.toml", toml(site=sites))
        return [contender.path, *flags(config=config, listen=f"127.0.0.1:{place.port}",
                                       probe_listen=f"127.0.0.1:{place.probe_port}")]
    command = contender.command(Setup(), place)
    text = command[-1].read_text()
    if isinstance(contender, Haproxy):
        listed = place.write("certificates", "".join(f"{pair} {name}\n" for name, pair in pairs.items()))
        text = text.replace(f"crt {place.pair}", f"crt-list {listed}")
    else:
        start, end = text.index("server {"), text.rindex("}")
        servers = [text[start:end].replace(str(place.pair), str(pair)).replace("http2 on;",
                                                                               f"server_name {name};")
                   for name, pair in pairs.items()]
        others = "".join(servers[1:]).replace(f" backlog={MAX_CONNECTIONS}", "")
        text = f"{text[:start]} server_names_hash_max_size 32768; {servers[0]}{others}}}"
    command[-1].write_text(text)
    return command


def many_sites(rig):
    names = [f"site-{number}.example" for number in range(SITES)]
    pairs = {name: rig.write_pair(rig.ca.issue(names=[name])) for name in names}
    called, work = names[-1], workloads.SMALL.varied(rig.options.seed)
    started, memory, idle, entrants = {}, {}, {}, {}
    with rig.scene():
        _, backend = rig.backend(reply_size=work.reply)
        for each in rig.options.contenders:
            if not isinstance(each, (Hookgate, Haproxy, Nginx)):
                continue
            place = Place(rig.new_folder(), pairs[called], rig.ca_file, backend)
            command, start = sites_command(each, place, pairs), time.perf_counter()
            process = rig.spawn(command, CORES[-1:])

            def answers():
                assert process.running, process.log[-2000:]
                time.sleep(0.01)
                try:
                    with wire.connect(place.port, rig.ca.trust, name=called) as connection:
                        return connection.call(host=called).status == 200
                except (OSError, EOFError):
                    return False

            started[each.name] = [seconds_until(answers, start, timeout=300)]
            time.sleep(2 * SETTLE)
            memory[each.name] = [Meter(process).private_kib() / 1024]
            idle[each.name] = [Meter(process).percent_of_core(2)]
            entrants[each.name] = process, place.port
        costs = interleaved(rig.options.rounds or 3, entrants,
                            lambda entrant: measure(rig, work, entrant[0], target(entrant[1], called)).cpu_us)
    return Table("many-sites", f"{SITES:,} sites", [
        Row("sites-start", "From start to the last site's first reply, s", started, 1.0),
        Row("sites-memory", "Private memory, MiB", memory, 1.0),
        Row("sites-idle", "Idle CPU, % of a core", idle),
        Row("sites-call", "CPU µs for each call", costs, 1.0)])


def inject(trial):
    """Installations of every shape, with schemas that make up most of the text, as in real charts."""
    lines = "".join(f"  field{number}:\n    type: string\n    description: {'Text ' * 12}\n"
                    for number in range(600))
    for count in (1, 25, 250):
        parts = [sample_text(SHAPES[number % len(SHAPES)], f"app{number}") +
                 f"\n---\napiVersion: example/v1\nkind: Schema\nmetadata: {{name: s{number}}}\nspec:\n{lines}"
                 for number in range(count)]
        text, seconds = "\n---\n".join(parts).encode(), []
        for _ in range(3):
            start = time.perf_counter()
            subprocess.run([BINARY.with_name("kubectl-hookgate"), "inject", "--image", IMAGE], input=text,
                           check=True,
                           capture_output=True)
            seconds.append(time.perf_counter() - start)
        yield f"`inject`, {count} webhooks in {len(text) / 1e6:.2f} MB, ms", 1000 * statistics.median(
            seconds), {}


def api_server(trial):
    """Dry-run creates take turns between a Go webhook with its own TLS and the same behind hookgate."""
    rig, folder = trial.rig, trial.certificates().path
    program_path = build_peer(rig.new_folder(), SOURCE.parents[1] / "node/webhook/main.go")
    bare, plain = free_port(), free_port()
    for port, options in [(bare, [f"--cert-dir={folder}"]), (plain, [])]:
        webhook = rig.spawn([program_path, f"--listen=127.0.0.1:{port}", *options], CORES,
                            {"HOSTNAME": "the test backend"})
        webhook.wait_until(lambda: not refuses(port))
    proxy = trial.start(backend=f"http://127.0.0.1:{plain}", admission=True, route_method=None).wait_ready()

    own_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, CORES)  # The API server inherits it.
    kube = trial.own(Kube(rig.new_folder())).start()
    hooks = {name: trial.own(Webhook(kube, port, rig.ca.pem)) for name,
             port in [("bare", bare), ("gate", proxy.port)]}
    connection = trial.own(kube.connect())

    def take(hook):
        start = time.perf_counter()
        assert hook.admitted(hook.submit(connection))
        return 1000 * (time.perf_counter() - start)

    times = interleaved(5000, hooks, take)
    os.sched_setaffinity(0, own_cores)
    for percentile, bound in [(50, 0.2), (99, None)]:
        without, through = (statistics.quantiles(times[name], n=100)[percentile - 1] for name in hooks)
        yield f"p{percentile} of an admission to a webhook with its own TLS, ms", without, {}
        yield f"What hookgate adds to that p{percentile}, ms", through - without, {"bound": bound}


TRIALS = {"inject": inject, "api-server": api_server}


def scale(rig):
    """5,000 sites, inject, and an admission through a real kube-apiserver (3 minutes)"""
    if wanted(rig, "many-sites"):
        yield many_sites(rig)
    yield from run_trials(rig, TRIALS, "Scale")
