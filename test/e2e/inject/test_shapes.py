"""What inject does by default, and what it leaves as it was."""

import copy

import pytest

from harness import pods
from harness.inject import SHAPES, Injected, find, flag, load, pod_spec, sample, sample_text, sidecar, webhook

NO_LIMIT = 2**31 - 1


def rules(objects, kind):
    [role] = [each for each in objects if each["kind"] == kind and "hookgate" in each["metadata"]["name"]]
    return [(*rule["resources"], rule["resourceNames"], rule["verbs"]) for rule in role["rules"]]


@pytest.mark.parametrize("shape", SHAPES)
def test_nothing_else_changes(shape):
    before, after = sample(shape), Injected(sample_text(shape))
    for document in sample_text(shape).split("---\n"):
        assert (document in after.text) == (load(document)[0]["kind"] not in ("Service", "Deployment"))

    after = [each for each in after if not each["metadata"]["name"].startswith("hookgate:")]
    for objects in (before, after):
        del find(objects, "Service")["spec"]["ports"][0]["targetPort"]
        for key in ("initContainers", "volumes", "terminationGracePeriodSeconds"):
            pod_spec(objects).pop(key, None)
        for key in ("startupProbe", "lifecycle"):
            webhook(objects).pop(key, None)
        if shape in ("host-network", "key-in-memory"):
            webhook(objects)["readinessProbe"].pop("initialDelaySeconds", None)
    assert after == before


def test_a_mounted_secret_is_watched_and_exported():
    out = Injected(sample("late-secret"))
    assert sidecar(out)["args"] == [
        "--listen=:7443", "--probe-listen=:7080", "--backend=https://127.0.0.1:9443", "--backend-insecure",
        "--cert-secret=late-secret/late-secret-cert", "--cert-export=/export",
        "--name=late-secret.late-secret.svc", "--webhook-config=validating/late-secret"]
    assert pod_spec(out)["volumes"][0] == {"name": "cert", "emptyDir": {"medium": "Memory"}}
    assert {"name": "cert", "mountPath": "/export"} in sidecar(out)["volumeMounts"]
    assert sidecar(out)["startupProbe"] == {
        "httpGet": {"path": "/startupz", "port": 7080}, "periodSeconds": 1, "failureThreshold": NO_LIMIT}
    assert find(out, "Service")["spec"]["ports"][0]["targetPort"] == 7443
    assert rules(out, "Role") == [("secrets", ["late-secret-cert"], ["get", "watch"])]
    assert rules(out, "ClusterRole") == [
        ("validatingwebhookconfigurations", ["late-secret"], ["get", "watch"])]
    assert find(out, "RoleBinding")["subjects"] == [
        {"kind": "ServiceAccount", "name": "default", "namespace": "late-secret"}]
    assert "every other pod of the namespace that names no service account" in out.notes
    assert [each["kind"] for each in out].index("ClusterRoleBinding") < out.index(find(out, "Deployment"))


def test_the_roles_have_the_workloads_labels_and_sync_wave():
    objects = sample("late-secret")
    wave = {"argocd.argoproj.io/sync-wave": "3"}
    find(objects, "Deployment")["metadata"].update(
        labels={"team": "a", "rbac.authorization.k8s.io/aggregate-to-view": "true"}, annotations=wave)
    assert find(Injected(objects), "ClusterRole")["metadata"] == {
        "name": "hookgate:late-secret:late-secret", "labels": {"team": "a"}, "annotations": wave}


def test_a_key_in_memory_means_passthrough():
    out = Injected(sample("key-in-memory"))
    assert flag(out, "passthrough") and flag(out, "backend") == ["https://127.0.0.1:8080"]
    assert not flag(out, "cert-secret") and "Role" not in [each["kind"] for each in out]
    assert "startupProbe" not in sidecar(out)
    assert "(passthrough), since it mounts no Secret" in out.notes


def test_issue_is_for_plain_http():
    objects = sample("late-secret")
    del pod_spec(objects)["volumes"], webhook(objects)["volumeMounts"]
    out = Injected(objects, "--issue")
    assert flag(out, "issue") and flag(out, "backend") == ["http://127.0.0.1:9443"]
    assert flag(out, "cert-secret") == ["late-secret/late-secret-hookgate-tls"]
    assert "data" not in find(out, "Secret", "late-secret-hookgate-tls")
    assert [verbs for kind in ("Role", "ClusterRole") for *_, verbs in rules(out, kind)] == [
        ["get", "watch", "patch"]] * 2


