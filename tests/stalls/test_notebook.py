"""From the magic to the listing in JupyterLab. The screenshots stay in pytest's folder."""

import pytest

from tests.browser.lab import open_notebook
from tests.browser.test_jupyterlab import take_screenshots
from tests.stalls.kernels import compiled

pytestmark = [pytest.mark.browser, pytest.mark.simulator]
STALLS = (
    "0:0:Active:4,0:0x70:Active:14,0:0x130:SbidStall:55,0:0x150:PipeStall:20,0:0x10:DistStall:7"
)


def test_the_hottest_instruction_is_in_view_and_the_rest_unfolds(gpu, tmp_path):
    device = gpu("bmg", kernels="0:4000:30:60", stalls=STALLS)
    module = str(compiled(device, tmp_path, options="-g"))
    cells = [
        "%load_ext ze_streamer_magic\n"
        "from tests.stalls.kernels import Kernel, raw\n"
        "client = raw.Client()",
        f"%%gpumetrics --mode stalls -o p\nKernel(client, {module!r}, 'waves').run()",
        "p.assembly('waves')",
    ]
    with open_notebook(tmp_path, cells, device.environment) as lab:
        lab.run(0)
        lab.run(1).get_by_text("SbidStall", exact=True).wait_for()
        listing = lab.run(2)
        hottest = listing.locator("pre").first.get_by_text("SbidStall")
        last = listing.locator("details").get_by_text("EOT")

        hottest.wait_for()
        assert "235, 165, 63" in hottest.evaluate("row => getComputedStyle(row).backgroundColor")
        assert not last.is_visible()
        listing.get_by_text("The whole kernel").click()
        last.wait_for()
        take_screenshots(lab)
