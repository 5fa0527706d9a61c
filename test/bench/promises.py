"""The figures that hookgate promises, each beside its bound."""

import contextlib
import os
import re
import signal
import subprocess
import time
from pathlib import Path

from harness import wire
from harness.backend import Backend
from harness.files import CertFolder, replace_file
from harness.kube import Kube, Webhook
from harness.pki import NAME, Authority
from harness.ports import free_port, refuses
from harness.process import program
from harness.proxy import Proxy, flags, toml

from . import workloads
from .groups import SETTLE, interleaved, ours, wanted
from .load import h2load, measure, target
from .meters import Meter, seconds_until
from .proxies import Setup
from .report import Row, Table
from .rig import CORES, LOAD_CORES, pinned

TRIALS = 10
SITES = 500
MIB = 1024 * 1024


class Trial:
    """One promise, for one binary."""

    def __init__(self, rig, scene, binary):
        self.rig, self.own, self.binary = rig, scene.enter_context, binary
        self._scene = scene

    def certificates(self, **options):
        folder = CertFolder(self.rig.new_folder() / "tls")
        folder.swap_symlink(self.rig.ca.issue(**options))
        return folder

    def backend_url(self):
        return f"http://127.0.0.1:{self.rig.backend(reply_size=workloads.SMALL.reply)[1]}"

    def start(self, cores=CORES, **options):
        """Returns once the probe port answers."""
        if "config" not in options:
            options = {"route": "/validate", "route_method": "OPTIONS", **options}
            options["cert_dir"] = options.get("cert_dir") or self.certificates().path
            options["backend"] = options.get("backend") or self.backend_url()
        port, probe_port = free_port(), free_port()
        words = flags(listen=f"127.0.0.1:{port}", probe_listen=f"127.0.0.1:{probe_port}", **options)
        proxy = Proxy(pinned(cores, [self.binary, *words]), self.rig.new_folder() / "log", self.rig.ca, port,
                      probe_port)
        self._scene.callback(proxy.kill)
        proxy.wait_until(lambda: not refuses(probe_port))
        return proxy


def worst_ms(title, seconds, bound):
    return f"{title}, worst of {len(seconds)}, ms", 1000 * max(seconds), {"bound": bound}


def opening(trial):
    """Arrivals are spread over the time between two of hookgate's polls."""
    after_certificate, after_route = [], []
    waiting = []
    for _ in range(TRIALS):
        folder, backend = CertFolder(trial.rig.new_folder()), trial.own(Backend()).start(routes=())
        waiting.append((folder, trial.start(cert_dir=folder.path), backend, trial.start(backend=backend.url)))
    time.sleep(3)  # Until the checks have eased to their slowest.
    for index, (folder, lacks_certificate, backend, lacks_route) in enumerate(waiting):
        assert lacks_certificate.refuses() and lacks_route.refuses()
        folder.swap_symlink(trial.rig.ca.issue())
        after_certificate.append(seconds_until(lambda: not lacks_certificate.refuses()))
        time.sleep(0.25 * index / TRIALS)
        backend.route("/validate")
        after_route.append(seconds_until(lambda: not lacks_route.refuses()))
    yield worst_ms("Port opens after a certificate arrives", after_certificate, 50)
    yield worst_ms("Port opens after a route arrives", after_route, 300)


def swap(trial):
    folder, seconds = trial.certificates(), []
    proxy = trial.start(cert_dir=folder.path).wait_ready()
    for _ in range(TRIALS):
        time.sleep(0.1)
        folder.swap_symlink(identity := trial.rig.ca.issue())
        seconds.append(seconds_until(lambda: proxy.served() == identity.fingerprint))
    yield worst_ms("A swapped Secret is served", seconds, 50)


def system_calls(trial):
    """To one decimal, which leaves out the checks that run each second."""
    calls, body, summary = 2000, workloads.review(workloads.SMALL.body), trial.rig.new_folder() / "summary"
    proxy = trial.start().wait_ready()
    connection = trial.own(proxy.connect())
    tracer = trial.rig.spawn([program("strace"), "-f", "-c", "-U", "name,calls", "-o", summary,
                              "-p", proxy.pid], CORES)
    tracer.wait_until(lambda: "attached" in tracer.log)
    for _ in range(calls):
        assert connection.call(body=body).status == 200
    tracer.signal(signal.SIGINT)
    tracer.wait_exit()
    counts = re.findall(r"^(\w+) +(\d+)$", summary.read_text(), re.MULTILINE)
    for title, pattern, bound in [("Reads", "readv?|recv.*", 2), ("Writes", "writev?|send.*", 2),
                                  ("epoll_ctl", "epoll_ctl", 0), ("All system calls", "total", None)]:
        count = sum(int(count) for name, count in counts if re.fullmatch(pattern, name))
        yield f"{title} for each small call", round(count / calls, 1), {"bound": bound}


def check(trial):
    command = pinned(CORES, [trial.binary, "check", *flags(
        cert_dir=trial.certificates().path, ca=trial.rig.ca_file, name=NAME, backend=trial.backend_url(),
        route="/validate", route_method="OPTIONS")])
    seconds = []
    for _ in range(TRIALS):
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds.append(time.perf_counter() - start)
    yield worst_ms("`hookgate check`", seconds, 30)


