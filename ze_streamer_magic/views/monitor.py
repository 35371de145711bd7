"""The GPUs' sensors as a report's blocks."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..recording.sensors import SensorReading
from . import palette
from .document import Block, Cell, Column, Grid, Remarks

_ABSENT = Cell("absent", quiet=True, tooltip="The GPU lacks this sensor, or it is closed to you.")
_MOST_PROCESSES = 20


def monitor_blocks(readings: Sequence[SensorReading], notes: list[str]) -> list[Block]:
    blocks: list[Block] = [_devices(readings)] if readings else []
    if any(reading.processes for reading in readings):
        blocks.append(_processes(readings))
    return [*blocks, Remarks("note", notes)] if notes else blocks


def _devices(readings: Sequence[SensorReading]) -> Grid:
    bars = [Cell(bar=[(it.busy_pct, palette.BUSY)] if it.busy_pct else ()) for it in readings]
    counts = [None if it.processes is None else len(it.processes) for it in readings]
    return Grid(
        [
            Column("GPU", [Cell(str(number)) for number in range(len(readings))]),
            Column("Name", [Cell(it.name) for it in readings], "words"),
            Column("Busy %", [_number(it.busy_pct) for it in readings]),
            Column("", bars, "bar"),
            Column("Clock MHz", [_number(it.clock_mhz) for it in readings]),
            Column("Used MiB", [_number(it.memory_used_bytes, 2**20) for it in readings]),
            Column("Total MiB", [_number(it.memory_total_bytes, 2**20) for it in readings]),
            Column("Power W", [_number(it.power_w) for it in readings]),
            Column("Temp. °C", [_number(it.temperature_c) for it in readings]),
            Column("Processes", [_number(count) for count in counts]),
        ]
    )


def _processes(readings: Sequence[SensorReading]) -> Grid:
    rows = [(gpu, *process) for gpu, it in enumerate(readings) for process in it.processes or ()]
    rows = sorted(rows, key=lambda row: -(row[2] or 0))[:_MOST_PROCESSES]
    return Grid(
        [
            Column("GPU", [Cell(str(gpu)) for gpu, _, _ in rows]),
            Column("PID", [Cell(str(pid)) for _, pid, _ in rows]),
            Column("Program", [Cell(_program(pid)) for _, pid, _ in rows], "code"),
            Column("Used MiB", [_number(size, 2**20) for _, _, size in rows]),
        ]
    )


def _number(value: float | None, unit: int = 1) -> Cell:
    return _ABSENT if value is None else Cell(f"{value / unit:,.0f}")


def _program(pid: int) -> str:
    with suppress(OSError):  # it has ended, or runs outside this container
        return Path(f"/proc/{pid}/comm").read_text(errors="replace").strip()
    return ""
