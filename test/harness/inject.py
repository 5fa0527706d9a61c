"""kubectl-hookgate inject, and the sample installations in ../e2e/inject/manifests."""

import subprocess
from pathlib import Path

import yaml

from .proxy import KUBECTL_HOOKGATE

SAMPLES = Path(__file__).parents[1] / "e2e/inject/manifests"
SHAPES = ["late-secret", "self-filling", "host-network", "key-in-memory"]
IMAGE = "localhost/hookgate:test"


def sample_text(shape, name=None):
    """The shape's namespace, and most of its objects, have its name. `name` gives them another."""
    return (SAMPLES / f"{shape}.yaml").read_text().replace(shape, name or shape)


def sample(shape, name=None):
    return load(sample_text(shape, name))


def load(text):
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each is not None]


def run_inject(manifests, *flags, image=IMAGE):
    """Takes objects, text or bytes. Returns the finished process, whatever its exit code."""
    if isinstance(manifests, list):
        manifests = yaml.dump_all(manifests, Dumper=yaml.CSafeDumper, sort_keys=False)
    data = manifests.encode() if isinstance(manifests, str) else manifests
    done = subprocess.run([KUBECTL_HOOKGATE, "inject", "--image", image, *flags], input=data,
                          capture_output=True, timeout=120)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    return done


def refusal(manifests, *flags, exit_code=1):
    """The message of a run that must fail, and write nothing."""
    done = run_inject(manifests, *flags)
    assert (done.returncode, done.stdout) == (exit_code, ""), done.stderr
    assert done.stderr.count("\n") == 1 and ". Fix: " in done.stderr, done.stderr
    return done.stderr


class Injected(list):
    """The objects that come out of a run. It must succeed, and a second run must change nothing."""

    def __init__(self, manifests, *flags, image=IMAGE):
        done = run_inject(manifests, *flags, image=image)
        assert done.returncode == 0, done.stderr
        assert run_inject(done.stdout, *flags, image=image).stdout == done.stdout
        super().__init__(load(done.stdout))
        self.text, self.notes = done.stdout, done.stderr


def find(objects, kind, name=None):
    """The one object of that kind, and of that name if it is given."""
    [found] = [each for each in objects if each["kind"] == kind and name in (None, each["metadata"]["name"])]
    return found


def pod_spec(objects, name=None):
    return find(objects, "Deployment", name)["spec"]["template"]["spec"]


def webhook(objects, name=None):
    return pod_spec(objects, name)["containers"][0]


def sidecar(objects, name=None):
    [found] = [each for each in pod_spec(objects, name)["initContainers"] if each["name"] == "hookgate"]
    return found


def flag(objects, option, name=None):
    """The values that the sidecar gets for `--option`. A switch has the value ""."""
    pairs = [each.partition("=") for each in sidecar(objects, name)["args"]]
    return [value for key, _, value in pairs if key == f"--{option}"]
