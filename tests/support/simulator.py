"""The simulated Intel GPU as a plain class, for tests and benchmarks alike."""

import functools
import json
import os
import platform
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
TRUTH_COLUMNS = "pid gpu context groups start_ns end_ns start_ticks end_ticks active stall".split()  # noqa: SIM905
UNSUITABLE_MACHINE = 3  # the exit status of `provision`


class SimulatorUnavailable(Exception):
    """This machine cannot run the simulator. The message says why."""


@functools.cache
def _provision_once():
    folder = Path(os.environ.get("GPUMETRICS_SIMULATOR") or CHECKOUT / ".simulator").resolve()
    # The script takes a lock, and does nothing if the folder is up to date.
    script = CHECKOUT / "tests/simulator/provision"
    return folder, subprocess.run([script, folder], capture_output=True, text=True)


def provision():
    """Sets the simulator up on first use, and returns its folder."""
    if platform.system() != "Linux" or not shutil.which("apt-get"):
        raise SimulatorUnavailable("the simulated GPU needs Debian on x86-64")
    folder, outcome = _provision_once()
    if outcome.returncode == UNSUITABLE_MACHINE:
        raise SimulatorUnavailable(outcome.stderr.strip())
    if outcome.returncode:
        raise RuntimeError(f"Cannot set up the simulated GPU:\n{outcome.stderr}")
    return folder


class SimulatedGpu:
    """A fresh device, which keeps its state and its truth log in `folder`.

    `settings` are the FAKE_I915_ variables of docs/simulator.md, in lower case.
    """

    def __init__(self, folder, model="tgl", **settings):
        folder = Path(folder)
        settings = {"state": folder / "state", "truth": folder / "truth.jsonl", **settings}
        environment = _plain_environment()
        for name, value in {"model": model, **settings}.items():
            text = str(int(value) if isinstance(value, bool) else value)
            environment[f"FAKE_I915_{name.upper()}"] = text
        listing = subprocess.check_output([provision() / "run", "env", "-0"], env=environment)
        self.environment = dict(os.fsdecode(e).split("=", 1) for e in listing.split(b"\0")[:-1])
        self._truth_log = Path(settings["truth"])

    def run(self, argv, *, env=None, **options):
        """Runs a program to its end. `env` adds to the device's environment."""
        options = {"text": True, "timeout": 240, **options}
        options.setdefault("stdout", subprocess.PIPE)
        options.setdefault("stderr", subprocess.PIPE)
        options.pop("capture_output", None)
        return subprocess.run(argv, env={**self.environment, **(env or {})}, **options)

    def python(self, code, **options):
        """Runs code, which may be indented, in a new interpreter."""
        return self.run([sys.executable, "-c", textwrap.dedent(code)], **options)

    def truth(self):
        """One row for each launch that the device has started, in order."""
        import pandas as pd

        lines = self._truth_log.read_text().splitlines() if self._truth_log.exists() else []
        if not lines:
            return pd.DataFrame(columns=TRUTH_COLUMNS)
        return pd.DataFrame(map(json.loads, lines))


def _plain_environment():
    """Ours, less whatever would do the product's work for it or point at another device."""
    unwanted = ("FAKE_I915_", "ZET_", "ZE_", "PTI_", "LD_LIBRARY_PATH", "LD_PRELOAD")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(unwanted)}
    paths = [str(CHECKOUT), environment.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    return environment
