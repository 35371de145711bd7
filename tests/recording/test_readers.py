"""The files of Intel's tools give the values that stand in them."""

import csv

import numpy as np
import pytest

from tests.recording.examples import DATA, gemm_run, use_everything
from tests.workloads.planted import KERNELS
from ze_streamer_magic import GpuMetricsError, Profile, load

PEERS = DATA / "peer_outputs"
PLANTED = {kernel.name: kernel for kernel in KERNELS}
TOTALS = "Kernel, Calls, Time (ns), Time (%)\n"
QUERY = (
    "Kernel,GlobalInstanceId,SubDeviceId,GpuTime[ns],EuActive[%],QueryBeginTime[ns],ReportLost\n"
)
SAMPLING = "Kernel, GlobalInstanceId, GpuTime[ns], EuActive[%], QueryBeginTime[ns]\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "output").write_text(text, encoding="utf-8")
        return load(tmp_path / "output")

    return read


def rows_of(name, width):
    """The lines of a file that have `width` cells, read without the product."""
    lines = (PEERS / name).read_text().splitlines()
    return [row for row in csv.reader(lines, skipinitialspace=True) if len(row) == width]


@pytest.mark.parametrize("path", sorted(PEERS.glob("*_*")), ids=lambda path: path.name)
def test_every_file_can_be_shown_and_saved(path, tmp_path):
    profile = load(path)

    use_everything(profile, tmp_path)
    assert not profile.partial and "<img" in profile._repr_mimebundle_().get("text/html", "<img")
    assert load(tmp_path / "again.gpumetrics").kernels.equals(profile.kernels)


def test_ze_metric_streamer():
    profile = load(PEERS / "ze_metric_streamer.txt")

    columns = ["calls", "time_ns", "time_pct", "eu_active_pct", "eu_stall_pct", "eu_idle_pct"]
    _, *rows = rows_of("ze_metric_streamer.txt", 8)
    assert profile.kernels.index.tolist() == [row[0] for row in rows] and len(rows) == 12
    printed = np.array([row[1:4] + row[5:] for row in rows], float)
    np.testing.assert_allclose(profile.kernels[columns], printed, rtol=0, atol=0.011)
    assert "Total Execution Time (ns): 115907449" in profile.to_text()
    # Its warnings name `scale` for 16 of 20 launches.
    assert profile.kernels.loc[["gemm_up", "scale"], "coverage_pct"].round().tolist() == [100, 20]


@pytest.mark.parametrize("name", ["unitrace_device_timing.txt", "unitrace_sampling_timing.txt"])
def test_unitrace_timing(name):
    kernels = load(PEERS / name).kernels

    _, *rows = rows_of(name, 7)
    assert kernels.index.tolist() == [row[0] for row in rows] and len(rows) == 12
    printed = [[int(row[at]) for at in (1, 2, 5, 6)] for row in rows]
    assert kernels[["calls", "time_ns", "min_ns", "max_ns"]].to_numpy().tolist() == printed
    assert kernels["eu_active_pct"].isna().all()


def test_unitrace_sampling():
    profile = load(PEERS / "unitrace_sampling.csv")

    header, *rows = rows_of("unitrace_sampling.csv", 39)
    for ours, theirs in {"eu_active_pct": "EuActive[%]", "end_ns": "QueryBeginTime[ns]"}.items():
        printed = [float(row[header.index(theirs)]) for row in rows]
        np.testing.assert_allclose(profile.samples[ours], printed, rtol=0, atol=1e-4)
    assert set(profile.kernels.index) == {row[0].partition("[")[0] for row in rows}
    assert set(profile.kernels["calls"]) == {2}
    for name in ("gemm_up", "gemm_down", "gemm_out", "reduce", "softmax"):
        measured = profile.kernels.loc[name, ["eu_active_pct", "eu_stall_pct"]].tolist()
        assert measured == pytest.approx(PLANTED[name][-2:], abs=0.1)


def test_unitraces_two_files_of_one_run_are_not_two_ranks():
    kernels = load(PEERS / "unitrace_sampling*").kernels

    assert "rank" not in kernels and set(kernels.index) == set(PLANTED)
    assert kernels.loc["gemm_up", "time_ns"] == 4000208
    assert kernels.loc["gemm_up", "eu_active_pct"] == pytest.approx(92, abs=0.01)
    assert np.isnan(kernels.loc["scale", "eu_active_pct"])


