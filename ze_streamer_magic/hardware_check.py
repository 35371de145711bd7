"""Checks, on a real Intel GPU, what this package could otherwise only assume."""

import platform
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from importlib import import_module, metadata
from importlib.util import find_spec
from typing import Any

import numpy as np

from .backends.base import Finding
from .backends.level_zero.system import intel_cards
from .collect.checkup import check_machine
from .collect.monitor import Monitor
from .demo import ExampleKernels, example_kernels
from .errors import GpuMetricsError, describe
from .profiler import profile
from .result import Profile

Outcome = tuple[bool, str]
_ROUNDS = 10
_KERNELS = ["gemm", "triad", "row_sums"]
_AGREEMENT_POINTS = 3
_OFFSET_LIMIT_NS = 20_000


def check_hardware() -> Iterator[Finding]:
    cards = intel_cards()
    if not cards:
        yield Finding("Hardware", False, "This check is for Intel GPUs, and there is none here.")
        return
    packages = {each.name: each.version for each in metadata.distributions()}
    wanted = ("ze_streamer_magic", "intel-pti", "dpnp", "torch", "pyopencl")
    facts = [f"Linux {platform.release()}", *(f"{card.driver} driver" for card in cards)]
    facts += [f"{name} {packages[name]}" for name in wanted if name in packages]
    yield Finding("Versions", True, ", ".join(facts))
    yield _finding("Windows", _windows)
    yield _finding("One stream at a time", _exclusive_stream)
    yield _finding("Sensors", _sensors)
    yield _finding("Level Zero launches", _level_zero_launches)
    yield _finding("Query mode", _query_mode)
    try:
        kernels = example_kernels()
    except GpuMetricsError as error:
        yield Finding("Example kernels", False, str(error))
        return
    for subject, check in {
        "OpenCL launches": _opencl_launches,
        "Kernels' results": _results,
        "Kernels' character": _character,
        "Another period": _another_period,
        "Stall sampling": _stall_sampling,
    }.items():
        yield _finding(subject, check, kernels)


def _finding(subject: str, check: Callable[..., Outcome], *arguments: Any) -> Finding:
    try:
        return Finding(subject, *check(*arguments))
    except Exception as error:
        return Finding(subject, False, describe(error))


def _profiled(work: Callable[[], object], **options: Any) -> Profile:
    with profile(quiet=True, **options) as result:
        work()
    if result.samples.empty:
        raise GpuMetricsError("\n".join(result.notes))
    return result


def _windows() -> Outcome:
    result = _profiled(lambda: time.sleep(1))
    stream = result._analysis.recording.streams[0]
    lengths = stream.windows["end_ns"] - stream.windows["start_ns"]
    regular = np.mean(abs(lengths / stream.period_ns - 1) < 0.02)
    return bool(regular > 0.9 and lengths.sum() > 0.99e9), (
        f"{lengths.sum() / 1e9:.3f} s sampled of 1 s; {regular:.1%} of the windows last the "
        f"expected {stream.period_ns} ns (median {np.median(lengths):.0f}); "
        f"{result.samples['busy_pct'].mean():.1f}% busy with no kernel of ours"
    )


def _exclusive_stream() -> Outcome:
    findings: list[Finding] = []
    _profiled(lambda: findings.extend(check_machine().findings))
    is_refused = any("another program" in finding.text for finding in findings)
    return is_refused, f"a second process was {'refused' if is_refused else 'not refused'}"


def _sensors() -> Outcome:
    with closing(Monitor(1)) as monitor:
        readings, notes = next(iter(monitor))
    present = [name for each in readings[:1] for name, it in vars(each).items() if it is not None]
    return bool(readings), "\n".join([f"these answer: {', '.join(present[1:])}", *notes])


def _sycl_work() -> Callable[[], object]:
    """Ten launches of one kernel, with no wait."""
    if find_spec("dpnp"):
        array = import_module("dpnp").ones(2**26, dtype="i4", device="level_zero:gpu")
    elif find_spec("torch"):
        array = import_module("torch").ones(2**26, device="xpu")
    else:
        raise GpuMetricsError("This needs dpnp or PyTorch XPU. Run: pip install dpnp")
    array * array
    return lambda: [(array * array).shape for _ in range(_ROUNDS)]


def _launches(result: Profile, kernels: int) -> Outcome:
    table = result.kernels.query("kind == 'kernel'")
    offset_ns = max((work.attribution.offset_ns for work in result._analysis._devices), key=abs)
    most = (result.samples["eu_active_pct"] + result.samples["eu_stall_pct"]).max()
    is_counted = table["calls"].tolist() == [_ROUNDS] * kernels
    is_answered = table["eu_active_pct"].notna().all() and table["coverage_pct"].min() > 99
    return bool(is_counted and is_answered and abs(offset_ns) < _OFFSET_LIMIT_NS), "\n".join(
        [
            f"calls {table['calls'].tolist()} of {_ROUNDS} each; counters {offset_ns} ns off the "
            f"launches; active + stall at most {most:.2f}%; {table['clock_mhz'].mean():.0f} MHz",
            *result.notes,
        ]
    )


def _level_zero_launches() -> Outcome:
    return _launches(_profiled(_sycl_work()), 1)


def _opencl_launches(kernels: ExampleKernels) -> Outcome:
    return _launches(_profiled(kernels.run), len(_KERNELS))


def _results(kernels: ExampleKernels) -> Outcome:
    _profiled(kernels.run)
    kernels.check()
    return True, "unchanged by profiling"


def _character(kernels: ExampleKernels) -> Outcome:
    table = _profiled(kernels.run).kernels.loc[_KERNELS]
    columns = ["eu_active_pct", "eu_stall_pct", "eu_idle_pct"]
    return table[columns].idxmax().tolist() == _KERNELS, (
        "gemm should be the most active, triad the most stalled and row_sums the most idle\n"
        + table[[*columns, "occupancy_pct", "matrix_pct", "read_gb_s"]].round(1).to_string()
    )


def _agreement(work: Callable[[], object], **options: Any) -> Outcome:
    usual, other = (
        _profiled(work, **each).kernels.query("kind == 'kernel'") for each in ({}, options)
    )
    points = (usual["eu_active_pct"] - other["eu_active_pct"]).abs().max(skipna=False)
    return bool(
        points < _AGREEMENT_POINTS
    ), f"active differs from the default's by {points:.1f} points"


def _another_period(kernels: ExampleKernels) -> Outcome:
    return _agreement(kernels.run, period="1ms")


def _query_mode() -> Outcome:
    return _agreement(_sycl_work(), mode="query")


def _stall_sampling(kernels: ExampleKernels) -> Outcome:
    result = _profiled(kernels.run, mode="stalls")
    listing = result.assembly("triad").frame
    if not listing["samples"].sum():
        # Only Xe2 and Data Center Max have it, and the notes say whether that is the reason.
        return not any(card.driver == "xe" for card in intel_cards()), "\n".join(result.notes)
    hottest = listing.nlargest(1, "stall_pct").iloc[0]
    return bool(hottest["instruction"]), (
        f"triad stalls most ({hottest['stall_pct']:.0f}%) at: {hottest['instruction']}"
    )