def bundle(trial):
    """Each new bundle adds an authority, whose client then shows that it was loaded."""
    ca, path = trial.rig.ca, trial.rig.new_folder() / "clients.crt"
    common = ca.pem + b"".join(Authority(f"root {number}").pem for number in range(148))
    proxy = trial.start(client_ca=replace_file(path, common)).wait_ready()
    connection = trial.own(proxy.connect(ca.client_context(ca.issue())))

    def slowest_call():
        slowest, end = 0, time.perf_counter() + 0.3
        while (start := time.perf_counter()) < end:
            assert connection.call().status == 200
            slowest = max(slowest, time.perf_counter() - start)
        return slowest

    def is_loaded(context):
        reloading[-1] = max(reloading[-1], slowest_call())
        with contextlib.suppress(OSError), wire.connect(proxy.port, context) as newcomer:
            return newcomer.call().status == 200

    quiet, reloading = [], []
    for number in range(TRIALS):
        added = Authority(f"newcomer {number}")
        context = ca.client_context(added.issue())
        quiet.append(slowest_call())
        replace_file(path, common + added.pem)
        reloading.append(0)
        proxy.wait_until(lambda: is_loaded(context))
    yield worst_ms("Slowest call while 150 CAs reload", reloading, 5)
    yield worst_ms("Slowest call with no reload", quiet, None)


