"""Finds the real cause behind the driver's few error codes, and words it with its fix."""

import ctypes
import os

from . import system

LOADER, DRIVER = "libze_loader.so.1", "libze_intel_gpu.so.1"
_INSTALL = "Run: sudo apt-get install"
_REPOSITORY = "(from Intel's repository: https://dgpu-docs.intel.com)"
_UPGRADE = f"{_INSTALL} libze1 libze-intel-gpu1 {_REPOSITORY}"
# By package, the names under which the driver looks for each library.
_METRICS_LIBRARIES = {
    "intel-metrics-discovery": ("libigdmd.so.1", "libmd.so.1"),
    "intel-metrics-library": ("libigdml.so.1",),
}
_PONTE_VECCHIO, _XE2 = (12, 60), (20, 0)  # IP versions
HELD_STALL_STREAM = (
    "Intel's driver waits without end while another program samples stalls on this GPU. "
    "Let that program finish, and run this again."
)


def no_loader() -> str:
    return f"Cannot use the Intel GPU: the Level Zero loader, {LOADER}, is missing.\n{_UPGRADE}"


def old_loader(function: str) -> str:
    return f"The Level Zero loader is too old: it lacks {function}.\n{_UPGRADE}"


def old_driver() -> str:
    return (
        "Cannot trace kernels: that takes Intel's GPU driver 24.09 or later, and Level Zero "
        f"loader 1.17 or later.\n{_UPGRADE}"
    )


def no_gpu() -> str:
    """Why the driver lists no GPU, although the system has one."""
    nodes = [card.node for card in system.intel_cards()]
    present = [node for node in nodes if os.access(node, os.F_OK)]
    if nodes and not present:
        return (
            f"Cannot use the Intel GPU: {nodes[0]} does not exist here.\n"
            "Start the container with: --device /dev/dri"
        )
    if present and not any(os.access(node, os.R_OK | os.W_OK) for node in present):
        return (
            f"Cannot use the Intel GPU: you have no access to {present[0]}.\n"
            "Run: sudo usermod -aG render $USER, and log in again"
        )
    if not _loads(DRIVER):
        return f"Cannot use the Intel GPU: its driver, {DRIVER}, is missing.\n{_UPGRADE}"
    if mask := os.environ.get("ZE_AFFINITY_MASK"):
        return f"Level Zero lists no GPU with ZE_AFFINITY_MASK={mask}.\nRun: unset ZE_AFFINITY_MASK"
    return f"Level Zero lists no GPU: its driver may not know this one.\n{_UPGRADE}"


def missing_metrics_packages() -> list[str]:
    return [name for name, files in _METRICS_LIBRARIES.items() if not any(map(_loads, files))]


def no_counters(name: str, address: str) -> str:
    """Why a GPU lists no group of counters."""
    if packages := missing_metrics_packages():
        files = " and ".join(_METRICS_LIBRARIES[package][0] for package in packages)
        return (
            f"Cannot read counters on {name}: {files} cannot be loaded.\n"
            f"{_INSTALL} {' '.join(packages)} {_REPOSITORY}"
        )
    return _no_permission(name, address) or (
        f"Cannot read counters on {name}: Intel's metrics libraries do not know this GPU, or do "
        f"not match its driver.\n{_INSTALL} {' '.join(_METRICS_LIBRARIES)} libze-intel-gpu1 "
        f"{_REPOSITORY}"
    )


def stream_refused(name: str, address: str, period_ns: int) -> str:
    """The driver gives one code for every refusal by the kernel."""
    held = (
        "another program is sampling them, such as another notebook, another rank or unitrace.\n"
        "To find it, run: sudo lsof | grep -E 'i915_perf|xe_observation'"
    )
    if denied := _no_permission(name, address):
        return f"{denied}\nIf that does not help, {held}" if system.is_privileged() else denied
    card, most_hz = _card_at(address), system.sysctl("dev.i915.oa_max_sample_rate")
    # The driver rounds a period down, at worst to half.
    if card and card.driver == "i915" and most_hz and period_ns * most_hz < 2e9:
        return (
            f"Cannot read counters on {name}: the i915 driver allows {most_hz} samples a second.\n"
            f"Use --period {2e6 / most_hz:g}us or more, or raise dev.i915.oa_max_sample_rate"
        )
    return f"Cannot read counters on {name}: {held}"


def no_stall_sampling(name: str, address: str, ip_version: tuple[int, int]) -> str:
    """The driver leaves the group out without a word, whatever the cause."""
    if ip_version < _XE2 and ip_version != _PONTE_VECCHIO:
        return (
            f"Stalls were not measured: {name} has no stall sampling. That takes a Data Center "
            "GPU Max, or Xe2 (Arc B-series, Lunar Lake) or later."
        )
    return _no_permission(name, address) or (
        f"Stalls were not measured: the kernel driver of {name} does not offer stall sampling. "
        "That takes xe from Linux 6.15 or later, or Intel's own i915 on a Data Center GPU Max."
        "\nCheck with: uname -r"
    )


def no_kernel_addresses() -> str:
    return f"Stalls were not measured: the driver does not tell where kernels lie.\n{_UPGRADE}"


def no_kernel_code() -> str:
    return (
        "Cannot disassemble kernels that were built before profiling began: that takes Intel's "
        f"GPU driver 25.05 or later.\n{_UPGRADE}"
    )


def _no_permission(name: str, address: str) -> str | None:
    card = _card_at(address)
    if not (card and system.sysctl(card.switch)):
        return None
    return (
        f"Cannot read counters on {name}: the {card.driver} driver allows only privileged users "
        f"to.\nRun: sudo sysctl {card.switch}=0"
    )


def _card_at(address: str) -> system.Card | None:
    return next((card for card in system.intel_cards() if card.address == address), None)


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
