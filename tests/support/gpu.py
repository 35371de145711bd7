"""Fixtures for tests that run on the simulated Intel GPU."""

import pytest

from tests.support.simulator import SimulatedGpu, SimulatorUnavailable, provision


@pytest.fixture(scope="session")
def simulator():
    """The provisioned folder."""
    try:
        return provision()
    except SimulatorUnavailable as reason:
        pytest.skip(str(reason))


@pytest.fixture
def gpu(simulator, tmp_path_factory):
    """Makes fresh devices: `gpu(model="bmg", kernels="64:4000:70:20", drift_ppm=50)`."""

    def make(model="tgl", **settings):
        return SimulatedGpu(tmp_path_factory.mktemp("gpu"), model, **settings)

    return make


@pytest.fixture
def sequence(simulator):
    """The path of the built tests/workloads/sequence.c."""
    return simulator / "sequence"
