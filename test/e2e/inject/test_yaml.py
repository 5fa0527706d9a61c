"""Manifests as people save them. ../../cluster/test_inject.py has Kubernetes' own reader judge the values."""

import json
import time

import pytest
import yaml

from harness.inject import Injected, find, load, pod_spec, refusal, run_inject, sample, sample_text, webhook

TEXT, OBJECTS = sample_text("self-filling"), sample("self-filling")
AS_LIST = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}
BOM = "\ufeff"


@pytest.mark.parametrize("saved", [
    BOM + TEXT, TEXT.replace("\n", "\r\n"), TEXT.replace("---\n", f"{BOM}---\n{BOM}"), TEXT.rstrip(),
    TEXT.encode("utf-16"), (BOM + TEXT).encode("utf-16-be"), TEXT.replace("---\n", "...\n"),
    TEXT.replace("\n", "\r"),
], ids=["BOM", "CRLF", "joined BOMs", "no last newline", "UTF-16", "UTF-16BE", "dots", "CR"])
def test_the_same_text_saved_otherwise_gives_the_same_bytes(saved):
    assert Injected(saved).text == Injected(TEXT).text


@pytest.mark.parametrize("saved", [
    json.dumps(AS_LIST), json.dumps(AS_LIST, indent="\t"), yaml.safe_dump(AS_LIST),
    "\n".join(map(json.dumps, OBJECTS)), "\n---\n".join(map(json.dumps, OBJECTS)),
    yaml.safe_dump_all(OBJECTS, default_flow_style=True),
    yaml.safe_dump_all(OBJECTS, version=(1, 1), explicit_end=True),
    "---\n---\n" + TEXT.replace("---\n", "--- # next\n# empty\n---\nnull\n---\n") + "---",
], ids=["JSON", "JSON with tabs", "List", "JSON lines", "JSON documents", "flow", "directives",
        "empty documents"])
def test_the_same_objects_written_otherwise_give_the_same_objects(saved):
    out = Injected(saved)
    assert out == Injected(TEXT) and not out.text.startswith("{")


def test_json_escapes():
    objects = sample("self-filling")
    webhook(objects)["args"].append("\U0001f600 \u00e9 \u2028 \x7f </>")
    saved = json.dumps({**AS_LIST, "items": objects}).replace("/", "\\/")
    assert webhook(Injected(saved))["args"] == webhook(objects)["args"]


def test_comments_stay_in_unchanged_documents_and_above_changed_ones():
    odd = "---  # odd\nkind:   'ConfigMap'  # spaced\napiVersion: v1\ndata: {a: &a b, c: *a}\n"
    heading = "---\n# Source: chart/deployment.yaml\napiVersion: apps/v1\n"
    out = Injected(TEXT.replace("---\napiVersion: apps/v1\n", heading) + odd)
    assert out.text.endswith(odd) and heading in out.text


def test_editing_an_anchored_value_leaves_its_aliases():
    text = TEXT.replace("        - name: webhook\n", "        - &hook\n          name: webhook\n").replace(
        "      volumes:\n", "        - {<<: *hook, name: twin, ports: []}\n      volumes:\n")
    before, after = pod_spec(load(text))["containers"], pod_spec(Injected(text))["containers"]
    assert after[1] == before[1] and "lifecycle" in after[0]


@pytest.mark.parametrize("text, message", [
    ("kind: Service\n---\nkind: [\n", "line 4: this is not YAML"),
    ("kind: Service\nspec:\n\tports: []\n", "line 3: this is not YAML"),
    ("kind: Service\nmetadata:\n  name: {{ .Release.Name }}\n", "helm template"),
    ("kind: Service\nspec: *missing\n", "line 2: no value before *missing"),
    ("kind: Service\nspec: &self [*self]\n", "line 2: no value before *self"),
    ("kind: Service\n<<: 1\n", "line 2: << is not given a mapping"),
    (b"kind: Service\n# \xe9\n", "line 2: this is not text"),
    (b"\x1f\x8b\x08\x00", "line 1: this is not text"),
    (b"\xff\xfek", "UTF-16"),
    ("Pulled: example.com/chart\n---\n" + TEXT, "line 1: this is not a Kubernetes object"),
    ("---\n- kind: Service\n", "line 2: this is not a Kubernetes object"),
    ("kind: Service\nmetadata: [a]\n", "Service (line 1): line 2 has a list where"),
    (json.dumps(AS_LIST)[:-10], "this is not YAML"),
], ids=lambda value: str(value)[:30])
def test_bad_input_is_refused_with_its_line(text, message):
    assert message in refusal(text)


def many_services(count):
    objects = sample("late-secret")
    find(objects, "ValidatingWebhookConfiguration")["webhooks"] = [
        {"clientConfig": {"service": {"name": f"hook-{n}", "namespace": "a"}}} for n in range(count)]
    return objects


@pytest.mark.parametrize("make, message", [
    (lambda: "# filler\n" * 4_000_000, "larger than 32MiB"),
    (lambda: "a: " + "[" * 100_000, "nested more than 200 deep"),
    (lambda: '{"a":' * 100_000 + "1" + "}" * 100_000, "nested more than 200 deep"),
    (lambda: "- &0 []\n" + "".join(f"- &{n + 1} [*{n}]\n" for n in range(300)), "nested more than 200 deep"),
    (lambda: "- &0 []\n" + "".join(f"- &{n + 1} [*{n}, *{n}]\n" for n in range(40)), "aliases expanded"),
    (lambda: f"- &a {'x' * 1_000_000}\n" + "- *a\n" * 10_000, "aliases expanded"),
    (lambda: many_services(300), "more than 256 Services or workloads"),
], ids=["size", "depth", "JSON depth", "depth by aliases", "values by aliases", "text by aliases",
        "Services"])
def test_limits(make, message):
    assert message in refusal(make())


def test_a_large_installation():
    """Prints the time for two sizes, to show that it grows in proportion."""
    for count in (500, 2000):
        keys = "".join(f"  key-{number}: value\n" for number in range(10 * count))
        others = "".join(sample_text("late-secret", f"app-{number}").rpartition("---")[0] + "---\n"
                         for number in range(count))
        text = f"{others}apiVersion: v1\nkind: ConfigMap\ndata:\n{keys}---\n{TEXT}"
        start = time.monotonic()
        done = run_inject(text)
        print(f"{len(text) / 1e6:.1f} MB: {time.monotonic() - start:.2f} s")
        assert done.stdout == text.removesuffix(TEXT) + Injected(TEXT).text