def test_intercept_layer_time_based():
    profile = load(PEERS / "clintercept_time_based.csv")

    samples = profile.samples
    active_us = (samples["eu_active_pct"] * (samples["end_ns"] - samples["start_ns"])).sum() / 1e5
    planted_us = 20 * sum(each.duration_us * each.active_pct / 100 for each in KERNELS)
    assert len(samples) == 140 and not len(profile.launches)
    assert active_us / planted_us == pytest.approx(0.87, abs=0.005)  # the tool drops the rest
    assert "names no kernels" in profile.notes[0]


@pytest.mark.parametrize("path", sorted(PEERS.glob("*_lost*")), ids=lambda path: path.name)
def test_lost_reports_are_nan(path):
    profile = load(path)

    assert profile.kernels["calls"].to_dict() == dict.fromkeys(PLANTED, 2)
    measured = ["time_ns", "eu_active_pct", "eu_stall_pct", "eu_idle_pct", "clock_mhz"]
    assert profile.kernels[measured].isna().all(axis=None)
    assert "NaN" in profile.notes[0]


def test_a_lost_report_does_not_dilute_the_others(read):
    rows = "".join(f"a,{n},0,1000,80,{n * 1000},0\n" for n in range(1, 8)) + "a,8,0,0,0,0,1\n"
    rows += "b,9,0,3000,20,20000,0\nb,10,0,1000,60,30000,0\n"

    kernels = read(QUERY + rows).kernels

    assert kernels["eu_active_pct"].to_dict() == pytest.approx({"a": 80, "b": 30})
    assert kernels["calls"].tolist() == [8, 2]


def test_intercept_layer_event_based_with_commas_in_a_name(read):
    header = "kernel,GpuTime,EuActive,max_EuActive,GtiReadThroughput,,QueryBeginTime,ReportLost,\n"
    units = " ,ns,percent,percent,bytes,,ns, ,\n"

    kernels = read(header + units + "f<a, b>,2000,75.5,100,8000,,100,FALSE,\n").kernels

    columns = ["name", "time_ns", "eu_active_pct", "read_gb_s"]
    assert kernels[columns].to_numpy().tolist() == [["f<a, b>", 2000, 75.5, 4]]


@pytest.mark.parametrize("name", ["unitrace_sampling.csv", "clintercept_time_based.csv"])
@pytest.mark.parametrize(
    "theirs",
    [
        ("XveActive", "XveStall", "XveThreadOccupancy", "GtiReadThroughput"),
        ("XVE_ACTIVE", "XVE_STALL", "XVE_THREADS_OCCUPANCY_ALL", "GPU_MEMORY_BYTE_READ"),
    ],
)
def test_other_devices_column_names(read, name, theirs):
    text = (PEERS / name).read_text()
    ours = ("EuActive", "EuStall", "EuThreadOccupancy", "GtiReadThroughput")
    for old, new in zip(ours, theirs, strict=True):
        text = text.replace(old, new)

    samples = read(text).samples

    measures = ["eu_active_pct", "eu_stall_pct", "occupancy_pct", "read_gb_s"]
    assert samples[measures].notna().all(axis=None) and theirs[0] in samples
    assert samples[measures].equals(load(PEERS / name).samples[measures])


@pytest.mark.parametrize(
    ("cell", "name", "kind"),
    [
        ('"gemm[SIMD32 {2; 512; 1} {256; 1; 1}]"', "gemm", "kernel"),
        ("gemm[SIMD32, {1024, 1024, 1}, {0, 0, 0}]", "gemm", "kernel"),
        ("gemm SIMD16 GWS[ 8 x 8 ] LWS[ NULL ]", "gemm", "kernel"),
        (
            '"f<int, 2>(float[], int)[SIMD8 {1; 1; 1} {8; 1; 1}]"',
            "f<int, 2>(float[], int)",
            "kernel",
        ),
        ("f<int, 2>(float*, int)", "f<int, 2>(float*, int)", "kernel"),
        ("clEnqueueWriteBuffer[4194304 bytes]", "clEnqueueWriteBuffer", "copy"),
        ('"zeCommandListAppendMemoryFill(D)[64]"', "zeCommandListAppendMemoryFill(D)", "fill"),
        ("total", "total", "kernel"),
        ("kernel", "kernel", "kernel"),
        ("NaN", "NaN", "kernel"),
        ("123", "123", "kernel"),
    ],
)
def test_names_lose_their_geometry_and_nothing_else(read, cell, name, kind):
    kernels = read(f"{TOTALS}other, 1, 10, 10\n{cell}, 4, 90, 90\n").kernels

    assert kernels[["name", "kind", "calls"]].iloc[0].tolist() == [name, kind, 4]


