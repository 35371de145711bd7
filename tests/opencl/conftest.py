import pytest

from tests.opencl.support import REGISTRATIONS, CpuRuntime, build_native


@pytest.fixture
def pocl():
    return CpuRuntime("pocl")


@pytest.fixture(params=REGISTRATIONS)
def runtime(request):
    """Each CPU runtime in turn."""
    return CpuRuntime(request.param)


@pytest.fixture(scope="session")
def native_program(tmp_path_factory):
    return build_native(tmp_path_factory.mktemp("native") / "opencl")


@pytest.fixture(scope="session")
def native_library(tmp_path_factory):
    return build_native(tmp_path_factory.mktemp("native") / "client.so", "-shared", "-fPIC")
