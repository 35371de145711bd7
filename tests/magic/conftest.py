import pytest

from tests.support.notebook import Kernel


@pytest.fixture(scope="module")
def shared_kernel(tmp_path_factory):
    kernel = Kernel(tmp_path_factory.mktemp("notebook"))
    yield kernel
    kernel.close()


@pytest.fixture
def kernel(shared_kernel):
    """A kernel with the extension loaded and an empty namespace."""
    assert shared_kernel.run("%reset -f\n%reload_ext ze_streamer_magic").status == "ok"
    return shared_kernel
