"""Rollouts in the kubelet's own order, with a timeout that leaves no room for a stall."""

from harness.pods import only


def test_ten_rollouts_fail_no_admission(example, recorder, figures):
    example.set_timeout(2)
    example.install()
    with example.load() as load:
        for _ in range(10):
            example.roll_out()
    figures.add("An admission, across 10 rollouts", load.milliseconds, "ms", 300)
    assert load.failures == []
    assert len(load.pods) > 10
    assert recorder.exit_codes() == [0] * 40


def test_an_ordinary_container_fails_no_admission_either(example):
    """As docs/sidecar.md describes it for a cluster that has no native sidecars."""
    example.set_timeout(2)
    objects = example.render()
    spec = only(objects, "Deployment")["spec"]["template"]["spec"]
    [hookgate] = spec.pop("initContainers")
    del hookgate["restartPolicy"], hookgate["lifecycle"]
    spec["containers"].append(hookgate)
    example.node.apply(objects)
    example.wait_rolled_out()
    example.wait_admitted()
    with example.load() as load:
        example.roll_out()
        example.roll_out()
    assert load.failures == []
    assert len(load.pods) > 2
