"""CUPTI's own files, for tests that need no GPU. CI has them, so there they never skip."""

import os
from pathlib import Path

import pytest

from ze_streamer_magic.backends.cuda.files import find_cupti
from ze_streamer_magic.errors import GpuMetricsError

DATA = Path(__file__).parents[1] / "data/cuda"


def needs(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")
    return found


def cupti_root():
    try:
        return find_cupti().parents[1]
    except GpuMetricsError:
        return needs(None, "CUPTI")
