"""Running pods do not depend on the API server, or on their role."""

import json
import ssl

from harness.example import HOST, NAME
from harness.pods import only
from harness.waiting import stays, wait_until

# A watch that is open outlives its role, until it is next renewed.
WATCH_PATIENCE = 150
OBJECTS = [("secrets", "hookgate-tls"), ("validatingwebhookconfigurations", NAME)]


def problems(replica):
    return [each["problem"] for each in replica.site()["cluster"] if each["problem"]]


def test_pods_serve_while_the_api_server_is_away(example):
    def allowed():
        with node.connect(address, 443, trust, HOST) as connection:
            review = json.dumps({"kind": "AdmissionReview", "request": {"uid": "sample"}}).encode()
            return connection.call(body=review, host=HOST).json()["response"]["allowed"]

    example.install()
    node, address, replicas = example.node, example.service_address(), example.replicas()
    trust = ssl.create_default_context(cadata=example.bundle().decode())
    old = example.secret()["tls.crt"]

    node.api_server.kill()
    wait_until(lambda: all(len(problems(replica)) == 2 for replica in replicas))
    assert stays(lambda: allowed() and all(each.probe("/readyz").status == 200 for each in replicas), 10)

    node.start_api_server()
    example.wait_admitted()
    with example.load(bursts=True) as load:
        wait_until(lambda: not any(map(problems, replicas)))
        example.request_renewal("certificate")
        example.wait_renewed(old)
        load.advance()
    assert load.failures == []


def test_pods_serve_without_their_role_and_name_the_rule_to_add(example):
    example.install()
    replicas = example.replicas()
    bindings = [each for each in example.render() if each["kind"].endswith("RoleBinding")]
    with example.load(bursts=True) as load:
        example.node.kubectl("delete", objects=bindings)
        wait_until(lambda: all(len(problems(replica)) == 2 for replica in replicas), timeout=WATCH_PATIENCE)
        for replica in replicas:
            site = replica.site()
            assert site["ready"]
            for text in ([problem["fix"] for problem in problems(replica)], site["warnings"]):
                for resource, name in OBJECTS:
                    assert any(resource in line and name in line and "watch" in line for line in text), site
        load.advance()

        example.node.apply(bindings)
        wait_until(lambda: not any(replica.site()["warnings"] for replica in replicas))
    assert load.failures == []


def test_a_renewal_without_the_right_to_write_names_the_rule_to_add(example):
    def names_rule(replica):
        return any("patch" in line and "hookgate-tls" in line for line in replica.site()["warnings"])

    example.install()
    old = example.secret()["tls.crt"]
    binding = only([each for each in example.render() if each["metadata"]["name"] == "hookgate-issue"],
                   "RoleBinding")
    with example.load(bursts=True) as load:
        example.node.kubectl("delete", objects=[binding])
        example.request_renewal("certificate")
        wait_until(lambda: all(map(names_rule, example.replicas())))
        example.node.apply([binding])
        example.wait_renewed(old)
    assert load.failures == []
