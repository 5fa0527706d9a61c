"""The way from a webhook to its Service, workload, container and port, and the choice of free ports."""

import copy

import pytest

from harness.inject import SHAPES, Injected, find, flag, pod_spec, refusal, sample, sidecar, webhook


@pytest.fixture
def objects():
    return sample("late-secret", "hook")


def service_ports(objects, name="hook"):
    return find(objects, "Service", name)["spec"]["ports"]


def entries(objects):
    return find(objects, "ValidatingWebhookConfiguration")["webhooks"]


def add_copy(objects, kind, name):
    objects.append(copy.deepcopy(find(objects, kind, "hook")))
    objects[-1]["metadata"]["name"] = name
    return objects[-1]


def add_entry(objects, **service):
    entries(objects).append(copy.deepcopy(entries(objects)[0]))
    entries(objects)[-1]["clientConfig"]["service"].update(service)


def injected_names(objects):
    return [each["metadata"]["name"] for each in objects
            if "initContainers" in each.get("spec", {}).get("template", {}).get("spec", {})]


def test_several_installations_in_one_input():
    together = Injected([each for shape in SHAPES for each in sample(shape)])
    assert together == [each for shape in SHAPES for each in Injected(sample(shape))]


def test_objects_without_a_namespace_are_where_the_webhook_says(objects):
    for each in objects:
        each["metadata"].pop("namespace", None)
    out = Injected(objects)
    assert "namespace" not in find(out, "Deployment")["metadata"]
    assert find(out, "Role")["metadata"]["namespace"] == "hook"
    assert find(out, "ClusterRoleBinding")["subjects"][0]["namespace"] == "hook"
    assert "Service hook/hook: it is not in the input" in refusal(objects, "--namespace", "elsewhere")

    add_entry(objects, namespace="elsewhere")
    assert "both hook and elsewhere. Fix: say where it will be installed" in refusal(objects)
    assert flag(Injected(objects, "-n", "elsewhere"), "name") == ["hook.elsewhere.svc"]


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet", "ReplicaSet"])
def test_other_kinds_of_workload(objects, kind):
    find(objects, "Deployment")["kind"] = kind
    assert injected_names(Injected(objects)) == ["hook"]


def test_a_bare_pod(objects):
    template = objects.pop(objects.index(find(objects, "Deployment")))["spec"]["template"]
    template["metadata"]["name"] = "hook"
    out = Injected([*objects, {"apiVersion": "v1", "kind": "Pod", **template}])
    assert find(out, "Pod")["spec"]["initContainers"][0]["name"] == "hookgate"


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_a_conversion_webhook(objects, version):
    client = objects.pop()["webhooks"][0]["clientConfig"]
    conversion = {"webhook": {"clientConfig": client}} if version == "v1" else {"webhookClientConfig": client}
    crd = {"apiVersion": f"apiextensions.k8s.io/{version}", "kind": "CustomResourceDefinition",
           "metadata": {"name": "things.example.com"},
           "spec": {"conversion": {"strategy": "Webhook", **conversion}}}
    out = Injected([crd, *objects])
    assert flag(out, "webhook-config") == ["crd/things.example.com"]
    assert find(out, "ClusterRole")["rules"][0]["resources"] == ["customresourcedefinitions"]


def test_only_the_webhooks_service_ports_are_repointed(objects):
    service_ports(objects).insert(0, {"name": "metrics", "port": 8443, "targetPort": 9443})
    add_copy(objects, "Service", "bystander")
    add_copy(objects, "Service", "second")["spec"]["ports"] = [{"port": 9443}]
    add_entry(objects, name="second", port=9443)
    out = Injected(objects)
    assert [port["targetPort"] for port in service_ports(out)] == [9443, 7443]
    assert service_ports(out, "second") == [{"port": 9443, "targetPort": 7443}]
    assert find(out, "Service", "bystander") == find(objects, "Service", "bystander")
    assert flag(out, "name") == ["hook.hook.svc", "second.hook.svc"]


def test_a_wide_selector_leads_to_the_workloads_that_have_the_port(objects):
    add_copy(objects, "Deployment", "canary")
    webhook(objects, "canary")["args"].append("--debug=:7443")
    add_copy(objects, "Deployment", "controller")
    del webhook(objects, "controller")["ports"]
    webhook(objects, "controller")["args"] = ["--reconcile"]
    add_copy(objects, "Deployment", "migrate").update(apiVersion="batch/v1", kind="Job")
    out = Injected(objects)
    assert injected_names(out) == ["hook", "canary"]
    assert flag(out, "listen", "hook") == flag(out, "listen", "canary") == [":7444"]
    assert "skip both or neither" in refusal(objects, "--set", "canary:mode=skip")


