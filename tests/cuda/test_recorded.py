"""Decodes counters and stalls that were recorded on an H100. Needs CUPTI, but no GPU."""

import numpy as np
import pytest

from tests.cuda.installed import DATA, cupti_root, needs
from tests.cuda.test_stalls import assert_copy_waits_at_its_store
from ze_streamer_magic import Profile
from ze_streamer_magic.backends.cuda import disassembly
from ze_streamer_magic.backends.cuda.binding import CuptiError, ffi
from ze_streamer_magic.backends.cuda.counters import CounterSet
from ze_streamer_magic.backends.cuda.devices import nvidia_device
from ze_streamer_magic.backends.cuda.stalls import add_stalls
from ze_streamer_magic.tap.log import CODE, read_logs


def test_samples_give_what_nsight_compute_reads_for_the_same_kernels():
    cupti_root()
    recorded, counters = np.load(DATA / "samples.npz"), CounterSet("GH100")
    image = ffi.from_buffer("uint8_t[]", recorded["image"])
    start, end = recorded["edges"]
    windows = counters.windows(counters.evaluate(image, range(len(end))), end - start, 64)
    active, stall = windows["eu_active_pct"], windows["eu_stall_pct"]

    computing, copying = active > 98, windows["read_gb_s"] > 1300
    under_filled = np.isclose(active + stall, 100 * 8 / 132, atol=0.1)  # eight blocks on 132 SMs
    assert min(computing.sum(), under_filled.sum(), copying.sum()) >= 2
    assert np.median(active[under_filled]) == pytest.approx(1.62, abs=0.05)
    assert np.median(active[copying]) == pytest.approx(1.89, abs=0.2)
    assert np.median(windows["clock_mhz"][computing]) == pytest.approx(1980, rel=0.01)
    assert windows["dram__bytes_read.sum"].sum() == pytest.approx(2**31, rel=0.02)
    assert windows["write_gb_s"] @ (end - start) == pytest.approx(2**31, rel=0.02)
    assert 90 < windows["occupancy_pct"].max() <= 100


@pytest.mark.parametrize(
    ("chip", "missing"),
    [
        *((chip, set()) for chip in ("GA100", "GA102", "AD102", "GH100", "GB100", "GB202")),
        ("TU104", {"tensor"}),
        ("GB20B", {"read", "write"}),
    ],
)
def test_each_chip_collects_what_it_has_in_one_pass(chip, missing):
    cupti_root()
    assert CounterSet("GH100").names.keys() - CounterSet(chip).names.keys() == missing


@pytest.mark.parametrize(("chip", "cause"), [("GV100", "takes a Turing"), ("XY900", "not know")])
def test_a_chip_without_pm_sampling_is_told_so(chip, cause):
    cupti_root()
    with pytest.raises(CuptiError, match=cause):
        CounterSet(chip)


def stalls_profile(without=lambda records: np.zeros(len(records), bool)):
    (log,) = read_logs(DATA, "cuda")
    log.records = log.records[~without(log.records)]
    recording = log.to_recording(nvidia_device)
    add_stalls(recording, log)
    return Profile(recording)


def test_a_copys_stalls_fall_on_the_store_that_waits_for_its_load():
    needs(disassembly.find_nvdisasm(), "nvdisasm")
    p = stalls_profile()
    assert_copy_waits_at_its_store(p)
    frame = p.assembly("stream_copy").frame
    loop = frame[frame["block"] == frame.loc[frame["stall_pct"].idxmax(), "block"]]
    assert loop["instruction"].iloc[-1].endswith(f"BRA {loop['offset'].iloc[0]:#06x}")
    assert frame[["active_pct", "stall_pct"]].to_numpy().sum() == pytest.approx(100)


@pytest.mark.parametrize(("program", "cause"), [(None, "is missing"), ("false", "cannot read")])
def test_without_a_working_nvdisasm_offsets_and_reasons_remain(monkeypatch, program, cause):
    monkeypatch.setattr(disassembly, "find_nvdisasm", lambda: program)
    p = stalls_profile()
    assert p.assembly("stream_copy").frame.set_index("offset")["long_scoreboard"].idxmax() == 0x120
    assert any(cause in note and "pip install" in note for note in p.notes)


def test_without_the_cubin_offsets_and_reasons_remain():
    p = stalls_profile(without=lambda records: records["kind"] == CODE)
    assert p.assembly("stream_copy").frame.set_index("offset")["long_scoreboard"].idxmax() == 0x120


def test_a_kernel_that_no_sample_fell_on_has_an_empty_listing():
    (log,) = read_logs(DATA, "cuda")
    name = log.names.index("few_blocks")
    p = stalls_profile(without=lambda records: (records["name"] == name) & (records["kind"] > 0))
    assert p.assembly("few_blocks").frame.empty
    assert "few_blocks" in repr(p.assembly("few_blocks"))
