"""`issue`: renewals, changes of CA and repairs, while the API server keeps verifying certificates."""

import os
import signal

import pytest
from cryptography import x509

from harness.example import certificates
from harness.pods import only
from harness.waiting import wait_until

# The old CA leaves the bundle two minutes after the switch.
DROP_PATIENCE = 200
WIPED = {"Secret": ["Secret"], "bundle": ["ValidatingWebhookConfiguration"],
         "both": ["Secret", "ValidatingWebhookConfiguration"]}


def renew(example, load):
    """Returns once the API server has made new connections, and so has verified the new certificate."""
    old = example.secret()["tls.crt"]
    example.request_renewal("certificate")
    example.wait_renewed(old)
    load.advance()


def change_ca(example, load, meanwhile=lambda: None):
    """`meanwhile` runs when the bundle has the new CA, and the certificate is still the old one's."""
    old, trusted = example.secret()["tls.crt"], set(certificates(example.bundle()))
    example.request_renewal("ca")
    wait_until(lambda: set(certificates(example.bundle())) - trusted)
    meanwhile()
    assert issuer(example.wait_renewed(old)) != issuer(old)
    load.advance()


def issuer(pem):
    extensions = x509.load_pem_x509_certificate(pem).extensions
    return extensions.get_extension_for_class(x509.AuthorityKeyIdentifier).value.key_identifier


def kill_a_replica(example, load):
    """A crash under traffic refuses calls whatever hookgate does, so the pod leaves the Service first."""
    def gets_no_calls():
        before = victim.metric("calls_total")
        load.advance()
        return victim.metric("calls_total") == before

    victim = example.replicas()[0]
    pid = victim.hookgate_pid()
    example.kubectl("delete", "pod", victim.name, "--wait=false")
    wait_until(lambda: f"{victim.address}:" not in example.node.run("iptables-save", "-t", "nat"))
    wait_until(gets_no_calls)
    os.kill(pid, signal.SIGKILL)


def test_no_admission_fails_across_20_renewals_and_5_changes_of_ca(example, recorder):
    def disturb():
        kill_a_replica(example, load)
        example.start_rollout()

    example.set_replicas(3)
    # Even on a busy machine, the replica must still be draining when it is killed.
    example.configure(drain_delay="20s")
    with example.edit("../sidecar/stop-order.yaml", "StopOrder") as order:
        order["preStop"]["sleep"]["seconds"] = 22
    example.install()
    with example.load(bursts=True) as load:
        for change in range(5):
            for _ in range(4):
                renew(example, load)
            change_ca(example, load, disturb if change == 2 else lambda: None)
            example.wait_rolled_out()
        wait_until(lambda: len(certificates(example.bundle())) == 1, timeout=DROP_PATIENCE)
        load.advance()
    assert load.failures == []
    assert example.bundle() == example.secret()["ca.crt"]
    assert [code for code in recorder.exit_codes("hookgate") if code] == [128 + signal.SIGKILL]
    assert sum(replica.metric("handshakes_total") for replica in example.replicas()) > 200
    print(f"{len(load.admissions):,} admissions through {len(load.pods)} pods")


def test_the_clock_renews_the_certificate(example):
    example.configure(issue_lifetime="10s")
    example.install()
    pem, bundle = example.secret()["tls.crt"], example.bundle()
    with example.load(bursts=True) as load:
        for _ in range(3):
            pem = example.wait_renewed(pem)
        load.advance()
    assert load.failures == []
    assert example.bundle() == bundle


def test_applying_the_manifests_again_changes_nothing(example):
    example.install()
    before = example.secret(), example.bundle()
    with example.load(bursts=True) as load:
        example.apply()
        load.advance()
    assert load.failures == []
    assert (example.secret(), example.bundle()) == before


@pytest.mark.parametrize("kinds", WIPED.values(), ids=WIPED)
def test_what_a_replaced_manifest_wipes_is_mended(example, figures, kinds):
    example.install()
    objects, before = example.render(), (example.secret(), example.bundle())
    with example.load(bursts=True) as load:
        example.kubectl("replace", objects=[only(objects, kind) for kind in kinds])
        wait_until(lambda: (example.secret(), example.bundle()) == before)
        load.advance(300)
        mended = len(load.admissions)
        load.advance()
    # While the bundle is empty, the API server trusts no certificate that hookgate could serve.
    assert [each for each in load.admissions[0 if kinds == ["Secret"] else mended:] if each.error] == []
    assert all("unknown authority" in each.error for each in load.failures)
    if kinds != ["Secret"]:
        figures.add("Admissions fail after a bundle is wiped, for", [load.outage * 1000], "ms")
    with example.load(bursts=True) as load:
        renew(example, load)
    assert load.failures == []
