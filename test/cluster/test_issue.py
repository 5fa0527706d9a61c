"""issue against a real API server, with roles limited by name. test/node has the same on a real kubelet."""

import base64
import json

import pytest

from harness.kube import CRDS, RBAC, Secret, Webhook, encode, rule
from harness.pki import Authority
from harness.ports import free_port
from harness.proxy import run
from harness.sites import SettingsFile
from harness.waiting import stays, wait_until

BEGIN = b"-----BEGIN CERTIFICATE-----"


class Installation:
    """A webhook with an empty caBundle, and the means to start replicas. The first gets the calls."""

    def __init__(self, kube, hookgate, own, folder):
        self.kube, self.hookgate, self.folder = kube, hookgate, folder
        self.port = free_port()
        self.secret, self.hook = Secret(kube), own(Webhook(kube, self.port, b""))
        self.references = [self.hook.reference]
        self.account = None

    def rules(self):
        return [rule(self.secret.reference, "patch", "create"),
                *(rule(each, "patch") for each in self.references)]

    def options(self, rules=None):
        self.account = self.account or self.kube.service_account(self.folder, rules or self.rules())
        return {"issue": True, "cert_secret": self.secret.name, "webhook_config": self.references,
                "kube_api": self.kube.url, "kube_credentials": self.folder}

    def start(self, called=True, rules=None, **options):
        return self.hookgate.start(port=self.port if called else None, cert_dir=None, route=None,
                                   route_method=None, **self.options(rules), **options)

    def set_bundle(self, bundle, manager):
        change = {"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": encode(bundle)}
        self.kube.must("PATCH", f"{self.hook.path}?fieldManager={manager}", [change])


@pytest.fixture
def site(kube, hookgate, own, tmp_path):
    return Installation(kube, hookgate, own, tmp_path / "account")


def served(proxy):
    return (proxy.site()["certificate"]["served"] or {}).get("fingerprint")


def roles(proxy):
    return [authority["role"] for authority in proxy.site()["authorities"]]


def test_five_replicas_agree_on_one_ca_and_fill_every_kind_of_bundle(kube, site, own, backend):
    mutating = Webhook(kube, site.port, b"\n", "mutating")
    foreign = {**mutating.object["webhooks"][0], "name": "other.example.com",
               "objectSelector": {"matchLabels": {"a": "b"}},
               "clientConfig": {"service": {"name": "other", "namespace": "default"},
                                "caBundle": encode(b"theirs")}}
    mutating.object["webhooks"].append(foreign)
    own(mutating)
    group = kube.unique("group") + ".example.com"
    service = {"name": "hook", "namespace": "default", "port": site.port, "path": "/validate"}
    kube.create(CRDS, {"metadata": {"name": f"things.{group}"}, "spec": {
        "group": group, "scope": "Cluster", "names": {"plural": "things", "kind": "Thing"},
        "versions": [{"name": "v1", "served": True, "storage": True,
                      "schema": {"openAPIV3Schema": {"type": "object"}}}],
        "conversion": {"strategy": "Webhook", "webhook": {
            "conversionReviewVersions": ["v1"], "clientConfig": {"service": service}}}}})
    site.references += [mutating.reference, f"crd/things.{group}"]

    # They are let loose together, by the role.
    replicas = [site.start(index == 0, [rule("secret/another")],
                           name="hook.default.svc") for index in range(5)]
    kube.must("PATCH", f"{RBAC}/clusterroles/{site.account}", {"rules": site.rules()})
    wait_until(lambda: len({served(replica.wait_ready()) for replica in replicas}) == 1)
    site.hook.wait_admitted()
    mutating.wait_admitted()

    files = site.secret.read()
    assert sorted(files) == ["ca.crt", "issuer.json", "tls.crt", "tls.key"]
    assert files["ca.crt"].count(BEGIN) == 1
    assert site.hook.bundle() == mutating.bundle() == files["ca.crt"]
    assert kube.must("GET", mutating.path)["webhooks"][1]["clientConfig"]["caBundle"] == encode(b"theirs")
    wait_until(lambda: encode(files["ca.crt"]) in json.dumps(kube.must("GET", f"{CRDS}/things.{group}")))
    assert sum(len(replica.lines("made a CA")) for replica in replicas) == 1
    kube.must("DELETE", f"{CRDS}/things.{group}")


