"""The output of inject before a real API server, by way of kubectl, kustomize and Helm."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from harness import pods
from harness.helm import PLUGIN, Helm
from harness.inject import (IMAGE, SHAPES, Injected, find, load, pod_spec, run_inject, sample, sample_text,
                            sidecar, webhook)
from harness.kube import RBAC
from harness.process import program
from harness.proxy import KUBECTL_HOOKGATE
from harness.waiting import wait_until

SCALARS = ["true", "True", "on", "y", "NO", "010", "0o10", "0x1F", "1e3", "1_000", "1.10", "+1", "null",
           "~", "", "=", "12:30:45", "2030-01-31", "2030-01-31T12:00:00Z", "--flag", "---x", "/path", "a#b",
           "é😀", "9" * 30]
ODD_VALUES = r'''
  - !!str 010
  - !!binary aGk=
  - !!int "3"
  - "<<"
  - "--- a: b # c"
  - " \t edges \n"
  - "\n"
  - "a\r\nb\u0085\u2028\0"
  - plain over

    lines
  - |+
    kept

  - |2
       indented
    text  
  - >-
    folded
      more
    text
  - {a: , b: [12:30, ~], 1: one, on: off, "y": "n"}
  - &base {a: 1, b: 1}
  - {a: 2, <<: *base, b: 2}
  - {<<: [{a: 3}, *base], "<<": quoted}
  - {twice: 1, twice: 2}
  - []
'''  # noqa: W291


@pytest.fixture
def user_env(kube, tmp_path):
    """That of a user who has installed the plugin, and whose kubeconfig names the test's API server."""
    cluster = {"server": kube.url, "certificate-authority": str(kube.ca.save(tmp_path / "ca.crt"))}
    (tmp_path / "kubeconfig").write_text(json.dumps({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": kube.admin_token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}))
    (tmp_path / "kubeconfig").chmod(0o600)
    folders = [KUBECTL_HOOKGATE.parent, Path(program("kubectl")).parent, os.environ["PATH"]]
    return {"HOME": tmp_path, "KUBECONFIG": tmp_path / "kubeconfig", "PATH": ":".join(map(str, folders))}


def test_every_scalar_means_the_same_to_kubernetes(user_env):
    def as_kubectl_reads_it(text):
        command = ["kubectl", "label", "--local", "--filename=-", "--output=json", "a=b"]
        objects = subprocess.check_output(command, input=text, env=user_env, text=True)
        return find(json.loads("[" + objects.replace("\n}\n{", "\n},{") + "]"), "Deployment")

    written = "".join(f"  - {quote}{text}{quote}\n" for text in SCALARS for quote in ("", '"', "'"))
    text = sample_text("late-secret").replace(
        "kind: Deployment\n", f"kind: Deployment\nvalues:\n{written}{ODD_VALUES}")
    before, after = map(as_kubectl_reads_it, [text, run_inject(text).stdout])
    assert sidecar([after]) and json.dumps(after["values"]) == json.dumps(before["values"])
    assert before["values"][:3] == [True, "true", "true"]


def may(kube, account, verb, resource, name, **place):
    review = {"spec": {"user": f"system:serviceaccount:{account['namespace']}:{account['name']}",
                       "resourceAttributes": {"verb": verb, "resource": resource, "name": name, **place}}}
    return kube.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]


@pytest.mark.parametrize("shape, flags", [*((shape, []) for shape in SHAPES),
                                          ("late-secret", ["--set=WORKLOAD:mode=issue"])])
def test_the_api_server_accepts_the_output(kube, shape, flags):
    name = kube.unique("injected")
    out = Injected(sample_text(shape, name), *(flag.replace("WORKLOAD", name) for flag in flags))
    [account] = find(out, "ClusterRoleBinding", f"hookgate:{name}:{name}")["subjects"]
    with pods.installed(kube, list(out)):
        kube.request("POST", f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "default"}})
        kube.create(f"/api/v1/namespaces/{name}/pods?dryRun=All",
                    {"metadata": {"name": "a"}, "spec": pod_spec(out)})
        configuration = {"resource": "validatingwebhookconfigurations",
                         "group": "admissionregistration.k8s.io"}
        wait_until(lambda: may(kube, account, "watch", name=name, **configuration))
        assert not may(kube, account, "get", name="another", **configuration)
        assert not may(kube, account, "get", "secrets", "another", namespace=name)


