"""Planted stalls come back on the right instructions of the right kernels."""

import re
import sys

import pytest

from tests.stalls.kernels import SOURCE, TELLTALES, compiled, hot_spots, planted
from tests.support.profiled import notes, profiles
from ze_streamer_magic import load

pytestmark = pytest.mark.simulator
IMPORTS = """
        from tests.stalls.kernels import SOURCE, Kernel, address_of, plant
"""
PATTERNS = """
        PATTERNS = [
            dict(Active=(0, 30), SbidStall=(0x60, 55), PipeStall=(0x100, 15)),
            dict(Active=(0, 5), SendStall=(0x40, 90), SyncStall=(0x40, 5)),
            dict(Active=(0, 60), DistStall=(0xC8, 40)),
        ]
"""
OPENCL = """
        import pyopencl as cl
        (device,) = [d for p in cl.get_platforms() for d in p.get_devices() if d.type & 4]
        context = cl.Context([device])
        queue = cl.CommandQueue(context)
        memory = cl.Buffer(context, 1, 2**16)
        def run(kernel):
            kernel.set_arg(0, memory)
            cl.enqueue_nd_range_kernel(queue, kernel, (2048,), (32,))
            queue.finish()
"""


def entry_of(listing):
    """The driver skips a prologue that loads a thread's own data, by its number in r0.4."""
    frame = listing.frame
    after_load = frame["instruction"].str.contains("send").idxmax() + 1
    is_skipped = frame["instruction"][:after_load].str.contains(" r0.4<", regex=False).any()
    return frame["offset"][after_load] if is_skipped else 0


def assert_planted(listing, launch, entry=None):
    expected = planted(launch, entry_of(listing) if entry is None else entry)

    assert hot_spots(listing) == pytest.approx(expected, abs=1)
    assert (listing.frame["instruction"] != "").all()


def assert_all_planted(profile, truth):
    """Each launch of the profile is the one in the truth log that is nearest in time."""
    for launch in profile.launches.query("kind == 'kernel'").itertuples():
        true = truth.loc[(truth["start_ns"] - launch.start_ns).abs().idxmin()]
        assert_planted(profile.assembly(launch.kernel), true)


def assert_source_lines(profile):
    for name, (instruction, line) in TELLTALES.items():
        listing = profile.assembly(name)
        rows = listing.frame[listing.frame["instruction"].str.contains(instruction, regex=False)]
        assert set(rows["line"]) == {line}
        assert re.search(rf"{instruction}.* // .*:{line}\n", str(listing))


@pytest.mark.parametrize("model", ["bmg", "lnl"])
def test_dpnp_kernels_built_before_the_cell(gpu, model):
    device = gpu(model, kernels="0:3000:40:50")
    code = """
        import dpnp
        x = dpnp.empty(2**16, dtype="i4")
        def step():
            for pattern, function in zip(PATTERNS, (dpnp.negative, dpnp.square, dpnp.invert)):
                plant(**pattern)
                function(x)
                x.sycl_queue.wait()
        step()
        with profile(mode="stalls"):
            step()
            step()
    """
    (profile,) = profiles(device, IMPORTS + PATTERNS + code)
    kernels = profile.kernels.query("kind == 'kernel'")

    assert sorted(kernels["main_stall"]) == ["DistStall", "SbidStall", "SendStall"]
    assert kernels["eu_stall_pct"].tolist() == pytest.approx([50] * 3, abs=1)
    assert_all_planted(profile, device.truth())


@pytest.mark.parametrize("model", ["bmg", "lnl"])
def test_pyopencl_kernels_built_before_the_cell_with_their_source_lines(gpu, model):
    device = gpu(model, kernels="0:3000:40:50")
    code = """
        kernels = cl.Program(context, SOURCE).build("-g", cache_dir=False).all_kernels()
        with profile(mode="stalls"):
            for pattern, kernel in 2 * list(zip(PATTERNS, kernels)):
                plant(**pattern)
                run(kernel)
    """
    (profile,) = profiles(device, IMPORTS + PATTERNS + OPENCL + code)

    assert sorted(profile.kernels["main_stall"].dropna()) == ["SbidStall", "SendStall"]
    assert_all_planted(profile, device.truth())
    assert_source_lines(profile)


def test_level_zero_source_lines_and_instructions_are_those_of_intels_compiler(gpu, tmp_path):
    device = gpu("bmg", kernels="0:3000:40:50")
    module = compiled(device, tmp_path, options="-g")
    code = f"""
        client = Client()
        with profile(mode="stalls"):
            for name in ("waves", "r"):
                kernel = Kernel(client, {str(module)!r}, name)
                kernel.run()
        open({str(tmp_path / "address")!r}, "w").write(str(kernel.address))
    """
    (profile,) = profiles(device, IMPORTS + code)
    device.run(["ocloc", "disasm", "-file", module, "-dump", tmp_path / "dump"], check=True)
    theirs = (tmp_path / "dump/.text.waves.asm").read_text().replace("illegal", "").splitlines()
    theirs = [re.sub(r"\bL(\d+)\b", lambda m: f"{int(m[1]):#06x}", line) for line in theirs]
    frame, last = profile.assembly("waves").frame, device.truth().iloc[-1]

    assert_source_lines(profile)
    assert set(frame["file"].dropna()) == {str(tmp_path / "kernels.cl")}
    instructions = [" ".join(line.split()) for line in theirs if not line.endswith(":")]
    assert frame["instruction"].tolist() == list(filter(None, instructions))
    starts = [int(line[:-1], 16) for line in theirs if line.endswith(":")]
    assert frame.groupby("block")["offset"].min().tolist() == starts and len(starts) > 2
    entry = (last["entry"] - int((tmp_path / "address").read_text())) % 2**32
    assert_planted(profile.assembly("r"), last, entry)


