"""Several files become one profile, with a rank column."""

import pytest

from tests.recording.examples import MS, START_NS, every_field, gemm_run, launches, stream
from ze_streamer_magic import GpuMetricsError, Profile, load
from ze_streamer_magic.recording.join import join
from ze_streamer_magic.recording.model import Device
from ze_streamer_magic.recording.validation import validate


def by_rank(profile, column):
    kernels = profile.kernels.query("kind != 'unattributed'")
    return dict(zip(kernels["rank"], kernels[column], strict=True))


def steady(active, **changes):
    return gemm_run(streams=[stream([0, *[active] * 4, 0])], **changes)


def save_ranks(folder, ranks):
    for rank in ranks:
        run = steady(rank + 10, rank=rank, devices=[Device(str(rank), "Max", f"{rank:02x}")])
        Profile(run).save(folder / f"run-{rank}.gpumetrics")


@pytest.mark.parametrize("holder", [0, 1])
def test_ranks_on_one_gpu_share_its_stream(holder):
    runs = [
        gemm_run(rank=0, launches=launches((0, 1, 3)), streams=[]),
        gemm_run(rank=1, launches=launches((0, 5, 8)), streams=[]),
    ]
    runs[holder].streams = [stream([0, 80, 80, 0, 0, 20, 20, 20, 0, 0])]

    profile = Profile(join(runs))

    assert by_rank(profile, "eu_active_pct") == pytest.approx({0: 80, 1: 20}, abs=0.1)
    assert by_rank(profile, "device") == {0: "0", 1: "0"}
    assert profile.launches["queue"].nunique() == 2
    assert f"of rank {1 - holder} come from the stream that rank {holder} held" in profile.notes[0]


def test_a_gpu_is_known_by_its_uuid_whatever_each_rank_calls_it():
    """With ZE_AFFINITY_MASK, every rank's GPU is number 0."""
    other = gemm_run(rank=1, devices=[Device("0", "Arc B580", "bb")], streams=[])

    profile = Profile(join([steady(80, rank=0), other]))

    assert by_rank(profile, "device") == {0: "0", 1: "1"}
    expected = {0: 80, 1: float("nan")}
    assert by_rank(profile, "eu_active_pct") == pytest.approx(expected, abs=0.1, nan_ok=True)


def test_hosts_share_neither_clock_nor_devices_even_with_equal_uuids():
    far = steady(20, rank=1, host="two", joules={"aa": 2.0})
    for table in (far.launches, far.streams[0].windows):
        table |= {name: table[name] + 10**15 for name in ("start_ns", "end_ns")}
    far.start_ns, far.end_ns = far.start_ns + 10**15, far.end_ns + 10**15

    joined = join([steady(80, rank=0, joules={"aa": 1.0}), far])

    profile = Profile(joined)
    assert by_rank(profile, "eu_active_pct") == pytest.approx({0: 80, 1: 20}, abs=0.1)
    assert by_rank(profile, "device") == {0: "0", 1: "1"}
    assert (joined.end_ns - joined.start_ns, profile.joules) == (10 * MS, 3)
    assert any("share no clock" in note for note in profile.notes)


def test_each_rank_keeps_its_own_cpu_counters():
    cpu = [Device("cpu", "Xeon", "cc", "core", "")]

    profile = Profile(join([steady(80, rank=0, devices=cpu), steady(20, rank=1, devices=cpu)]))

    assert by_rank(profile, "eu_active_pct") == pytest.approx({0: 80, 1: 20}, abs=0.1)
    assert by_rank(profile, "device") == {0: "cpu", 1: "cpu-2"}


def test_a_shared_gpus_energy_counts_once():
    runs = [gemm_run(rank=0, joules={"aa": 5.0}), gemm_run(rank=1, joules={"aa": 4.0})]

    assert Profile(join(runs)).joules == 5


def test_notes_say_whose_they_are():
    runs = [gemm_run(rank=rank, notes=["All."] + ["Lost."] * (rank > 0)) for rank in (0, 1, 3)]

    assert join(runs).notes == ["There is no file for rank 2.", "All.", "Ranks 1, 3: Lost."]


def test_every_table_is_joined_and_still_points_to_its_own_rows():
    first, second = every_field(), every_field()
    first.rank, first.code[0].stalls = 4, {}
    first.names[5] = "clEnqueueNDRangeKernel"

    joined = join([first, second])

    validate(joined)
    for table in (joined.launches, joined.api_calls, joined.regions, joined.summaries):
        assert set(table["rank"]) == {3, 4}
    call = joined.launches["api_call"][4]
    assert joined.names[joined.api_calls["name"][call]] == "clEnqueueNDRangeKernel"
    assert [code.stalls["SbidStall"].tolist() for code in joined.code] == [[96]]
    assert not joined.lines and any("open one rank's file" in note for note in joined.notes)
    assert second.launches["start_ns"][0] == START_NS + MS and second.lines


@pytest.mark.parametrize("pattern", ["run-*.gpumetrics", "run-{rank}.gpumetrics", "**/run-*"])
def test_a_glob_finds_every_rank(tmp_path, pattern):
    save_ranks(tmp_path, range(12))

    profile = load(tmp_path / pattern)

    expected = {rank: rank + 10 for rank in range(12)}
    assert by_rank(profile, "eu_active_pct") == pytest.approx(expected, abs=0.1)
    assert profile.kernels.index.is_unique and profile.launches["rank"].tolist() == [*range(12)]


def test_a_job_of_one_rank_has_the_column_too(tmp_path):
    save_ranks(tmp_path, [0])

    assert by_rank(load(tmp_path / "run-*"), "calls") == {0: 1}


def test_a_file_named_twice_counts_once(tmp_path):
    save_ranks(tmp_path, [0, 1])

    profile = load([tmp_path / "run-1.gpumetrics"], tmp_path / "run-*")

    assert by_rank(profile, "calls") == {0: 1, 1: 1}


@pytest.mark.parametrize("rank", [None, 0])
def test_files_without_ranks_of_their_own_are_numbered_in_order(tmp_path, rank):
    for number in (2, 10):
        Profile(gemm_run(rank=rank, names=[f"k{number}"])).save(tmp_path / f"run{number}")

    assert by_rank(load(tmp_path / "run*"), "name") == {0: "k2", 1: "k10"}


def test_a_joined_profile_can_be_saved_and_joined_again(tmp_path):
    save_ranks(tmp_path, range(3))
    load(tmp_path / "run-[01].gpumetrics").save(tmp_path / "both")

    profile = load(tmp_path / "both", tmp_path / "run-2.gpumetrics")

    assert by_rank(profile, "eu_active_pct") == pytest.approx({0: 10, 1: 11, 2: 12}, abs=0.1)


def test_a_name_with_brackets_is_a_name_first(tmp_path):
    Profile(gemm_run()).save(tmp_path / "run[1]")

    assert "rank" not in load(tmp_path / "run[1]").kernels


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent", "No such file"), ("absent*", "No file matches"), ("", "Is a directory")],
)
def test_a_missing_file_is_named(tmp_path, name, cause):
    with pytest.raises(GpuMetricsError, match=cause):
        load(tmp_path / name)


def test_one_bad_rank_is_named(tmp_path):
    save_ranks(tmp_path, [0, 1])
    (tmp_path / "run-1.gpumetrics").write_bytes(b"")

    with pytest.raises(GpuMetricsError, match=r"run-1\.gpumetrics: it is empty"):
        load(tmp_path / "run-*")
