"""Profiles code in a process on a simulated GPU, and brings the profiles back."""

import tempfile
import textwrap
from pathlib import Path

from ze_streamer_magic import load

PRELUDE = """
import itertools, os, signal, sys, threading, time
import ze_streamer_magic
from tests.workloads.level_zero import Client

def profile(numbers=itertools.count(), **options):
    path = os.path.join({folder!r}, f"{{next(numbers):03}}.gpumetrics")
    return ze_streamer_magic.profile(quiet=True, save=path, **options)

def sampler_pid():
    import psutil
    (sampler,) = [each for each in psutil.Process().children() if "level_zero" in each.cmdline()]
    return sampler.pid
"""


def profiles(device, code, **options):
    """One profile for each `with profile():` that `code` enters, which must end cleanly."""
    with tempfile.TemporaryDirectory() as folder:
        outcome = device.python(PRELUDE.format(folder=folder) + textwrap.dedent(code), **options)
        assert outcome.returncode == 0, outcome.stderr
        assert "gpumetrics:" not in outcome.stderr, outcome.stderr
        return [load(path) for path in sorted(Path(folder).iterdir())]


def calls(profile):
    """Each traced kernel's number of launches."""
    kernels = profile.kernels
    return kernels.loc[kernels["kind"] == "kernel", "calls"].to_dict()


def notes(profile):
    return "\n".join(profile.notes)
