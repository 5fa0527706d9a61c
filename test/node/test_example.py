"""The shipped example, from `kubectl apply` on."""

import json
import time

import pytest

from harness.example import NAME, WEBHOOK_IMAGE, certificates, der
from harness.pods import only


@pytest.mark.short
def test_the_example_installs_renews_and_rolls_out(example):
    example.install()
    first = {replica.name for replica in example.replicas()}
    with example.load(bursts=True) as load:
        old = example.secret()["tls.crt"]
        example.request_renewal("certificate")
        example.wait_renewed(old)
        example.roll_out()
    assert load.failures == []
    assert {replica.name for replica in example.replicas()} == load.pods - first
    assert len(load.pods) == 4


@pytest.mark.parametrize("run", range(5))
def test_the_first_admission_needs_nothing_but_apply(example, figures, run):
    start = time.monotonic()
    example.apply()
    example.wait_admitted()
    figures.add("From `kubectl apply` to the first admission", [time.monotonic() - start], "s", 5)
    assert example.bundle() == example.secret()["ca.crt"]


@pytest.mark.parametrize("secret_in_manifest", [True, False], ids=["empty Secret", "no Secret"])
def test_five_replicas_that_start_together_end_with_one_ca(example, secret_in_manifest):
    example.set_replicas(5)
    if not secret_in_manifest:
        with example.edit("kustomization.yaml", "Kustomization") as kustomization:
            kustomization["resources"].remove("secret.yaml")
        with example.edit("issue-role.yaml", "Role") as role:
            role["rules"][0]["verbs"].append("create")
    # The kubelet starts pods some way apart. They race if they all learn their names from one event.
    objects = example.render()
    configuration = only(objects, "ValidatingWebhookConfiguration")
    example.node.apply([each for each in objects if each is not configuration])
    example.wait_running(5)
    example.node.apply([configuration])
    example.wait_rolled_out()
    example.wait_admitted()

    secret = example.secret()
    assert len(certificates(example.bundle())) == 1 and example.bundle() == secret["ca.crt"]
    assert [replica.served() for replica in example.replicas()] == [der(secret["tls.crt"])] * 5
    assert [replica.metric("certificate_loads_total") for replica in example.replicas()] == [1] * 5


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
def test_other_workloads_get_the_sidecar_too(example, kind):
    with example.edit_workload() as workload:
        workload["kind"], spec = kind, workload["spec"]
        surge = spec.pop("strategy")
        if kind == "StatefulSet":
            spec["serviceName"] = NAME
        else:
            # On one node, the old pod must stay until the new one is ready.
            del spec["replicas"]
            spec["updateStrategy"] = surge
    example.install()
    before = {replica.pod["metadata"]["uid"] for replica in example.replicas()}
    with example.load() as load:
        example.roll_out()
    assert load.failures == []
    after = {replica.pod["metadata"]["uid"] for replica in example.replicas()}
    assert len(after) == len(before) and not after & before


def test_the_roles_reach_only_the_two_named_objects(example):
    def rules(account):
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview",
                  "spec": {"namespace": NAME}}
        answer = example.kubectl("create", "--output=json", "--validate=false",
                                 f"--as=system:serviceaccount:{NAME}:{account}", objects=[review])
        return {(verb, resource, name) for rule in json.loads(answer)["status"]["resourceRules"]
                for verb in rule["verbs"] for resource in rule["resources"]
                for name in rule.get("resourceNames", ["*"])}

    example.install()
    objects = [("secrets", "hookgate-tls"), ("validatingwebhookconfigurations", NAME)]
    assert rules(NAME) - rules("default") == {
        (verb, *each) for verb in ("get", "watch", "patch") for each in objects}


def test_the_namespace_enforces_restricted_pod_security(example):
    example.install()
    with pytest.raises(AssertionError, match='violates PodSecurity "restricted'):
        example.kubectl("run", "unrestricted", f"--image={WEBHOOK_IMAGE}", "--dry-run=server")
