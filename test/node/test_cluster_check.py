"""`kubectl hookgate check`, in a cluster that has one of each fault, and no hookgate."""

import json

from harness.example import WEBHOOK_IMAGE
from harness.kube import encode
from harness.node import POD_PATIENCE
from harness.pki import Authority
from harness.proxy import BINARY
from harness.waiting import wait_until


def service(name, port=443):
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
            "spec": {"selector": {"app": name},
                     "ports": [{"name": "https", "port": port, "targetPort": "tls"}]}}


def pod(name, app, identity):
    """Without an identity it serves plain HTTP."""
    files = identity.files() if identity else {}
    container = {"name": "webhook", "image": WEBHOOK_IMAGE,
                 "args": ["-listen=:9443", *(["-cert-dir=/tls"] if identity else [])],
                 "ports": [{"name": "tls", "containerPort": 9443}],
                 "readinessProbe": {"tcpSocket": {"port": 9443}, "periodSeconds": 1},
                 "volumeMounts": [{"name": "tls", "mountPath": "/tls"}]}
    return [{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name},
             "data": {key: encode(data) for key, data in files.items()}},
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": app}},
             "spec": {"containers": [container],
                      "volumes": [{"name": "tls", "secret": {"secretName": name}}]}}]


def webhook(name, bundle, **target):
    target = target or {"service": {"name": name, "namespace": "default", "path": "/validate"}}
    return {"name": f"{name}.example.com", "clientConfig": {**target, "caBundle": encode(bundle)},
            "sideEffects": "None", "admissionReviewVersions": ["v1"]}


def test_each_fault_is_found_and_no_pod_gets_a_request(node, ca):
    def issue(app, authority=ca, **options):
        return authority.issue(names=[f"{app}.default.svc"], **options)

    pods = {"good": ("good", good := issue("good")), "stale": ("stale", issue("stale", Authority("new CA"))),
            "misnamed": ("misnamed", issue("other")),
            "expired": ("expired", issue("expired", starts=-99, ends=-9)),
            "ending": ("ending", issue("ending", starts=-80000, ends=3000)), "plain": ("plain", None),
            "mixed-a": ("mixed", issue("mixed")), "mixed-b": ("mixed", issue("mixed", Authority("old CA")))}
    apps = sorted({app for app, _ in pods.values()})
    versions = [{"name": "v1", "served": True, "storage": True,
                 "schema": {"openAPIV3Schema": {"type": "object"}}}]
    conversion = {"conversionReviewVersions": ["v1"], "clientConfig": webhook("good", ca.pem)["clientConfig"]}
    node.apply([
        *map(service, [*apps, "empty"]), service("moved", 8443),
        *(each for name, (app, identity) in pods.items() for each in pod(name, app, identity)),
        {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
         "metadata": {"name": "many"},
         "webhooks": [webhook(app, ca.pem) for app in [*apps, "empty", "moved", "gone"]]},
        {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
         "metadata": {"name": "far"}, "webhooks": [webhook("url", ca.pem, url="https://far.invalid/")]},
        {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
         "metadata": {"name": "things.example.com"}, "spec": {
             "group": "example.com", "scope": "Cluster", "names": {"plural": "things", "kind": "Thing"},
             "versions": versions, "conversion": {"strategy": "Webhook", "webhook": conversion}}}])

    def ready_endpoints():
        slices = node.get("/apis/discovery.k8s.io/v1/endpointslices")["items"]
        endpoints = [each for one in slices for each in one["endpoints"] or []]
        return sum(each["conditions"]["ready"] for each in endpoints if "targetRef" in each)

    def check(*flags):
        script = 'PATH=$1:$PATH; shift; kubectl hookgate check "$@" 2>&1; echo $?'
        *lines, code = node.run("sh", "-c", script, "sh", str(BINARY.parent), *flags,
                                timeout=POD_PATIENCE).splitlines()
        return int(code), "\n".join(lines)

    wait_until(lambda: ready_endpoints() == len(pods), timeout=POD_PATIENCE)
    code, text = check("--json")
    report = {each["name"].split(".")[0] or "conversion": each for each in json.loads(text)["webhooks"]}
    assert code == 1
    assert {name: (each["result"], (each["problem"] or {}).get("code")) for name, each in report.items()} == {
        "good": ("ok", None), "conversion": ("ok", None), "ending": ("warning", "ends_soon"),
        "stale": ("failed", "untrusted"), "mixed": ("failed", "untrusted"), "expired": ("failed", "expired"),
        "misnamed": ("failed", "name_not_covered"), "plain": ("failed", "tls_failed"),
        "empty": ("failed", "no_endpoints"), "moved": ("failed", "no_port"), "gone": ("failed", "no_service"),
        "url": ("skipped", "external")}
    assert report["good"]["pods"][0]["certificate"]["fingerprint"] == good.fingerprint
    assert [bool(each["problem"]) for each in report["mixed"]["pods"]] == [False, True]

    code, table = check("--request-timeout", "30s")
    print(table)
    [row] = [line.split() for line in table.splitlines() if "mixed.example.com" in line]
    assert row[:7] == ["failed", "validating/many", "mixed.example.com", "default/mixed:443", "2/2", "1/2",
                       "good"]
    assert f"{row[-1]} pod default/mixed-b: the certificate is not trusted" in table

    node.kubectl("delete", "validatingwebhookconfiguration", "many")
    assert check()[0] == 0
    node.kubectl("create", "clusterrole", "viewer", "--verb=get,list",
                 "--resource=pods,services,endpointslices,crd,"
                 "validatingwebhookconfigurations,mutatingwebhookconfigurations")
    node.kubectl("create", "clusterrolebinding", "viewer", "--clusterrole=viewer", "--user=viewer")
    wait_until(lambda: "unknown" in check("--as=viewer")[1])
    code, table = check("--as=viewer")
    assert code == 1 and "pods/portforward" in table
    assert check("--as=nobody")[0] == 1
