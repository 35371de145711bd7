"""A kernel gets the counters of its own GPU or none, streamed or queried."""

import pytest

from tests.support.profiled import notes, profiles

pytestmark = pytest.mark.simulator


@pytest.mark.parametrize("mode", ["stream", "query"])
@pytest.mark.parametrize("model", ["tgl", "bmg"])
def test_the_option_and_the_variables_choose_between_two_gpus(gpu, model, mode):
    device = gpu(model, gpus=2, kernels="1:50000:20:5,2:50000:70:5")
    both, *chosen = profiles(
        device,
        f"""
        import pytest
        first, second = Client(0), Client(1)
        first.kernel("left"), second.kernel("right")

        def run(device=None, **variables):
            os.environ.update(variables)
            with profile(mode={mode!r}, device=device):
                first.launch("left", 1), second.launch("right", 2)

        run(), run(0), run(1)
        run(PTI_DEVICE_ID="1"), run(0), run(PTI_SUB_DEVICE_ID="0")
        with pytest.raises(ValueError, match="no device 1.1"):
            run(PTI_SUB_DEVICE_ID="1")
        """,
    )

    def active(profile):
        return profile.kernels.loc[["left", "right"], "eu_active_pct"].dropna().round().to_dict()

    assert device.truth().groupby("groups").gpu.unique().map(list)[[1, 2]].tolist() == [[0], [1]]
    assert both.kernels.loc[["left", "right"], "device"].tolist() == ["0", "1"]
    assert active(both) == {"left": 20, "right": 70}
    left, right = {"left": 20}, {"right": 70}
    assert list(map(active, chosen)) == [left, right, right, left, right]
    assert "device 1" in notes(chosen[0])
