"""Names as short, harmless text."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..recording.model import Device


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def printable(text: str) -> str:
    """Spells out what a terminal would obey: escapes, line breaks, changes of direction."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def shortened(text: str, limit: int) -> str:
    """Cuts from the middle, since names tend to differ at their ends."""
    text = printable(text)
    if len(text) <= limit:
        return text
    tail = (limit - 1) // 2
    return f"{text[: limit - 1 - tail]}…{text[-tail:]}"


@dataclass(frozen=True)
class Words:
    """What some devices call their parts."""

    unit: str
    matrix: str

    @classmethod
    def of(cls, devices: Iterable[Device]) -> "Words":
        devices = list(devices)
        units = dict.fromkeys(device.unit for device in devices)
        matrix_units = dict.fromkeys(each.matrix_unit for each in devices if each.matrix_unit)
        return cls(
            printable("/".join(units)) or Device.unit, printable("/".join(matrix_units)) or "matrix"
        )

    @property
    def splits_busy(self) -> bool:
        """A CPU's cores are only ever busy or idle."""
        return self.unit != "core"

    @property
    def matrix_reads_as_stall(self) -> bool:
        """An SM counts as active only while it issues, which a busy tensor pipe seldom needs."""
        return "SM" in self.unit.split("/")

    def measure(self, column: str) -> str:
        return self.measures()[column]

    def measures(self) -> dict[str, str]:
        """The names of the measures that all devices share."""
        return {
            "eu_active_pct": f"{self.unit} active",
            "eu_stall_pct": f"{self.unit} stall",
            "eu_idle_pct": f"{self.unit} idle",
            "busy_pct": f"{self.unit} busy",
            "matrix_pct": self.matrix,
            "occupancy_pct": "occupancy",
            "read_gb_s": "memory read",
            "write_gb_s": "memory write",
            "clock_mhz": "clock",
        }