def test_the_sidecar_is_that_of_the_kustomize_component():
    folder = pods.MANIFESTS / "sidecar"
    [component] = load((folder / "sidecar.yaml").read_text())
    [stop_order] = load((folder / "stop-order.yaml").read_text())
    out = Injected(sample("late-secret"))
    for key in ("restartPolicy", "ports", "livenessProbe", "readinessProbe", "resources", "securityContext"):
        assert sidecar(out)[key] == sidecar([component])[key]
    assert pod_spec(out)["volumes"][-1] == pod_spec([component])["volumes"][-1]
    assert webhook(out)["lifecycle"]["preStop"] == stop_order["preStop"]


@pytest.mark.parametrize("shape", SHAPES)
def test_another_image_changes_only_the_image(shape):
    first = Injected(sample_text(shape), "--set", "options=--access-log", image="hookgate:1")
    assert Injected(first.text, image="hookgate:2").text == first.text.replace("hookgate:1", "hookgate:2")


def test_a_later_run_takes_up_a_new_webhook_and_a_new_mode():
    first = Injected(sample("late-secret"))
    mutating = {**copy.deepcopy(first[-1]), "kind": "MutatingWebhookConfiguration"}
    out = Injected([*first, mutating], "--set", "mode=passthrough", "--set", "ports=8443,8080")
    assert flag(out, "webhook-config") == ["mutating/late-secret", "validating/late-secret"]
    assert flag(out, "backend") == ["https://127.0.0.1:9443"] and len(rules(out, "ClusterRole")) == 2
    assert pod_spec(out)["volumes"][0] == pod_spec(sample("late-secret"))["volumes"][0]
    assert not {"Role", "RoleBinding"} & {each["kind"] for each in out}
    assert find(out, "Service")["spec"]["ports"][0]["targetPort"] == 8443


def test_adopting_in_two_passes():
    first = Injected(sample_text("host-network"), "--keep-services")
    assert find(first, "Service") == find(sample("host-network"), "Service")
    assert "run again without --keep-services" in first.notes
    whole = Injected(sample_text("host-network"))
    assert find(first, "Deployment") == find(whole, "Deployment")
    assert Injected(first.text).text == whole.text


def test_liveness_on_the_tls_port_gets_a_startup_probe():
    before, after = webhook(sample("key-in-memory")), webhook(Injected(sample("key-in-memory")))
    assert after["livenessProbe"] == before["livenessProbe"]
    assert after["startupProbe"] == {"httpGet": before["livenessProbe"]["httpGet"], "periodSeconds": 1,
                                     "timeoutSeconds": 5, "failureThreshold": NO_LIMIT}
    assert "startupProbe" not in webhook(Injected(sample("late-secret")))


def test_a_startup_probe_marks_the_end_of_the_readiness_delay():
    out = Injected(sample("self-filling"))
    assert webhook(out)["startupProbe"] == {
        "httpGet": {"path": "/livez", "port": 7080}, "initialDelaySeconds": 5, "periodSeconds": 1,
        "failureThreshold": NO_LIMIT}
    moved = Injected(out.text, "--set=ports=8443,8080")
    assert webhook(moved)["startupProbe"]["httpGet"]["port"] == 8080


def test_a_probe_that_guards_liveness_keeps_the_readiness_delay_only_with_a_drain():
    out = Injected(sample("key-in-memory"), "--set=options=--drain-delay=5s")
    assert webhook(out)["startupProbe"]["httpGet"] == webhook(out)["livenessProbe"]["httpGet"]
    assert webhook(out)["startupProbe"]["initialDelaySeconds"] == 2
    again = Injected(out.text, "--set=options=--drain-delay=0s")
    assert "initialDelaySeconds" not in webhook(again)["startupProbe"]


@pytest.mark.parametrize("own", [
    {"exec": {"command": ["wait-for", "--timeout=7080"]}},
    {"httpGet": {"path": "/livez/backend", "port": 7080}}])
def test_a_second_run_keeps_a_startup_probe_that_mentions_the_probe_port(own):
    objects = sample("self-filling")
    webhook(objects)["startupProbe"] = own
    assert webhook(Injected(objects, "--set=ports=7443,7080"))["startupProbe"] == own


@pytest.mark.parametrize("shape, drain, delay", [
    ("host-network", "0s", None), ("host-network", "5s", 5), ("self-filling", "0s", 5)])
def test_without_a_drain_a_readiness_probe_on_the_tls_port_loses_its_delay(shape, drain, delay):
    out = Injected(sample(shape), "--set", f"options=--drain-delay={drain}")
    assert webhook(out)["readinessProbe"].get("initialDelaySeconds") == delay


