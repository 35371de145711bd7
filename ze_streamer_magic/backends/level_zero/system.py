"""What the operating system tells of Intel GPUs, without starting their driver."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_SWITCHES = {"i915": "dev.i915.perf_stream_paranoid", "xe": "dev.xe.observation_paranoid"}
_CAP_SYS_ADMIN, _CAP_PERFMON = 21, 38


@dataclass(frozen=True)
class Card:
    node: Path  # such as /dev/dri/renderD128
    address: str  # on the PCI bus
    driver: str  # i915 or xe

    @property
    def switch(self) -> str:
        """The sysctl that keeps the counters from unprivileged users."""
        return _SWITCHES[self.driver]


def intel_cards() -> list[Card]:
    cards = []
    with suppress(OSError):
        for entry in sorted(Path("/sys/class/drm").iterdir()):
            if entry.name.startswith("renderD"):
                with suppress(OSError):
                    lines = (entry / "device/uevent").read_text().splitlines()
                    facts = dict(line.partition("=")[::2] for line in lines)
                    if facts.get("DRIVER") in _SWITCHES:
                        address = facts.get("PCI_SLOT_NAME", "")
                        cards.append(Card(Path("/dev/dri", entry.name), address, facts["DRIVER"]))
    return cards


def is_wsl_with_gpu() -> bool:
    """There GPUs have no entry in /sys/class/drm."""
    return os.access("/dev/dxg", os.F_OK)


def sysctl(name: str) -> int | None:
    with suppress(OSError):
        return int(Path("/proc/sys", *name.split(".")).read_text())
    return None


def is_privileged() -> bool:
    status = Path("/proc/self/status").read_text().split()
    capabilities = int(status[status.index("CapEff:") + 1], 16)
    return bool(capabilities & (1 << _CAP_SYS_ADMIN | 1 << _CAP_PERFMON))
