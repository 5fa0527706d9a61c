"""Installations that the sidecar would break, unless inject adapts, warns or refuses."""

import copy

import pytest

from harness.inject import Injected, find, flag, pod_spec, refusal, sample, webhook


@pytest.fixture
def objects():
    return sample("late-secret", "hook")


def test_a_bundle_that_only_a_hook_would_fill_is_not_waited_for(objects):
    metadata = find(objects, "ValidatingWebhookConfiguration")["metadata"]
    metadata["labels"] = {"app.kubernetes.io/managed-by": "Helm"}
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "fill"},
            "rules": [{"resources": ["validatingwebhookconfigurations"], "verbs": ["get", "update"]}]}
    hook = {**role, "metadata": {"name": "fill", "annotations": {"helm.sh/hook": "post-install"}}}
    for seen in [objects, [*objects, hook]]:
        out = Injected(seen)
        assert (flag(out, "webhook-config"), flag(out, "route")) == ([], ["/validate"])
    assert flag(Injected([*objects, role]), "webhook-config")
    metadata["annotations"] = {"cert-manager.io/inject-ca-from": "hook/hook"}
    assert flag(Injected(objects), "webhook-config")


def test_issue_is_refused_for_a_webhook_that_seems_to_serve_tls(objects):
    assert "seems to serve TLS with Secret hook-cert" in refusal(objects, "--issue")
    assert flag(Injected(objects, "--set", "hook:mode=issue"), "issue")


def test_a_twin_behind_the_service_is_not_left_without_a_word(objects):
    twin = copy.deepcopy(find(objects, "Deployment"))
    twin["metadata"]["name"] = "twin"
    objects.append(twin)
    del webhook(objects, "twin")["ports"]
    assert "also selects Deployment hook/twin" in refusal(objects)
    webhook(objects, "twin")["image"] = "other"
    assert "Left alone: Deployment hook/twin" in Injected(objects).notes


def test_what_still_names_the_old_port_is_pointed_out(objects):
    pod_spec(objects)["serviceAccountName"] = "hook"
    assert "warning" not in Injected(objects).notes
    find(objects, "Service")["spec"]["ports"][0]["targetPort"] = 10250
    webhook(objects).update(ports=[{"containerPort": 10250}], args=["--bind=$(POD_IP):10250"])
    find(objects, "Deployment")["spec"]["template"]["metadata"]["annotations"] = {"mesh/exclude": "10250"}
    objects += [{"apiVersion": "cilium.io/v2", "kind": "CiliumNetworkPolicy", "metadata": {"name": "in"},
                 "spec": {"ingress": [{"toPorts": [{"ports": [{"port": "10250"}]}]}]}},
                {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "all"},
                 "spec": {"hard": {"limits.cpu": "2"}}}]
    warnings = [line for line in Injected(objects).notes.splitlines() if "warning" in line]
    subjects = ["firewall", "mesh/exclude", "Cilium", "Quota", "127.0.0.1"]
    for line, words in zip(warnings, subjects, strict=True):
        assert words in line


def test_windows_is_refused(objects):
    pod_spec(objects)["os"] = {"name": "windows"}
    assert "Windows" in refusal(objects)


@pytest.mark.parametrize("flags", [["--set=hook:mode=skip"], ["--keep-services", "--set=ports=8000,8001"]])
def test_a_second_run_cannot_undo_the_first(objects, flags):
    assert "run inject on the original manifests" in refusal(Injected(objects).text, *flags)


@pytest.mark.parametrize("word, passes", [("--clientCAFile=/a", True), ("--client-cache-size=1", False)])
def test_other_spellings_of_a_client_ca(objects, word, passes):
    webhook(objects)["args"].append(word)
    assert bool(flag(Injected(objects), "passthrough")) == passes
