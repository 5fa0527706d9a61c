"""Which Secret inject takes for the webhook's certificate, and when it takes none."""

import pytest

from harness.inject import Injected, find, flag, pod_spec, refusal, sample, sidecar, webhook


def mounting(*names, **volume):
    """A webhook that mounts each Secret at /etc/NAME."""
    objects = sample("late-secret", "hook")
    pod_spec(objects)["volumes"] = [{"name": name, "secret": {"secretName": name, **volume}}
                                    for name in names]
    webhook(objects)["volumeMounts"] = [{"name": name, "mountPath": f"/etc/{name}"} for name in names]
    return objects


def chosen(objects, *flags):
    out = Injected(objects, *flags)
    return "passthrough" if flag(out, "passthrough") else flag(out, "cert-secret")[0].removeprefix("hook/")


def secret(name, *keys):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": dict.fromkeys(keys, "")}


def certificate(name, host):
    return {"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "metadata": {"name": name},
            "spec": {"secretName": name, "dnsNames": [host]}}


@pytest.mark.parametrize("names, others, expected", [
    (["tls"], [], "tls"),
    (["credentials"], [], "passthrough"),
    (["credentials"], [secret("credentials", "tls.crt", "tls.key")], "credentials"),
    (["tls"], [secret("tls", "cert.pem", "key.pem")], "passthrough"),
    (["metrics-certs"], [], "passthrough"),
    (["ca-cert", "credentials", "client-tls", "server-tls"], [], "server-tls"),
    (["grpc-tls", "webhook-tls"], [], "webhook-tls"),
    (["a", "webhook-tls"], [certificate("a", "*.hook.svc")], "a"),
    (["tls"], [certificate("tls", "ui.example.com")], "passthrough"),
])
def test_the_secret_is_told_by_its_issuer_its_keys_or_its_name(names, others, expected):
    assert chosen(mounting(*names) + others) == expected


def test_openshifts_serving_certificate():
    objects = mounting("a", "webhook-tls")
    find(objects, "Service")["metadata"]["annotations"] = {
        "service.beta.openshift.io/serving-cert-secret-name": "a"}
    assert chosen(objects) == "a"


@pytest.mark.parametrize("files, expected", [(["cert", "key"], "passthrough"),
                                             (["tls.crt", "tls.key"], "tls")])
def test_the_arguments_show_the_keys_of_a_secret_that_is_not_in_the_input(files, expected):
    objects = mounting("tls")
    webhook(objects)["args"] = [f"--cert=/etc/tls/{files[0]}", "--key", f"/etc/tls/{files[1]}"]
    assert chosen(objects) == expected


def test_two_likely_secrets_need_a_choice():
    objects = mounting("a-tls", "b-tls")
    assert "a-tls, b-tls could be the webhook's certificate. Fix: name it with --set hook:cert-secret=NAME" \
        in refusal(objects)
    out = Injected(objects, "--set", "hook:cert-secret=b-tls")
    assert ["secret" in volume for volume in pod_spec(out)["volumes"][:2]] == [True, False]


def test_the_mode_secret_takes_a_secret_of_any_name():
    assert chosen(mounting("credentials"), "--set", "mode=secret") == "credentials"
    assert "mounts no Secret" in refusal(mounting(), "--set", "mode=secret")
    out = Injected(mounting(), "--set", "cert-secret=fetched")
    assert flag(out, "cert-secret") == ["hook/fetched"] and not flag(out, "cert-export")


@pytest.mark.parametrize("part", ["items", "subPath", "subPath in another container"])
def test_a_secret_that_is_mounted_in_part_stays_mounted(part):
    keys = ["tls.crt", "tls.key"]
    items = [{"key": key, "path": f"own-{key}"} for key in keys]
    objects = mounting("tls", items=items if part == "items" else [])
    files = [{"name": "tls", "mountPath": f"/{key}", "subPath": key} for key in keys]
    if part == "subPath":
        webhook(objects)["volumeMounts"] = files
    elif part != "items":
        pod_spec(objects)["containers"].append({"name": "other", "volumeMounts": files})
    out = Injected(objects)
    assert flag(out, "cert-secret") == ["hook/tls"] and not flag(out, "cert-export")
    assert pod_spec(out)["volumes"][0] == pod_spec(objects)["volumes"][0]


def test_other_containers_share_the_export_and_start_after_it():
    objects = mounting("tls")
    convert = {"name": "convert", "volumeMounts": [{"name": "tls", "mountPath": "/in", "readOnly": True}]}
    pod_spec(objects)["initContainers"] = [convert]
    out = Injected(objects)
    assert pod_spec(out)["initContainers"] == [sidecar(out), convert] and "startupProbe" in sidecar(out)


def test_an_optional_secret_does_not_delay_the_webhook():
    out = Injected(mounting("tls", optional=True))
    assert flag(out, "cert-export") and "startupProbe" not in sidecar(out)


def test_a_port_that_needs_client_certificates_is_passed_through():
    objects = mounting("tls")
    api = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.a"},
           "spec": {"service": {"name": "hook", "namespace": "hook"}}}
    assert chosen([*objects, api]) == "passthrough"
    webhook(objects)["args"] = ["--client-ca-file=/etc/callers/ca.crt"]
    assert chosen(objects) == "passthrough"


def test_a_probe_shows_that_the_mode_is_wrong():
    objects = sample("key-in-memory")
    assert "port 8080 serves TLS" in refusal(objects, "--issue")
    for probe in ("livenessProbe", "readinessProbe"):
        del webhook(objects)[probe]["httpGet"]["scheme"]
    assert "serves plain HTTP. Fix: let hookgate make the certificate, with --issue" in refusal(objects)
    assert flag(Injected(objects, "--issue"), "issue")