def test_a_restricted_pod_stays_restricted(kube):
    name = kube.unique("restricted")
    objects = sample("self-filling", name)
    objects[0]["metadata"]["labels"] = {f"pod-security.kubernetes.io/{how}": "restricted"
                                        for how in ("enforce", "warn")}
    webhook(objects)["securityContext"] = sidecar(Injected(objects))["securityContext"]
    out = Injected(objects)
    with pods.installed(kube, list(out)):
        pod = {"metadata": {"name": "a"}, "spec": pod_spec(out)}
        assert kube.request("POST", f"/api/v1/namespaces/{name}/pods?dryRun=All", pod).status == 201


def test_the_kustomize_pipeline(tmp_path, user_env):
    (tmp_path / "own.yaml").write_text(sample_text("late-secret"))
    (tmp_path / "kustomization.yaml").write_text(
        "{resources: [own.yaml], namePrefix: team-, namespace: team}")
    out = subprocess.check_output(f"kubectl kustomize . | kubectl hookgate inject --image {IMAGE}",
                                  shell=True, cwd=tmp_path, env=user_env, text=True)
    assert {"--cert-secret=team/late-secret-cert", "--webhook-config=validating/team-late-secret"} \
        < set(sidecar(load(out))["args"])


@pytest.fixture(params=[3, 4], ids=["Helm 3", "Helm 4"])
def helm(request, user_env, tmp_path):
    return Helm(request.param, tmp_path, [f"--kubeconfig={user_env['KUBECONFIG']}"])


def test_helm_installs_upgrades_rolls_back_and_removes(kube, helm):
    name = kube.unique("release")
    objects = sample("host-network", name)[1:]
    find(objects, "Deployment")["spec"].pop("strategy")
    for each in objects:
        each["metadata"].pop("namespace", None)
    release = [name, helm.chart({"all.yaml": yaml.safe_dump_all(objects)}), "--namespace", name]

    def state():
        deployment = kube.must("GET", f"/apis/apps/v1/namespaces/{name}/deployments/{name}")
        service = kube.must("GET", f"/api/v1/namespaces/{name}/services/{name}")
        roles = [kube.request("GET", f"{RBAC}/{path}").status for kind in ("roles", "rolebindings")
                 for path in (f"namespaces/{name}/{kind}/hookgate:{name}",
                              f"cluster{kind}/hookgate:{name}:{name}")]
        return deployment["spec"], service["spec"]["ports"], roles

    helm.must("install", *release, "--create-namespace")
    bare = state()
    helm.must("uninstall", name, "--namespace", name)

    said = helm.must("install", *release, *helm.post_renderer(image="hookgate:1")).stderr
    spec, [port], roles = first = state()
    [container] = spec["template"]["spec"]["initContainers"]
    assert container["image"] == "hookgate:1" and f"Secret {name}-cert, exported" in said
    assert port["targetPort"] == container["ports"][0]["containerPort"] and roles == [200] * 4

    helm.must("upgrade", *release,
              *helm.post_renderer("--set=options=--access-log --hold=5s", image="hookgate:2"))
    [container] = state()[0]["template"]["spec"]["initContainers"]
    assert (container["image"], container["args"][-2:]) == ("hookgate:2", ["--access-log", "--hold=5s"])

    helm.must("rollback", name, "1", "--namespace", name)
    assert state() == first
    helm.must("upgrade", *release)
    assert state() == bare and bare[2] == [404] * 4
    helm.must("upgrade", *release, *helm.post_renderer(image="hookgate:1"))
    assert state() == first
    helm.must("uninstall", name, "--namespace", name)


def test_helm_and_a_webhook_that_is_a_hook(helm):
    """Helm 4 shows hooks to a post-renderer, and Helm 3 does not."""
    objects = sample("late-secret")
    objects[-1]["metadata"]["annotations"] = {"helm.sh/hook": "post-install"}
    done = helm.run("template", helm.chart({"all.yaml": yaml.safe_dump_all(objects)}), *helm.post_renderer())
    if helm.version == 3:
        assert done.returncode == 1 and "and Helm 3 its hooks too" in done.stderr
    else:
        assert sidecar(load(done.stdout))["args"][-2:] == ["--admission", "--route=/validate"]


def test_the_plugin_has_the_programs_version():
    version = yaml.safe_load((PLUGIN / "plugin.yaml").read_text())["version"]
    assert subprocess.check_output([KUBECTL_HOOKGATE, "--version"], text=True).split()[1] == version


def test_helm_shows_why_inject_refused(helm):
    chart = helm.chart({"all.yaml": sample_text("key-in-memory")})
    done = helm.run("template", chart, *helm.post_renderer("--issue"))
    assert done.returncode == 1 and "port 8080 serves TLS" in done.stderr
