"""The shipped manifests, validated by a real API server and run with their own arguments and probes."""

import copy
import re

import pytest
import yaml

from harness import pods
from harness.proxy import run
from harness.rollout import Rollout


@pytest.mark.parametrize("folder", ["example", "ingress"])
def test_manifests_pass_restricted_pod_security(kube, folder):
    objects = pods.render(folder)
    deployment = pods.only(objects, "Deployment")
    where = f"/api/v1/namespaces/{deployment['metadata']['namespace']}"
    pod = {"metadata": {"name": "sample"}, "spec": deployment["spec"]["template"]["spec"]}
    unrestricted = copy.deepcopy(pod)
    del unrestricted["spec"]["containers"][0]["securityContext"]
    with pods.installed(kube, objects):
        kube.request("POST", f"{where}/serviceaccounts", {"metadata": {"name": "default"}})
        kube.create(f"{where}/pods?dryRun=All", pod)
        assert "violates PodSecurity" in kube.request("POST", f"{where}/pods", unrestricted).text


@pytest.mark.parametrize("folder", ["example", "ingress"])
def test_manifests_use_the_default_ports(folder):
    objects = pods.render(folder)
    spec = pods.only(objects, "Deployment")["spec"]["template"]["spec"]
    container = spec.get("initContainers", spec["containers"])[0]
    tls, probes = map(int, re.findall(r"\[default: :(\d+)\]", run("--help").stdout))
    assert [port["containerPort"] for port in container["ports"]] == [tls, probes]
    assert [port["targetPort"] for port in pods.only(objects, "Service")["spec"]["ports"]] == [tls]


def test_component_changes_only_labelled_deployments_and_keeps_what_they_have(tmp_path):
    def deployment(name, labels):
        webhook = {"name": "anything", "lifecycle": {"postStart": {"sleep": {"seconds": 1}}}}
        spec = {"containers": [webhook], "initContainers": [{"name": "own"}], "volumes": [{"name": "own"}]}
        return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "labels": labels},
                "spec": {"template": {"spec": spec}}}

    bystander, hook = deployment("bystander", {"app": "other"}), deployment("hook", {"hookgate": "sidecar"})
    (tmp_path / "sidecar").symlink_to(pods.MANIFESTS / "sidecar")
    (tmp_path / "own.yaml").write_text(yaml.safe_dump_all([bystander, hook]))
    (tmp_path / "kustomization.yaml").write_text("{resources: [own.yaml], components: [sidecar]}")

    unchanged, changed = pods.render(tmp_path)
    assert unchanged == bystander
    spec = changed["spec"]["template"]["spec"]
    assert {each["name"] for each in spec["initContainers"]} == {"own", "hookgate"}
    assert {each["name"] for each in spec["volumes"]} == {"own", "hookgate", "hookgate-tls"}
    assert set(spec["containers"][0]["lifecycle"]) == {"postStart", "preStop"}


def test_ingress_is_ready_while_any_site_serves(tmp_path, ca, own):
    backends = ["http://builds.ci.svc:8080", "http://payments.billing.svc:3000"]
    pod = own(pods.Pod(pods.render("ingress"), tmp_path, ca, backends))
    pod.proxy.wait_until(lambda: pod.passes("livenessProbe"))
    assert not pod.passes("readinessProbe")

    for site, backend, route in zip(["ci", "billing"], pod.backends, ["/github", "/payments"]):
        name = f"{site}.example.com"
        assert not pod.proxy.ready()
        pod.secrets[f"{site}-tls"].swap_symlink(ca.issue(names=[name]))
        backend.start(routes=[route, "/healthz"])
        pod.proxy.wait_until(lambda: pod.proxy.probe(f"/readyz/{name}").status == 200)
        assert pod.passes("readinessProbe")
        assert pod.proxy.connect(name=name).call("POST", route, b"event", host=name).body == b"event"


def test_replacing_both_replicas_fails_no_admission(kube, ca, tmp_path, own):
    load, replicas = own(Rollout(kube, ca, tmp_path)).install().play(rounds=1)
    assert load.failures == []
    assert any(pod.backends[0].calls for pod in replicas[-2:])