def test_the_container_is_found_by_its_port_or_else_by_its_arguments(objects):
    hook = webhook(objects)
    pod_spec(objects)["containers"].insert(0, {"name": "first", "args": ["--upstream=:9443"]})
    assert "container webhook, port 9443" in Injected(objects).notes
    del hook["ports"]
    assert "container first, port 9443" in Injected(objects).notes
    hook["args"].append("--port=9443")
    assert "name one of first, webhook with --set hook:container=NAME" in refusal(objects)
    out = Injected(objects, "--set", "hook:container=webhook")
    assert ["lifecycle" in each for each in pod_spec(out)["containers"]] == [False, True]


@pytest.mark.parametrize("place", ["port", "argument", "probe", "variable", "config map", "service"])
def test_ports_that_are_only_mentioned_count_as_taken(objects, place):
    other = {"name": "other", **{
        "port": {"ports": [{"containerPort": 7443}, {"containerPort": 7080}]},
        "argument": {"command": ["sh", "-c", "serve --tls 0.0.0.0:7443 \\\n --plain=7080"]},
        "probe": {"livenessProbe": {"tcpSocket": {"port": 7443}}, "readinessProbe": {"grpc": {"port": 7080}}},
        "variable": {"env": [{"name": "PORTS", "value": "7443,7080"}]},
        "config map": {"envFrom": [{"configMapRef": {"name": "own"}}]}, "service": {}}[place]}
    pod_spec(objects)["containers"].append(other)
    objects.append({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "own"},
                    "data": {"TLS": "7443", "PLAIN": ":7080"}})
    if place == "service":
        service_ports(objects).extend([{"name": "a", "port": 1, "targetPort": 7443},
                                       {"name": "b", "port": 7080}])
    out = Injected(objects)
    assert [port["containerPort"] for port in sidecar(out)["ports"]] == [7444, 7081]
    assert sidecar(out)["readinessProbe"]["httpGet"]["port"] == 7081
    assert sidecar(out)["lifecycle"]["preStop"]["exec"]["command"][-1] == "--probe-listen=:7081"


def test_ports_on_the_hosts_network_are_free_in_every_pod_that_shares_it():
    def ports(objects, name):
        return {port["containerPort"] for port in sidecar(objects, name)["ports"]}

    objects = sample("host-network", "hook")
    alone = ports(Injected(objects), "hook")
    assert not alone & ports(Injected(sample("host-network", "another")), "another")

    agent = {"hostNetwork": True, "containers": [{"name": "agent", "args": [f"--port={min(alone)}"]}]}
    mapped = {"containers": [{"name": "mapped", "ports": [{"containerPort": 80, "hostPort": max(alone)}]}]}
    objects += [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": spec["containers"][0]["name"]},
                 "spec": spec} for spec in (agent, mapped)]
    out = Injected(objects)
    assert len(ports(out, "hook") - alone) == 2 and "must be free on the node" in out.notes


def test_webhooks_that_lead_elsewhere_are_left_alone_and_named(objects):
    add_entry(objects, name="absent")
    add_entry(objects, name="external")
    add_copy(objects, "Service", "external")["spec"] = {"type": "ExternalName", "externalName": "example.com"}
    add_entry(objects, name="empty")
    add_copy(objects, "Service", "empty")["spec"]["selector"] = {"app": "none"}
    entries(objects).append({"name": "url.example.com", "clientConfig": {"url": "https://example.com/hook"}})
    out = Injected(objects)
    assert flag(out, "name") == ["hook.hook.svc"]
    assert [line for line in out.notes.splitlines() if line.startswith("Left alone")] == [
        "Left alone: Service hook/absent: it is not in the input",
        "Left alone: Service hook/external: it has no selector",
        "Left alone: Service hook/empty: it leads to no workload of the input",
        "Left alone: ValidatingWebhookConfiguration hook: it calls a URL, not a Service"]


@pytest.mark.parametrize("annotation, why", [({"helm.sh/hook": "post-install"}, "a Helm hook"),
                                             ({"argocd.argoproj.io/sync-wave": "1"}, "a later sync wave")])
def test_the_pod_does_not_wait_for_an_object_that_waits_for_the_pod(objects, annotation, why):
    objects[-1]["metadata"]["annotations"] = annotation
    out = Injected(objects)
    assert [flag(out, name) for name in ("webhook-config", "admission", "route")] == [[], [""], ["/validate"]]
    assert why in out.notes and "ClusterRole" not in [each["kind"] for each in out]
    assert why in refusal(objects, "--set=hook:mode=issue")


