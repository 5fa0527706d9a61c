"""The package's units, under the systemd of each Debian release."""

import contextlib
import re
import signal
import sys

import pytest

from harness.files import CertFolder
from harness.process import Process
from harness.roots import REPOSITORY, Booted
from harness.waiting import stays, wait_until

LIVE = "/etc/letsencrypt/live/hooks.example.com"


class Host(Booted):
    def __init__(self, root, ca, folder):
        super().__init__(root, folder / "boot.log")
        self.ca, self.folder = ca, folder
        ca.save(self.path / "srv/ca.crt")

    def show(self, name, unit="hookgate"):
        return self.run(f"systemctl show --value --property={name} {unit}")

    def wait(self, name, words, unit="hookgate"):
        wait_until(lambda: re.search(words, self.show(name, unit)),
                   lambda: f"{name}={self.show(name, unit)}\n" + self.run(f"journalctl -n 30 -u {unit}"))

    def start_webhook(self, unit="hookgate"):
        command = [*self.enter("--net"), sys.executable, REPOSITORY / "packaging/demo/webhook.py", 8080]
        webhook = self.enter_context(Process(command, self.folder / "webhook.log"))
        self.wait("StatusText", "/validate.* 404", unit)
        webhook.signal(signal.SIGUSR1)
        self.wait("ActiveState", "^active$", unit)
        return webhook

    def wait_served(self, identity, port=7443):
        wait_until(lambda: identity.pem.decode() in self.ask(f"openssl s_client -connect 127.0.0.1:{port}"))
        call = f"curl -sS --cacert /srv/ca.crt https://localhost:{port}/validate"
        assert '"allowed": true' in self.run(call + """ --json '{"request": {"uid": 1}}'""")

    def issue(self):
        """As docs/systemd.md says to."""
        identity = self.ca.issue()
        CertFolder(self.path / "srv/new").rename(identity)
        self.run("install -D -g hookgate -m 640 -t /etc/hookgate/tls /srv/new/tls.crt /srv/new/tls.key")
        return identity

    def renew_like_certbot(self, number):
        identity = self.ca.issue(names=["hooks.example.com", "localhost"])
        CertFolder(self.path / "srv/new").rename(identity)
        self.run(f"""mkdir -p /etc/letsencrypt; umask 077; mkdir -p {LIVE} /etc/letsencrypt/archive; cd {LIVE}
            cp /srv/new/tls.crt ../../archive/fullchain{number}.pem
            cp /srv/new/tls.key ../../archive/privkey{number}.pem
            for name in fullchain privkey; do ln -sf ../../archive/${{name}}{number}.pem $name.pem; done""")
        return identity


@pytest.fixture
def boot(installed, ca, tmp_path):
    installed.run("""rm -rf /etc/hookgate/* /etc/letsencrypt /etc/systemd/system/hookgate*
        for_demo='s|/webhook|/validate|; s|^no-route-check|admission|'
        sed "$for_demo" /usr/share/hookgate/hookgate.toml >/etc/hookgate/hookgate.toml
        sed "$for_demo" /usr/share/hookgate/certbot.toml >/etc/hookgate/public.toml
        systemctl disable hookgate""")
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(Host(installed, ca, tmp_path))


def test_units_verify_and_are_hardened(boot):
    host = boot()
    assert host.show("ActiveState") == "inactive"
    for unit in ["hookgate.service", "hookgate@public.service"]:
        assert host.run(f"systemd-analyze verify {unit}") == ""
        verdict = host.run(f"systemd-analyze security {unit}").splitlines()[-1]
        print(host.run("systemctl --version").splitlines()[0], verdict)
        assert float(re.search(r": ([\d.]+)", verdict)[1]) <= 1.5


