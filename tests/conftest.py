"""What all tests share. It imports nothing that only some of them need."""

import functools
import os
import shutil
import subprocess

import pytest

pytest_plugins = ["tests.support.gpu", "tests.support.notebook"]

REQUIRED_IN_CI = ("simulator", "opencl", "browser")

try:
    from hypothesis import HealthCheck, settings
except ImportError:  # A GPU machine may have little more than pytest.
    pass
else:
    settings.register_profile(
        "quick",
        derandomize=True,
        max_examples=40,
        deadline=None,
        database=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    settings.load_profile("quick")


@functools.cache
def has_nvidia_gpu():
    if not shutil.which("nvidia-smi"):
        return False
    return "GPU" in subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_nvidia_gpu():
        pytest.skip("needs an NVIDIA GPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI has what these tests need, so there a skip would hide a broken set-up."""
    report = yield
    skipped = report.skipped and not hasattr(report, "wasxfail")
    required = any(map(item.get_closest_marker, REQUIRED_IN_CI))
    if skipped and required and os.environ.get("CI") == "true":
        excused = item.get_closest_marker("gpu") and not has_nvidia_gpu()
        if not excused:
            report.outcome = "failed"
            report.longrepr = f"This test must run in CI. {report.longrepr[-1]}"
    return report
