"""The shipped manifests, validated by a real API server. ../node runs the example on a real kubelet."""

import copy
import re

import pytest
import yaml

from harness import pods
from harness.proxy import run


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


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_component_changes_only_labelled_workloads_and_keeps_what_they_have(tmp_path, kind):
    def workload(name, labels):
        webhook = {"name": "anything", "lifecycle": {"postStart": {"sleep": {"seconds": 1}}}}
        spec = {"containers": [webhook], "initContainers": [{"name": "own"}], "volumes": [{"name": "own"}]}
        return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name, "labels": labels},
                "spec": {"template": {"spec": spec}}}

    bystander, hook = workload("bystander", {"app": "other"}), workload("hook", {"hookgate": "sidecar"})
    service = {"apiVersion": "v1", "kind": "Service", "metadata": hook["metadata"]}
    (tmp_path / "sidecar").symlink_to(pods.MANIFESTS / "sidecar")
    (tmp_path / "own.yaml").write_text(yaml.safe_dump_all([bystander, hook, service]))
    (tmp_path / "kustomization.yaml").write_text("{resources: [own.yaml], components: [sidecar]}")

    objects = pods.render(tmp_path)
    assert bystander in objects and service in objects
    [changed] = [each for each in objects if each["kind"] == kind and each != bystander]
    spec = changed["spec"]["template"]["spec"]
    assert {each["name"] for each in spec["initContainers"]} == {"own", "hookgate"}
    assert {each["name"] for each in spec["volumes"]} == {"own", "hookgate", "hookgate-token"}
    assert set(spec["containers"][0]["lifecycle"]) == {"postStart", "preStop"}


def test_export_component_adds_to_the_sidecars_arguments(tmp_path):
    def arguments(objects):
        return pods.only(objects, "Deployment")["spec"]["template"]["spec"]["initContainers"][0]["args"]

    (tmp_path / "shipped").symlink_to(pods.MANIFESTS)
    (tmp_path / "kustomization.yaml").write_text(
        "{resources: [shipped/example], components: [shipped/sidecar/export]}")
    assert arguments(pods.render(tmp_path)) == [*arguments(pods.render("example")), "--cert-export=/export"]


def test_webhook_outlasts_the_default_drain_delay():
    [webhook] = pods.only(pods.render("example"), "Deployment")["spec"]["template"]["spec"]["containers"]
    delay = re.search(r"--drain-delay.*?\[default: (\d+)s\]", run("--help").stdout, re.DOTALL)[1]
    assert webhook["lifecycle"]["preStop"]["sleep"]["seconds"] > int(delay)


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


def test_ingress_with_a_spool_gives_it_a_claimed_volume(kube):
    objects = pods.render("ingress-spool")
    spec = pods.only(objects, "StatefulSet")["spec"]
    pod, [claim] = spec["template"]["spec"], spec["volumeClaimTemplates"]
    [mount] = [each for each in pod["containers"][0]["volumeMounts"]
               if each["name"] == claim["metadata"]["name"]]
    settings = pods.only(objects, "ConfigMap")
    assert f'spool = "{mount["mountPath"]}/' in settings["data"]["hookgate.toml"]
    assert {"name": "settings", "configMap": {"name": settings["metadata"]["name"]}} in pod["volumes"]
    with pods.installed(kube, objects):
        assert kube.request("GET", "/apis/apps/v1/namespaces/hookgate/statefulsets/hookgate").status == 200