def uploads(count, size):
    """With no memory limit. test/cluster/test_memory_limit.py has the bounds under one.

    h2load lets the kernel buffer up to 4 MiB of each upload, so many must be small, or the host runs out.
    """
    def promise(trial):
        for title, connections, streams in [("HTTP/1.1", count, 0), ("HTTP/2, a connection each", count, 1),
                                            ("HTTP/2, multiplexed", count // 100, 100)]:
            work = workloads.Workload("", "", body=size, connections=connections, streams=streams)
            with trial.rig.scene() as scene:
                peak, finished, refused = _upload(Trial(trial.rig, scene, trial.binary), work, count)
            title = f"{count:,} stalled uploads, {title}"
            yield f"{title}: peak resident MiB", peak, {}
            yield f"{title}: finished", finished, {"floor": count}
            yield f"{title}: refused with 503", refused, {}
            yield f"{title}: ended otherwise", count - finished - refused, {}
    return promise


def _upload(trial, work, count):
    backend, port = trial.rig.backend(Setup(backend_manner="stall"))
    proxy = trial.start(CORES[-1:], backend=f"http://127.0.0.1:{port}").wait_ready()
    log, meter = trial.rig.new_folder() / "calls", Meter(proxy)
    load = trial.rig.spawn([*h2load(trial.rig, work, target(proxy.port)), f"--requests={count}",
                            f"--clients={work.connections}", f"--log-file={log}"], LOAD_CORES)
    time.sleep(2)
    seconds_until(lambda: meter.percent_of_core(0.5) < 2)  # It has taken all that it will.
    backend.signal(signal.SIGUSR1)
    proxy.wait_until(lambda: not load.running, timeout=180)
    statuses = [line.split()[1] for line in log.read_text().splitlines()]
    return proxy.usage("VmHWM") / 1024, statuses.count("200"), statuses.count("503")


def sites(trial):
    rig, backend = trial.rig, trial.backend_url()
    names = [f"site-{number}.example" for number in range(SITES)]
    folders = {name: trial.certificates(names=[name]).path for name in names}
    called, work = names[SITES // 2], workloads.SMALL.varied(rig.options.seed)

    def serve(chosen, route):
        settings = replace_file(rig.new_folder() / "hookgate.toml", toml(site=[
            {"name": name, "cert_dir": folders[name], "backend": backend, "route": route(name),
             "route_method": "OPTIONS"}
            for name in chosen]))
        start = time.perf_counter()
        proxy = trial.start(CORES[-1:], config=settings).wait_ready()
        return proxy, time.perf_counter() - start

    for title, route in [("one route", lambda name: "/validate"), ("distinct routes", "/{}".format)]:
        (one, _), (many, seconds) = serve([called], route), serve(names, route)
        title = f"{SITES} sites, {title}"
        yield f"{title}: start, s", seconds, {"bound": 2}
        yield f"{title}: inotify instances", _inotify_instances(many), {"bound": 1}
        time.sleep(SETTLE)
        yield f"{title}: idle CPU, % of a core", Meter(many).percent_of_core(3), {"bound": 2}
        cpu = interleaved(rig.options.rounds or 5, {"one": one, "many": many}, lambda proxy: measure(
            rig, work, proxy, target(proxy.port, called, route(called))).cpu_us)
        ratio = min(cpu["many"]) / min(cpu["one"])
        yield f"{title}: CPU for each call ÷ one site's", ratio, {"bound": 1.05}
        many.kill()


def _inotify_instances(process):
    links = Path(f"/proc/{process.pid}/fd").iterdir()
    return sum("inotify" in os.path.realpath(link) for link in links)


def cluster(trial):
    """A change is timed from before it is sent, so the API server's own work is in the figure."""
    rig, credentials = trial.rig, trial.rig.new_folder()
    kube = trial.own(Kube(rig.new_folder())).start()
    webhook = trial.own(Webhook(kube, free_port(), rig.ca.pem))
    kube.service_account(credentials, [{
        "apiGroups": ["admissionregistration.k8s.io"], "resources": ["validatingwebhookconfigurations"],
        "resourceNames": [webhook.name], "verbs": ["get", "watch"]}])
    without = trial.start().wait_ready()
    proxy = trial.start(webhook_config=webhook.reference, kube_api=kube.url, kube_credentials=credentials,
                        route=None, route_method=None).wait_ready()
    assert without.call().status == proxy.call().status == 200
    time.sleep(SETTLE)
    added = Meter(proxy).private_kib() - Meter(without).private_kib()
    yield "`webhook-config` adds private MiB", added / 1024, {"bound": 2}
    added = proxy.usage("VmRSS") - without.usage("VmRSS")
    yield "`webhook-config` adds resident MiB", added / 1024, {"bound": 2}

    seconds, after_reply = [], []
    for authority, ready in [(Authority("stranger"), False), (rig.ca, True)] * (TRIALS // 2):
        time.sleep(0.1)
        start = time.perf_counter()
        webhook.set_bundle(authority.pem)
        after_reply.append(seconds_until(lambda: proxy.ready() == ready))
        seconds.append(time.perf_counter() - start)
    yield worst_ms("A changed `caBundle` takes effect", seconds, 100)
    yield worst_ms("Of that, after the API server has replied", after_reply, None)


def admissions(trial):
    rig, backend = trial.rig, trial.backend_url()
    for title, size, connections, logs in [("3 KB", 3000, 50, None), ("3 KB, access log on", 3000, 50, True),
                                           ("1 MB, access log on", workloads.MB, 8, True)]:
        work = workloads.Workload("review", title, body=size, connections=connections)
        pair = {reads: trial.start(CORES[-1:], backend=backend, access_log=logs, admission=reads or None)
                .wait_ready() for reads in (False, True)}
        costs = interleaved(rig.options.rounds or 9, pair,
                            lambda proxy: measure(rig, work, proxy, target(proxy.port)).cpu_us)
        ratio = min(costs[True]) / min(costs[False])
        yield f"Reading admissions, CPU with ÷ without: {title}", ratio, {"bound": 1.2}


def features(trial):
    """Each beside the same proxy without it."""
    rig, folder = trial.rig, trial.certificates().path
    first, second = trial.backend_url(), trial.backend_url()

    def serve(**path):
        paths = [{"prefix": "/validate", "backend": first, **path}]
        settings = toml(cert_dir=folder, no_route_check=True, path=paths)
        file = replace_file(rig.new_folder() / "hookgate.toml", settings)
        return trial.start(CORES[-1:], config=file).wait_ready()

    proxies = {
        "off": serve(), "off again, for the noise": serve(),
        # The kernel charges a sender for waking its peer, and two processes sleep more often than one.
        "two backends, in one process": serve(backend=[first, first.replace("127.0.0.1", "localhost")]),
        "two backends, in two": serve(backend=[first, second]),
        "`rate-limit`": serve(rate_limit="1000000/s"), "`strip-prefix`": serve(strip_prefix=True),
        "`spool`, with the receiver up": serve(spool=rig.new_folder()),
        "a path's own rules": serve(allow_from="127.0.0.0/8", only_routes=True, route="/validate",
                                    max_body_size="1MiB", backend_timeout="5s")}
    work = workloads.SMALL.varied(rig.options.seed)
    costs = interleaved(rig.options.rounds or 9, proxies,
                        lambda proxy: measure(rig, work, proxy, target(proxy.port)).cpu_us)
    without = min(costs.pop("off"))
    for title, rounds in costs.items():
        ratio = min(rounds) / without
        yield f"CPU for a small call, with ÷ without: {title}", ratio, {"bound": 1.05}


PROMISES = {"opening": opening, "swap": swap, "system-calls": system_calls, "check": check, "bundle": bundle,
            "uploads-200": uploads(200, 7 * MIB), "uploads-2000": uploads(2000, MIB // 2), "sites": sites,
            "cluster": cluster, "admissions": admissions, "features": features}


def run_trials(rig, trials, heading):
    """A table for each. A trial yields a title, a figure, and what is asked of it."""
    for name, trial in trials.items():
        if wanted(rig, name):
            rows = {}
            for contender in ours(rig):
                with rig.scene() as scene:
                    for title, figure, asked in trial(Trial(rig, scene, contender.path)):
                        row = rows.setdefault(title, Row(name, title, {}, **asked))
                        row.rounds[contender.name] = [figure]
            yield Table(name, f"{heading}: {name}", list(rows.values()))


def promises(rig):
    """hookgate alone: reaction times, system calls, stalled uploads, 500 sites, the cluster (2 minutes)"""
    yield from run_trials(rig, PROMISES, "Promises")