def test_two_webhook_ports_in_one_pod(objects):
    service_ports(objects).append({"name": "other", "port": 8443})
    add_entry(objects, port=8443, path="/other")
    assert "ports 9443 and 8443" in refusal(objects)
    out = Injected(objects, "--set", "hook:webhook-port=9443")
    assert [port.get("targetPort") for port in service_ports(out)] == [7443, None]
    assert (flag(out, "webhook-config"), flag(out, "route")) == ([], ["/validate"])


@pytest.mark.parametrize("way", ["workload", "pod template", "flag", "own sidecar"])
def test_skipping_a_workload(objects, way):
    deployment = find(objects, "Deployment")
    if way == "own sidecar":
        pod_spec(objects)["initContainers"] = [{"name": "hookgate", "args": ["--config=/etc/hookgate.toml"]}]
    elif way != "flag":
        holder = deployment if way == "workload" else deployment["spec"]["template"]
        holder["metadata"]["annotations"] = {"hookgate/mode": "skip"}
    flags = ["--set", "hook:mode=skip"] if way == "flag" else ["--set", "mode=passthrough"]
    out = Injected([*objects, *sample("self-filling")], *flags)
    assert pod_spec(out, "hook") == pod_spec(objects) and service_ports(out) == service_ports(objects)
    assert sidecar(out, "self-filling") and "Left alone: Deployment hook/hook" in out.notes
    assert Injected(out.text).text == out.text


def test_the_closer_override_wins(objects):
    deployment = find(objects, "Deployment")
    deployment["spec"]["template"]["metadata"]["annotations"] = {"hookgate/options": "--hold=1s --access-log"}
    assert sidecar(Injected(objects))["args"][-2:] == ["--hold=1s", "--access-log"]
    deployment["metadata"]["annotations"] = {"hookgate/options": "--hold=2s"}
    assert flag(Injected(objects), "hold") == ["2s"]
    assert flag(Injected(objects, "--set", "options=--hold=3s"), "hold") == ["3s"]
    both = ["--set=hook:options=--hold=4s", "--set=options=--hold=3s"]
    assert flag(Injected(objects, *both), "hold") == ["4s"]


def annotated(key, value):
    return lambda o: find(o, "Deployment")["metadata"].update(annotations={f"hookgate/{key}": value})


@pytest.mark.parametrize("edit, message", [
    (lambda o: o.pop(), "the input: it has no webhook configuration"),
    (lambda o: o.clear(), "the input: it has no webhook configuration"),
    (lambda o: o.pop(1), "no webhook can have hookgate: Service hook/hook: it is not in the input"),
    (lambda o: service_ports(o)[0].update(port=444), "Service hook/hook (line 6): it has no TCP port 443"),
    (lambda o: service_ports(o)[0].update(targetPort="tls"), "declares its targetPort, tls"),
    (lambda o: service_ports(o)[0].update(targetPort="9443"), "expects a whole number without quotes"),
    (lambda o: service_ports(o)[0].update(targetPort=70000), "70000"),
    (lambda o: entries(o)[0].pop("clientConfig"), "neither a url nor a service"),
    (lambda o: pod_spec(o).update(containers="none"), 'has "none" where Kubernetes expects a list'),
    (lambda o: pod_spec(o)["volumes"].append({"name": "hookgate-token"}), "already has a volume called"),
    (annotated("mdoe", "skip"), "Fix: write mode"),
    (annotated("ports", "9443,7080"), "already uses port 9443"),
    (annotated("options", "--acess-log"), "write --access-log"),
    (annotated("options", "--listen=:1"), "give it once"),
    (annotated("options", "check"), "only options for serving"),
])
def test_what_cannot_be_settled_is_refused(objects, edit, message):
    edit(objects)
    said = refusal(objects)
    assert message in said and (message.startswith(("the input", "no webhook")) or "hook (line " in said)


@pytest.mark.parametrize("setting",
                         ["mode", "mode=off", "colour=red", "ports=7443", "ports=80,81", "cert-secret=a/b"])
def test_a_wrong_flag_is_refused(objects, setting):
    assert refusal(objects, "--set", setting, exit_code=2).startswith(f"kubectl-hookgate: --set {setting}: ")


def test_a_flag_for_a_workload_that_is_not_there_is_refused(objects):
    assert "no workload of that name" in refusal(objects, "--set", "hoko:mode=skip")