def test_waits_without_holding_up_the_boot_then_serves_reloads_and_stops(installed, boot):
    installed.run("systemctl enable hookgate")
    host = boot()
    host.wait("StatusText", "/etc/hookgate/tls/tls.crt")
    assert (host.show("ActiveState"), host.show("TimeoutStartUSec")) == ("activating", "infinity")
    pid = host.show("MainPID")
    assert host.run(f"stat -c %U /proc/{pid}") == "hookgate"

    first = host.issue()
    webhook = host.start_webhook()
    host.wait_served(first)
    host.wait_served(host.issue())

    host.run("""sed -i 's/^listen = .*/listen = ":7443"\\nhold = "0s"/' /etc/hookgate/hookgate.toml
        systemctl reload hookgate""")
    wait_until(lambda: 'reloads_total{result="applied"} 1' in host.run("curl -s 127.0.0.1:7080/metrics"))
    host.wait("ActiveState", "^active$")

    webhook.kill()
    host.wait("StatusText", "127.0.0.1:8080")
    assert (host.show("ActiveState"), host.show("MainPID")) == ("active", pid)

    host.run("systemctl stop hookgate")
    assert (host.show("Result"), host.show("ExecMainStatus")) == ("success", "0")


def test_a_test_host_needs_no_certificate_of_its_own(boot):
    host = boot()
    host.run("""sed 's|^no-route-check.*|admission = true\\nroute = "/validate"|' \\
            /usr/share/hookgate/test-host.toml >/etc/hookgate/hookgate.toml
        systemctl start --no-block hookgate""")
    host.start_webhook()
    call = "curl -sS --cacert /var/lib/hookgate/tls/ca.crt https://localhost:7443/validate"
    review = """ --json '{"request": {"uid": 1}}'"""
    assert '"allowed": true' in host.run(f"runuser -u nobody -- {call}{review}")
    assert host.run("stat -L -c '%U %a' /var/lib/hookgate/tls/tls.key") == "hookgate 600"


def test_the_spool_outlasts_a_restart_and_a_purge(boot):
    host = boot()
    host.issue()
    host.run("""sed 's|/webhook|/validate|' /usr/share/hookgate/spool.toml >/etc/hookgate/hookgate.toml
        systemctl start hookgate""")
    assert "stored" in host.run("curl -sS --cacert /srv/ca.crt --data event https://localhost:7443/validate")
    host.run("systemctl restart hookgate")
    assert " waiting " in host.run("hookgate spool list --config /etc/hookgate/hookgate.toml")
    assert host.run("stat -c '%U %a' /var/lib/hookgate/spool/* | sort -u") == "hookgate 600"
    try:
        assert "keeping the spool" in host.run("dpkg --purge hookgate")
    finally:
        host.run("dpkg --install /srv/hookgate.deb")
    assert " waiting " in host.run("hookgate spool list --spool /var/lib/hookgate/spool")
    host.run("rm -r /var/lib/hookgate")


def test_watchdog_replaces_only_a_stuck_process(boot):
    host = boot()
    host.issue()
    host.run("""mkdir /etc/systemd/system/hookgate.service.d; cd /etc/systemd/system/hookgate.service.d
        printf '[Service]\\nWatchdogSec=2s\\nWatchdogSignal=SIGKILL\\n' >quick.conf
        systemctl daemon-reload; systemctl start --no-block hookgate""")
    host.start_webhook()
    pid = host.show("MainPID")
    assert stays(lambda: host.show("MainPID") == pid, 5)
    host.run(f"kill -STOP {pid}")
    host.wait("NRestarts", "1")
    host.wait("ActiveState", "^active$")


def test_wrong_settings_are_not_retried(boot):
    host = boot()
    host.ask("echo 'bakend = 1' >>/etc/hookgate/hookgate.toml; systemctl start hookgate")
    assert (host.show("SubState"), host.show("ExecMainStatus")) == ("failed", "2")


