"""Helm 3 or 4, with the shipped post-renderer and a home of its own."""

import os
import subprocess
from pathlib import Path

from .inject import IMAGE
from .process import program
from .proxy import KUBECTL_HOOKGATE

PLUGIN = Path(__file__).parents[2] / "packaging/helm"


class Helm:
    """`flags` say how to reach the cluster, and `prefix` is a command that runs Helm within reach of it."""

    def __init__(self, version, folder, flags=(), prefix=()):
        self.version, self.folder = version, folder
        self._command = [*prefix, program(f"helm{version}"), *flags]
        self._env = {"HOME": str(folder), "PATH": f"{KUBECTL_HOOKGATE.parent}:{os.environ['PATH']}"}
        if version == 4:
            self.must("plugin", "install", PLUGIN)

    def chart(self, templates):
        """Writes a chart with those templates, by file name, and returns its folder."""
        chart = self.folder / "chart"
        (chart / "templates").mkdir(parents=True, exist_ok=True)
        (chart / "Chart.yaml").write_text("{apiVersion: v2, name: sample, version: 1.0.0}")
        for name, text in templates.items():
            (chart / "templates" / name).write_text(text)
        return chart

    def post_renderer(self, *flags, image=IMAGE):
        """Helm's flags that send a release through `inject` with `flags`."""
        renderer = "hookgate" if self.version == 4 else PLUGIN / "post-render"
        return [f"--post-renderer={renderer}",
                *(f"--post-renderer-args={flag}" for flag in [f"--image={image}", *flags])]

    def run(self, *words):
        return subprocess.run([*self._command, *words], env=self._env, capture_output=True, text=True,
                              timeout=180)

    def must(self, *words):
        done = self.run(*words)
        assert done.returncode == 0, done.stderr
        return done