def test_an_address_that_is_used_again_has_two_owners(gpu, tmp_path):
    device = gpu("bmg", kernels="0:3000:40:50")
    modules = [
        str(compiled(device, tmp_path / new, SOURCE.replace(old, new)))
        for old, new in [("sin", "sin"), ("sin", "cos"), ("waves", "other")]
    ]
    code = f"""
        client, address = Client(), None
        with profile(mode="stalls"):
            for pattern, module, name, runs in zip(
                PATTERNS, {modules}, ("waves", "waves", "other"), (2, 1, 1)
            ):
                # The driver comes back to an address once it has gone through its pool.
                for _ in range(5000):
                    kernel = Kernel(client, module, name)
                    if kernel.address == (address := address or kernel.address):
                        break
                    kernel.destroy()
                plant(**pattern)
                for _ in range(runs):
                    kernel.run()
                    kernel.renew_handle()
                kernel.destroy()
                time.sleep(0.5)
    """
    (profile,) = profiles(device, IMPORTS + PATTERNS + code)
    truth = device.truth()

    assert truth["entry"].nunique() == 1
    assert "math.sin" in str(profile.assembly("waves"))
    assert "math.cos" in str(profile.assembly("waves", build=1))
    assert_planted(profile.assembly("waves"), truth.iloc[0])
    assert_planted(profile.assembly("waves", build=1), truth.iloc[2])
    assert_planted(profile.assembly("other"), truth.iloc[3])


def test_pyopencl_builds_of_one_name_at_one_address_stay_apart(gpu):
    device = gpu("bmg", kernels="64:3000:40:50,0:5:40:50")
    code = """
        sources = [SOURCE.replace("sin", function) for function in ("sin", "cos", "sin")]
        binaries = [cl.Program(context, s).build(cache_dir=False).binaries for s in sources]
        load = lambda binary: cl.Kernel(cl.Program(context, [device], binary).build(), "waves")
        filler = cl.Program(context, SOURCE).build(cache_dir=False).all_kernels()[1]
        run(filler)
        address = None
        with profile(mode="stalls"):
            for pattern, binary in zip([*PATTERNS[:2], PATTERNS[0]], binaries):
                for _ in range(50):
                    kernel = None
                    kernel = load(binary)
                    if address_of(kernel) == (address := address or address_of(kernel)):
                        break
                plant(**pattern)
                run(kernel)
                del kernel
                for _ in range(300):  # until the tracer lets go of that launch, and so of its code
                    cl.enqueue_nd_range_kernel(queue, filler, (32,), (32,))
                    queue.finish()
                time.sleep(0.5)
    """
    (profile,) = profiles(device, IMPORTS + PATTERNS + OPENCL + code)
    truth = device.truth().query("groups == 64").iloc[1:]
    twice, once = (profile.assembly("waves", build) for build in range(2))

    assert truth["entry"].nunique() == 1
    assert "math.sin" in str(twice) and "math.cos" in str(once)
    assert twice.frame["samples"].sum() == pytest.approx(2 * once.frame["samples"].sum(), rel=0.01)
    assert_planted(twice, truth.iloc[0])
    assert_planted(once, truth.iloc[1])


def test_each_cell_has_only_its_own_samples_and_every_way_to_launch_is_caught(gpu):
    device = gpu("bmg", kernels="0:2000:40:50")
    code = """
        from tests.workloads.level_zero import ENTRY_POINTS
        client = Client()
        modes = dict(SbidStall="stalls", SyncStall="stream", PipeStall="stalls")
        for reason, mode in modes.items():
            plant(**{reason: (0, 100)})
            with profile(mode=mode):
                for via in ENTRY_POINTS:
                    client.launch(via, via=via)
                recorded = client.regular_list()
                recorded.launch("recorded")
                recorded.execute()
    """
    first, plain, last = profiles(device, IMPORTS + code)

    assert "main_stall" not in plain.kernels
    for profile, reason in (first, "SbidStall"), (last, "PipeStall"):
        kernels = profile.kernels.query("kind == 'kernel'")
        assert len(kernels) >= 5
        for label in kernels.index:
            assert [each for _, each in hot_spots(profile.assembly(label))] == [reason]


def test_a_programs_processes_may_have_the_same_addresses(gpu, tmp_path):
    device = gpu("bmg", kernels="0:3000:40:50")
    (tmp_path / "one.py").write_text(
        "import sys\n"
        "from tests.stalls.kernels import plant\n"
        "from tests.workloads.level_zero import Client\n"
        "client = Client()\n"
        "for name in sys.argv[1:]:\n"
        "    plant(**{name: (0, 100)})\n"
        "    client.launch(name)\n"
        "    client.synchronize()\n"
    )
    script = '"$0" one.py SbidStall PipeStall; sleep 0.5; "$0" one.py PipeStall SbidStall'
    command = [sys.executable, "-m", "ze_streamer_magic", "run", "--mode", "stalls"]
    command += ["--save", "run.gpumetrics", "--", "sh", "-c", script, sys.executable]
    outcome = device.run(command, cwd=tmp_path, check=True)
    profile = load(tmp_path / "run.gpumetrics")

    assert device.truth()["entry"].nunique() == 2
    assert re.search(r"Main Stall\n *(\w+Stall),.* \1\n", outcome.stderr)
    assert "Left out" not in notes(profile)
    for name in ("SbidStall", "PipeStall"):
        assert [reason for _, reason in hot_spots(profile.assembly(name))] == [name]
