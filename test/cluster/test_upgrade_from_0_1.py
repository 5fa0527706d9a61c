"""The settings and manifests that 0.1.0 shipped still work, or stop with the changelog's upgrade step."""

import re
from pathlib import Path

import pytest

from harness import pods
from harness.kube import Webhook, rule
from harness.ports import free_port
from harness.proxy import run

RELEASED = Path(__file__).parents[1] / "released/0.1.0"
CHANGELOG = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
NEEDS_A_CHECK = ["conf/hookgate.toml", "conf/certbot.toml", "conf/ingress.toml",
                 "kubernetes/ingress/hookgate.toml"]


def test_every_settings_file_is_covered():
    found = {str(path.relative_to(RELEASED)) for path in RELEASED.rglob("*.toml")}
    assert found == {*NEEDS_A_CHECK, "kubernetes/example/hookgate.toml"}


@pytest.mark.parametrize("name", NEEDS_A_CHECK)
def test_a_route_with_no_check_stops_with_the_upgrade_step(name, tmp_path):
    result = run(config=RELEASED / name)
    steps = re.findall(r"^\| [A-Z].* \| `([a-z-]+) = .*` \|$", CHANGELOG, re.MULTILINE)
    assert result.returncode == 2 and f"{name}:" in result.stderr
    assert len(steps) == 4 and all(step in result.stderr for step in steps)

    # `spool list` loads the settings as serving does, and calls none of the backends in them.
    upgraded = tmp_path / "hookgate.toml"
    upgraded.write_text(re.sub(r"(?m)^ *route = .*", r"\g<0>\nno-route-check = true",
                               (RELEASED / name).read_text()))
    assert "no spool is named" in run("spool", "list", config=upgraded).stderr


def test_the_ingress_manifests_need_only_that_step(tmp_path, ca, own):
    objects = pods.render(RELEASED / "kubernetes/ingress")
    data = pods.only(objects, "ConfigMap")["data"]
    data["hookgate.toml"] = data["hookgate.toml"].replace("\nroute = ", "\nno-route-check = true\nroute = ")
    pod = own(pods.Pod(objects, tmp_path, ca,
                       ["http://builds.ci.svc:8080", "http://payments.billing.svc:3000"]))
    pod.secrets["ci-tls"].swap_symlink(ca.issue(names=["ci.example.com"]))
    pod.backends[0].start(["/github"])
    pod.proxy.wait_until(lambda: pod.passes("livenessProbe") and pod.passes("readinessProbe"))
    assert pod.proxy.connect(name="ci.example.com").call(target="/github",
                                                         host="ci.example.com").status == 200


def test_the_sidecar_example_works_unchanged(kube, hookgate, backend, certs, ca, own, tmp_path):
    """With its own arguments, probes and verbs. Only its mounts, ports and names are moved."""
    objects, port = pods.render(RELEASED / "kubernetes/example"), free_port()
    [sidecar] = pods.only(objects, "Deployment")["spec"]["template"]["spec"]["initContainers"]
    assert sidecar["args"] == ["--config=/etc/hookgate/hookgate.toml", "--cert-dir=/etc/tls"]
    webhook = own(Webhook(kube, port, ca.pem))
    [released_rule] = pods.only(objects, "ClusterRole")["rules"]
    (credentials := tmp_path / "credentials").mkdir()
    kube.service_account(credentials, [{**rule(webhook.reference), "verbs": released_rule["verbs"]}])
    (config := tmp_path / "hookgate.toml").write_text(
        pods.only(objects, "ConfigMap")["data"]["hookgate.toml"]
        .replace("http://127.0.0.1:8080", backend.url).replace("validating/my-webhook", webhook.reference))

    proxy = hookgate.serve(config=config, cert_dir=certs.path, port=port, kube_api=kube.url,
                           kube_credentials=credentials)
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"]:
        assert proxy.probe(sidecar[probe]["httpGet"]["path"]).status == 200
    webhook.wait_admitted()