def test_renewals_and_a_ca_change_fail_no_admission(site, tmp_path):
    proxy = site.start(cert_export=tmp_path / "export").wait_ready()
    other = site.start(called=False).wait_ready()
    site.hook.wait_admitted()
    first_ca = site.hook.bundle()
    with site.hook.load(callers=2) as load:
        for request in ["certificate", "certificate", "ca", "certificate"]:
            before = served(proxy)
            site.secret.annotate("hookgate/renew", request)
            proxy.wait_until(lambda: before != served(proxy) == served(other))
            # A changed bundle makes the API server dial afresh.
            site.set_bundle(site.hook.bundle() + b"\n", "kubectl")
            load.advance()
    assert [outcome.reply or outcome.error for outcome in load.failures] == []
    assert roles(proxy) == ["previous", "current"] and site.hook.bundle().startswith(first_ca)
    assert "annotations" not in site.kube.must("GET", site.secret.path)["metadata"]
    assert proxy.lines("warning") == []
    exported = sorted(path.name for path in (tmp_path / "export").glob("[!.]*"))
    assert exported == ["ca.crt", "tls.crt", "tls.key"]


def test_an_old_ca_leaves_the_bundle_when_its_time_has_come(site):
    """The record's date is moved, in place of a wait of two minutes."""
    proxy = site.start().wait_ready()
    site.secret.annotate("hookgate/renew", "ca")
    proxy.wait_until(lambda: roles(proxy) == ["previous", "current"])
    record = json.loads((files := site.secret.read())["issuer.json"])
    record["authorities"][0]["until"] -= 120
    site.secret.write({**files, "issuer.json": json.dumps(record).encode()})
    proxy.wait_until(lambda: site.hook.bundle().decode() == record["authorities"][1]["certificate"])
    assert site.secret.read()["ca.crt"] == site.hook.bundle()
    site.hook.wait_admitted()


def test_what_a_manifest_wipes_is_put_back_as_it_was(kube, site):
    site.secret.write({"tls.crt": b"", "tls.key": b""}, kind="kubernetes.io/tls")
    proxy = site.start().wait_ready()
    files, bundle = site.secret.read(), site.hook.bundle()
    stale = Authority("from an old manifest").pem
    for wipe in [lambda: site.set_bundle(b"\n", "argocd-controller"),
                 lambda: site.set_bundle(b"", "some-operator"),
                 lambda: site.secret.write({**files, "tls.crt": b"", "tls.key": b"\n"},
                                           kind="kubernetes.io/tls"),
                 lambda: site.secret.write({"tls.crt": b"", "tls.key": b""}, kind="kubernetes.io/tls"),
                 lambda: kube.must("DELETE", site.secret.path)]:
        wipe()
        proxy.wait_until(lambda: (site.secret.read(), site.hook.bundle()) == (files, bundle))
    assert kube.must("GET", site.secret.path)["type"] == "kubernetes.io/tls"
    for _ in range(2):
        site.set_bundle(stale, "helm")
        proxy.wait_until(lambda: site.hook.bundle() == stale + bundle)
    site.hook.wait_admitted()
    assert proxy.lines("port closed") == [] and proxy.metric("certificate_loads_total") == 1


def test_a_secret_of_another_issuer_is_served_and_never_written(site, ca):
    site.secret.write(theirs := ca.issue().files(), manager="their-job")
    site.set_bundle(ca.pem, "their-job")
    proxy = site.start().wait_ready()
    proxy.wait_log("degraded", "issued by CN=test root", "their-job")

    site.secret.write({}, annotations={"cert-manager.io/certificate-name": "hook"})
    proxy.wait_until(lambda: "belongs to cert-manager" in str(proxy.site()["warnings"]))
    site.secret.write({"password": b"unrelated"})
    proxy.wait_until(lambda: "already holds password" in str(proxy.site()["warnings"]))
    site.secret.write({**theirs, "issuer.json": b'{"version": 2}'})
    proxy.wait_metric("degraded", 1, condition="issuer", reason="record_newer")
    assert proxy.lines("issuer wrote") == [] and site.hook.bundle() == ca.pem


def test_a_bundle_that_another_issuer_keeps_is_not_fought_over(kube, site, ca):
    proxy = site.start().wait_ready()
    ours = site.hook.bundle()
    for _ in range(2):
        site.set_bundle(ca.pem, "cert-rotator")
        proxy.wait_until(lambda: site.hook.bundle() == ca.pem + ours)
    site.set_bundle(ca.pem, "cert-rotator")
    proxy.wait_unready("kept by the field manager cert-rotator", "CN=test root")
    assert stays(lambda: site.hook.bundle() == ca.pem, 1.5)

    site.set_bundle(b"", "kubectl-patch")
    proxy.wait_until(lambda: site.hook.bundle() == ours)
    kube.must("PATCH", site.hook.path,
              {"metadata": {"annotations": {"cert-manager.io/inject-ca-from": "a/b"}}})
    site.set_bundle(b"", "cainjector")
    proxy.wait_until(lambda: "kept by cert-manager" in proxy.probe("/readyz").text)
    assert stays(lambda: site.hook.bundle() == b"", 1.5)