@pytest.mark.parametrize("port, threshold", [(8080, NO_LIMIT), (8081, 3)])
def test_a_startup_probe_of_its_own(port, threshold):
    objects = sample("key-in-memory")
    webhook(objects)["startupProbe"] = {"tcpSocket": {"port": port}, "failureThreshold": 3}
    out = Injected(objects)
    assert webhook(out)["startupProbe"] == {"tcpSocket": {"port": port}, "failureThreshold": threshold}
    assert ("own startupProbe is kept" in out.notes) == (port == 8081)


@pytest.mark.parametrize("hook, grace, flags, new_hook, new_grace", [
    (None, 10, [], {"sleep": {"seconds": 7}}, 25),
    (None, None, [], {"sleep": {"seconds": 7}}, 37),
    ({"sleep": {"seconds": 3}}, 60, [], {"sleep": {"seconds": 7}}, 64),
    ({"sleep": {"seconds": 20}}, 60, [], {"sleep": {"seconds": 20}}, 60),
    ({"exec": {"command": ["leave"]}}, 10, [], {"exec": {"command": ["leave"]}}, 25),
    (None, 10, ["--set", "options=--drain-delay 9500ms"], {"sleep": {"seconds": 12}}, 30),
])
def test_stop_order_and_grace(hook, grace, flags, new_hook, new_grace):
    objects = sample("late-secret")
    webhook(objects)["lifecycle"] = {"preStop": hook}
    pod_spec(objects)["terminationGracePeriodSeconds"] = grace
    out = Injected(objects, *flags)
    assert webhook(out)["lifecycle"]["preStop"] == new_hook
    assert pod_spec(out)["terminationGracePeriodSeconds"] == new_grace
    assert sidecar(out)["lifecycle"]["preStop"]["exec"]["command"][1:] == ["drain", "--probe-listen=:7080"]


@pytest.mark.parametrize("strategy", [{"type": "Recreate"}, {"rollingUpdate": {"maxSurge": 0}}])
def test_no_drain_where_it_would_only_lengthen_the_gap(strategy):
    objects = sample("late-secret")
    find(objects, "Deployment")["spec"]["strategy"] = strategy
    out = Injected(objects)
    assert flag(out, "drain-delay") == ["0s"]
    assert "lifecycle" not in webhook(out) and "lifecycle" not in sidecar(out)


def test_no_drain_for_a_pod_that_may_have_a_ca_of_its_own():
    assert "lifecycle" not in webhook(Injected(sample("key-in-memory")))
    out = Injected(sample("key-in-memory"), "--set", "options=--drain-delay=5s")
    assert flag(out, "drain-delay") == ["5s"]
    assert webhook(out)["lifecycle"]["preStop"] == {"sleep": {"seconds": 7}}


@pytest.mark.parametrize("user, sidecars_user", [(0, 65532), (1000, None)])
def test_the_pods_own_user_and_token_settings(user, sidecars_user):
    objects = sample("self-filling")
    pod_spec(objects).update(securityContext={"runAsUser": user}, automountServiceAccountToken=False)
    out = Injected(objects)
    assert sidecar(out)["securityContext"].get("runAsUser") == sidecars_user
    assert pod_spec(out)["automountServiceAccountToken"] is False
    assert [mount["name"] for mount in webhook(out)["volumeMounts"]] == ["cert"]


@pytest.mark.parametrize("ports, is_opened", [
    ([{"port": 9443}], True), ([{"port": "webhook", "protocol": "TCP"}], True),
    ([{"port": 9000, "endPort": 9999}], True), ([{"port": 7000, "endPort": 9999}], False),
    ([{"port": 9443, "protocol": "UDP"}], False), ([{"port": 8081}], False), ([{"protocol": "TCP"}], False),
    ([], False),
])
def test_a_network_policy_that_admits_the_old_port_admits_the_new(ports, is_opened):
    def policy(name, operator):
        selector = {"matchExpressions": [{"key": "app", "operator": operator, "values": ["late-secret"]}]}
        rule = {"from": [{"ipBlock": {"cidr": "10.0.0.0/8"}}], "ports": copy.deepcopy(ports)}
        return {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": name},
                "spec": {"podSelector": selector, "ingress": [rule], "policyTypes": ["Ingress", "Egress"]}}

    out = Injected([*sample("late-secret"), policy("own", "In"), policy("other", "NotIn")])
    expected = policy("own", "In")
    expected["spec"]["ingress"][0]["ports"] += [{"protocol": "TCP", "port": 7443}] * is_opened
    assert out[-2:] == [expected, policy("other", "NotIn")]
    assert "NetworkPolicy own limits egress" in out.notes and "NetworkPolicy other" not in out.notes
