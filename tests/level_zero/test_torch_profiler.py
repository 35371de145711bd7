"""Taking turns with torch.profiler, which uses the same PTI."""

from importlib.util import find_spec

import pytest

from tests.support.profiled import calls, notes, profiles

pytestmark = [
    pytest.mark.simulator,
    pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch, in any build"),
]


def test_it_takes_turns_and_never_overlaps(gpu):
    imported_inside, overlapping, started_inside, afterwards = profiles(
        gpu(),
        """
        client = Client()
        def interrupted_by_torch():
            with profile():
                client.launch("before")
                import torch
                with torch.profiler.profile() as theirs:
                    torch.ones(4).sum()
                    client.launch("during")
                assert any(event.name == "aten::sum" for event in theirs.events())
            client.synchronize()

        interrupted_by_torch()
        import torch
        with torch.profiler.profile(), profile():
            client.launch("during"); client.synchronize()
        interrupted_by_torch()
        with profile():
            client.launch("afterwards")
        assert torch.autograd.profiler._prepare_profiler is torch.autograd._prepare_profiler
        """,
    )

    for profile in (imported_inside, started_inside):
        assert calls(profile) == {"before": 1}
        assert profile.partial
        assert "until torch.profiler started" in notes(profile)
    assert calls(overlapping) == {}
    assert "torch.profiler is running" in notes(overlapping)
    assert overlapping.samples["eu_active_pct"].max() > 0
    assert calls(afterwards) == {"afterwards": 1}


def test_another_client_of_pti_gets_its_own_records_between_cells(gpu):
    """PyTorch's XPU build is too large to install here, so this does to PTI what it does."""
    runs = profiles(
        gpu(),
        """
        import ctypes
        from ctypes import CFUNCTYPE, POINTER, c_size_t, c_void_p
        client = Client()
        memory, used = ctypes.create_string_buffer(2**20), []

        @CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t))
        def lend(buffer, size):
            buffer[0], size[0] = ctypes.addressof(memory), len(memory)

        @CFUNCTYPE(None, c_void_p, c_size_t, c_size_t)
        def take_back(buffer, size, valid):
            used.append((buffer, valid))

        for _ in range(3):
            with profile():
                client.launch("ours")
            pti = ctypes.CDLL("libpti_view.so.1", os.RTLD_NOLOAD)
            assert not pti.ptiViewSetCallbacks(lend, take_back) and not pti.ptiViewEnable(1)
            client.launch("theirs"); client.synchronize()
            pti.ptiViewDisable(1); pti.ptiFlushAllViews()
            assert used.pop() == (ctypes.addressof(memory), 184) and not used
            assert abs(int.from_bytes(memory[104:112], "little") - time.time_ns()) < 10e9
        """,
    )

    assert [calls(each) for each in runs] == [{"ours": 1}] * 3