def test_something_that_undoes_every_write_is_slowed_down_and_reported(site):
    proxy = site.start().wait_ready()

    def undo():
        site.set_bundle(b"", "argocd-controller")
        return "again and again" in str(proxy.status())

    proxy.wait_until(undo)
    assert len(proxy.lines("issuer wrote", site.hook.reference)) < 45


def test_a_deleted_object_does_not_hold_back_a_new_ca(kube, site, own):
    mutating = Webhook(kube, site.port, b"", "mutating")
    mutating.object["webhooks"].append({**mutating.object["webhooks"][0], "name": "second.example.com"})
    site.references.append(own(mutating).reference)
    proxy = site.start().wait_ready()
    proxy.wait_until(mutating.bundle)
    first = served(proxy)
    kube.must("DELETE", mutating.path)
    site.secret.annotate("hookgate/renew", "ca")
    proxy.wait_until(lambda: served(proxy) != first)
    site.hook.wait_admitted()


def test_a_reload_from_files_to_issue_closes_nothing(hookgate, site, ca, certs, backend, tmp_path):
    site.set_bundle(ca.pem, "kubectl")
    options = {**site.options(), "backend": backend.url}
    settings = SettingsFile(tmp_path)
    settings.write(**{**options, "issue": None, "cert_secret": None}, cert_dir=certs.path)
    proxy = hookgate.serve(config=settings.path, port=site.port)
    settings.reload(proxy, **options)
    assert "hookgate CA" in proxy.site()["certificate"]["served"]["issuer"]
    site.hook.wait_admitted()
    assert proxy.lines("port closed") == []


def test_a_webhook_that_guards_its_own_secret_is_told_to_exempt_it(kube, site):
    site.secret.write({}, labels={"hook": site.hook.name})
    change = {"op": "add", "path": "/webhooks/0/rules/-", "value": {
        "apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["UPDATE"]}}
    kube.must("PATCH", site.hook.path, [change])
    wait_until(lambda: kube.request("PATCH", f"{site.secret.path}?dryRun=All", {}).status != 200)
    site.start().wait_unready("exempt this object or its namespace")


def test_each_missing_verb_is_named(kube, site):
    proxy = site.start(rules=[rule(site.secret.reference), rule(site.hook.reference)])
    proxy.wait_unready("may not create it", "verbs: [get, watch, patch, create]")
    site.secret.write({})
    proxy.wait_unready(f"{site.secret.name}: the service account may not patch it")
    rules = [rule(site.secret.reference, "patch"), rule(site.hook.reference)]
    kube.must("PATCH", f"{RBAC}/clusterroles/{site.account}", {"rules": rules})
    proxy.wait_unready(f"{site.hook.reference}: the service account may not patch it", "[get, watch, patch]")
    kube.must("PATCH", f"{RBAC}/clusterroles/{site.account}", {"rules": site.rules()})
    proxy.wait_ready()


def test_a_role_that_may_patch_but_not_create_is_named(site):
    proxy = site.start(rules=[rule(site.secret.reference, "patch"), rule(site.hook.reference, "patch")])
    proxy.wait_unready("may not create it", "verbs: [get, watch, patch, create]")


def test_a_refused_write_is_explained_without_the_key(kube, site):
    quote = "'not here: ' + (has(object.data) ? object.data['tls.key'] : '')"
    policy = {"metadata": {"name": site.secret.name}, "spec": {
        "matchConstraints": {"resourceRules": [{
            "apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["secrets"],
            "resourceNames": [site.secret.name]}]},
        "validations": [{"expression": "false", "messageExpression": quote}]}}
    binding = {"metadata": policy["metadata"],
               "spec": {"policyName": site.secret.name, "validationActions": ["Deny"]}}
    site.secret.write({})
    kube.create("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies", policy)
    kube.create("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings", binding)
    change = {"metadata": {"labels": {"a": "b"}}}
    wait_until(lambda: kube.request("PATCH", f"{site.secret.path}?dryRun=All", change).status != 200)
    proxy = site.start()
    shown = proxy.wait_unready("not here: ...") + proxy.log
    assert base64.b64encode(b"-----BEGIN PRIVATE").decode() not in shown


def test_check_writes_nothing(site):
    options = site.options()
    result = wait_until(lambda: "may not" not in (done := run("check", **options)).stdout and done)
    assert result.returncode == 0 and "check writes nothing" in result.stdout, result.stdout
    assert site.secret.read() == {} and site.hook.bundle() == b""