def test_instance_binds_443_and_follows_root_owned_keys(boot):
    host, unit = boot(), "hookgate@public"
    first = host.renew_like_certbot(1)
    host.run(f"systemctl start --no-block {unit}")
    host.wait("StatusText", "permission denied", unit)

    host.run(f"""cd /usr/share/hookgate
        install -D -m 644 -t /etc/systemd/system/{unit}.service.d root-owned-keys.conf
        systemctl daemon-reload; systemctl restart --no-block {unit}""")
    host.start_webhook(unit)
    host.wait_served(first, port=443)
    host.wait_served(host.renew_like_certbot(2), port=443)
    print(host.run(f"systemd-analyze security {unit}").splitlines()[-1])


def test_giving_the_keys_to_the_group_needs_no_restart(boot):
    host, unit = boot(), "hookgate@public"
    identity = host.renew_like_certbot(1)
    host.run(f"systemctl start --no-block {unit}")
    host.wait("StatusText", "permission denied", unit)
    host.run("cd /etc/letsencrypt; chgrp -R hookgate live archive; chmod -R g+rX live archive")
    host.start_webhook(unit)
    host.wait_served(identity, port=443)


def test_a_late_address_and_a_taken_port_are_waited_for(boot):
    host = boot()
    identity = host.issue()
    host.run("""sed -i 's/127.0.0.1:7080/192.0.2.1:7080/' /etc/hookgate/hookgate.toml
        systemd-run --unit=squatter python3 -m http.server --bind 127.0.0.1 7443""")
    wait_until(lambda: "Directory" in host.ask("curl -s 127.0.0.1:7443"))
    host.run("systemctl start --no-block hookgate")
    host.wait("NRestarts", "^[6-9]")
    host.run("systemctl stop squatter")
    wait_until(lambda: "192.0.2.1:7080" in host.run("journalctl -u hookgate"))
    host.run("ip address add 192.0.2.1/32 dev lo")
    host.start_webhook()
    host.wait_served(identity)


def test_fifty_installs_of_a_newer_package_fail_no_call(boot):
    host = boot()
    host.issue()
    host.run("systemctl start --no-block hookgate")
    host.start_webhook()
    host.run("rm -rf /srv/unpacked /srv/stop; dpkg-deb --raw-extract /srv/hookgate.deb /srv/unpacked")
    callers = host.enter_context(Process(
        [*host.enter("--net"), sys.executable, REPOSITORY / "test/packaging/callers.py",
         host.path / "srv/ca.crt"],
        host.folder / "callers.log", env={"PYTHONPATH": REPOSITORY / "test"}))
    callers.wait_until(lambda: "calling" in callers.log)
    pids = {host.show("MainPID")}
    try:
        for number in range(1, 51):
            said = host.run(f"""cd /srv
                sed -i 's/^\\(Version: [^+]*\\).*/\\1+{number}/' unpacked/DEBIAN/control
                dpkg-deb -Znone --build unpacked newer.deb; apt-get -qq install -y ./newer.deb""")
            assert "keeps running" not in said
            pids.add(host.show("MainPID"))
        callers.signal(signal.SIGINT)
        assert callers.wait_exit() == 0, callers.log
        print(callers.log)
        assert (len(pids), host.show("NRestarts"), host.show("ActiveState")) == (51, "0", "active")

        # systemd watches the process that it was told of.
        host.run("systemctl kill --kill-whom=main --signal=KILL hookgate")
        host.wait("NRestarts", "1")
    finally:
        host.run("dpkg --install /srv/hookgate.deb")


def test_upgrade_does_not_wait_for_a_shut_gate_and_purge_leaves_nothing(boot):
    host = boot()
    host.run("systemctl enable hookgate@public; systemctl start --no-block hookgate")
    host.wait("StatusText", "tls.crt")
    pid = host.show("MainPID")
    host.run("dpkg --install /srv/hookgate.deb")
    assert host.show("MainPID") not in (pid, "0") and host.show("ActiveState") == "activating"
    identity = host.issue()
    host.start_webhook()
    host.wait_served(identity)

    host.run("dpkg --purge hookgate")
    try:
        assert host.show("MainPID") == "0"
        assert host.run("find /etc/systemd /var/lib -name 'hookgate*' -not -path '*/dpkg/*'") == ""
    finally:
        host.run("dpkg --install /srv/hookgate.deb")


