"""What a GPU's sensors say at one moment."""

from dataclasses import dataclass


@dataclass
class SensorReading:
    """None stands for a sensor that is absent, or closed to this user."""

    name: str
    busy_pct: float | None = None
    clock_mhz: float | None = None
    memory_used_bytes: int | None = None
    memory_total_bytes: int | None = None
    power_w: float | None = None
    temperature_c: float | None = None
    processes: list[tuple[int, int | None]] | None = None  # each one's id and bytes of memory