def test_one_kernel_with_two_geometries_is_one_row(read):
    rows = '"a[SIMD8 {1; 1; 1} {8; 1; 1}]", 1, 10, 10\n"a[SIMD8 {2; 1; 1} {8; 1; 1}]", 2, 90, 90\n'

    assert read(TOTALS + rows).kernels[["calls", "time_ns"]].to_numpy().tolist() == [[3, 100]]


def test_the_hosts_functions_are_not_kernels(read):
    functions = (
        "=== API Timing Summary ===\nFunction, Calls, Time (ns), Time (%)\nzeInit, 1, 5, 100\n"
    )

    kernels = read(f"{functions}=== Device Timing Summary ===\n{TOTALS}a, 1, 10, 100\n").kernels

    assert kernels.index.tolist() == ["a"]


def test_each_device_keeps_its_own_counters(read):
    text = "".join(
        f"=== Device #{device} Metrics ===\n{SAMPLING}a, 1, 1000, {active}, 5000\n"
        for device, active in enumerate((80, 20))
    )

    kernels = read(text).kernels.set_index("device")

    assert kernels["eu_active_pct"].to_dict() == pytest.approx({"0": 80, "1": 20})


def test_a_clock_that_wraps_keeps_the_order(read):
    profile = read(f"{SAMPLING}a, 1, 1000, 80, 223000000000\nb, 2, 1000, 20, 4000\n")

    assert profile.launches["kernel"].tolist() == ["a", "b"]


def test_our_own_text_table_opens_again(read):
    profile = Profile(gemm_run(names=["f<int, 2>"]))

    assert read(profile.to_text()).to_text() == profile.to_text()


def test_the_timing_files_of_two_ranks_are_joined():
    kernels = load(PEERS / "unitrace_*_timing.txt").kernels

    assert kernels.groupby("rank")["calls"].sum().to_dict() == {0: 240, 1: 24}


@pytest.mark.parametrize(
    ("name", "cut_after"),
    [
        ("unitrace_sampling.csv", "2, 26666, 34665"),
        ("ze_metric_streamer.txt", "800140,           82.6"),
        ("ze_metric_streamer.txt", "7.03\n"),
    ],
)
def test_a_file_that_was_cut_short_is_partial(read, name, cut_after):
    text = (PEERS / name).read_text()

    assert read(text[: text.index(cut_after) + len(cut_after)]).partial


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("epoch,loss\n1,0.5\n", "neither a recording nor a table"),
        ("kernel,name,calls,time_ns\na,a,1,5\n", "save it as .gpumetrics"),
        ("\0" * 100, "binary file"),
        (TOTALS, "header but no complete row"),
        (TOTALS + "a, 1, ten, 100\n", r"line 2, Time \(ns\) is 'ten'"),
        (TOTALS + "a, 1, -5, 100\n", r"line 2, Time \(ns\) cannot be -5"),
        (TOTALS + "a, 1, 5\nb, 1, 5, 50\n", "line 2 has 3 cells"),
        (SAMPLING + "a, 1, 1000, 80, 5000, 7\n", "line 2 has more cells than its header"),
        ("".join(f"Kernel,GpuTime,M{n}\na,1,1\n" for n in range(99)), "few columns in common"),
        (TOTALS + '"a\nb", 1, 5, 100\n', "line 2 opens a quote"),
        (TOTALS + "a, 1, 5, 100\nall, 1, 5, 100\n", "adds up to 200"),
        ("Kernel;Calls;Time (ns)\na;1;242.501\n", r"line 2, Time \(ns\) cannot be 242\.501"),
        ("Kernel, IP[Address], Active[Events]\na, 0x10, 5\n", "--mode stalls"),
    ],
    ids=lambda value: value[-20:],
)
def test_anything_else_gets_its_cause(read, text, cause):
    with pytest.raises(GpuMetricsError, match=f"Cannot open .*output: .*{cause}"):
        read(text)