def test_upgrade_keeps_the_process_whose_settings_are_refused_or_that_policy_protects(boot):
    host = boot()
    identity = host.issue()
    host.run("systemctl start --no-block hookgate")
    host.start_webhook()
    pid = host.show("MainPID")
    host.run("""printf '#!/bin/sh\\nexit 101\\n' | install /dev/stdin /usr/sbin/policy-rc.d
        dpkg --install /srv/hookgate.deb; rm /usr/sbin/policy-rc.d""")
    said = host.run("sed -i /^admission/d /etc/hookgate/hookgate.toml; dpkg --install /srv/hookgate.deb")
    assert re.search(r"hookgate.toml:\d+: route: .*\n.*USR2 hookgate.service", said)
    assert host.show("MainPID") == pid
    host.wait_served(identity)

    host.run("echo 'admission = true' >>/etc/hookgate/hookgate.toml\n" + re.search("then run: (.*)", said)[1])
    host.wait("MainPID", f"^(?!({pid}|0)$)")
    host.wait_served(identity)


def test_a_process_that_cannot_upgrade_in_place_is_restarted_if_its_next_start_would_work(boot):
    host = boot()
    host.run("""mkdir /etc/systemd/system/hookgate.service.d; cd /etc/systemd/system/hookgate.service.d
        printf '%s\\n' [Service] WatchdogSec=0 ExecStart= 'ExecStart=/usr/bin/sleep infinity' >override.conf
        systemctl daemon-reload; systemctl start --no-block hookgate""")
    host.wait("MainPID", "^[1-9]")
    pid, identity = host.show("MainPID"), host.issue()
    host.run("""cd /etc/systemd/system/hookgate.service.d
        sed /^admission/d /etc/hookgate/hookgate.toml >'/etc/hookgate/with space.toml'
        touch /etc/hookgate/options
        printf '%s\\n' [Service] EnvironmentFile=/etc/hookgate/options EnvironmentFile=-/etc/hookgate/none \\
            'Environment="HOLD=--hold 1s"' WorkingDirectory=-/etc/hookgate ExecStart= \\
            'ExecStart=/usr/bin/hookgate --config "with space.toml" $CHECK $HOLD' >override.conf""")
    said = host.run("dpkg --install /srv/hookgate.deb")
    assert re.search(r"space.toml:\d+: route: .*\n.*systemctl restart --no-block hookgate.service", said)
    assert host.show("MainPID") == pid

    said = host.run("echo CHECK=--admission >/etc/hookgate/options; dpkg --install /srv/hookgate.deb")
    assert "keeps running" not in said
    host.start_webhook()
    host.wait_served(identity)


def test_upgrade_checks_each_instance_as_its_own_user(boot):
    host, pids = boot(), {}
    for number, name in enumerate(["good", "unreadable"]):
        unit = f"hookgate@{name}"
        host.run(f"""sed 's/:7080/:708{number}/' /etc/hookgate/hookgate.toml >/etc/hookgate/{name}.toml
            systemctl start --no-block {unit}""")
        host.wait("StatusText", "tls.crt", unit)
        pids[name] = host.show("MainPID", unit)
    said = host.run("chmod 600 /etc/hookgate/unreadable.toml; dpkg --install /srv/hookgate.deb")
    assert re.findall(r"(\S+) keeps running", said) == ["hookgate@unreadable.service"]
    host.wait("MainPID", f"^(?!({pids['good']}|0)$)", "hookgate@good")
    assert host.show("MainPID", "hookgate@unreadable") == pids["unreadable"]
    assert host.show("ActiveState") == "inactive"
    assert host.run("systemctl list-units --failed --no-legend 'run-*'; find /run -name 'hookgate-up*'") == ""
