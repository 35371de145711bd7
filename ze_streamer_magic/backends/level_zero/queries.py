"""Query mode: the tap reads the counters around each launch, and this makes windows of them."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from ...errors import GpuMetricsError, OptionError
from ...options import Options
from ...recording.merge import merge
from ...recording.model import KERNEL, Recording, row_count
from ...tap.log import read_logs
from ..base import chosen_devices
from . import causes
from .devices import Gpu
from .groups import Group, group_named
from .query_switch import query_groups
from .query_windows import add_stream, decode

SOURCE = "queries"
QUERY_LIMIT = 500_000  # bounds the reports in the spool, and the windows made of them
_SLOW_PERIOD_NS = 10**9  # no limit on the sampling rate applies to a query


class Queries:
    """Raises only `OptionError`. Any other obstacle becomes a note on the GPU's launches."""

    def __init__(self, gpus: list[Gpu], options: Options, settings: Any) -> None:
        """Fills in `settings`, a `struct tap_query_settings`."""
        self._gpus = [gpu for gpu in gpus if not gpu.has_tiles]
        chosen = chosen_devices([gpu.device for gpu in self._gpus], options)
        self._groups: list[tuple[Gpu, Group]] = []
        self._obstacles: dict[str, GpuMetricsError] = {}  # by UUID
        for gpu in self._gpus:
            if gpu.device in chosen:
                try:
                    group = group_named(query_groups(gpu), options.group, gpu.device.name)
                    self._groups.append((gpu, group))
                except GpuMetricsError as error:
                    self._obstacles[gpu.device.uuid] = error
        for obstacle in self._obstacles.values():
            if isinstance(obstacle, OptionError) and not self._groups:
                raise obstacle
        settings.limit, settings.device_count = QUERY_LIMIT, len(self._groups)
        settings.devices = [
            {"uuid": bytes.fromhex(gpu.device.uuid), "group": group.name.encode()}
            for gpu, group in self._groups
        ]

    def added_to(self, traced: Recording, spool: Path) -> Recording:
        recording = merge([Recording(devices=[gpu.device for gpu in self._gpus]), traced])
        entries, problems = defaultdict(list), defaultdict(set)
        for log in read_logs(spool, SOURCE):
            for _, number, entry in log.code():
                entries[number].append(entry)
            for problem, _, device in (text.partition(" ") for text in log.problems()):
                problems[int(device)].add(problem)
        uuids = [device.uuid for device in recording.devices]
        for uuid, obstacle in self._obstacles.items():
            if _kernel_count(recording, uuids.index(uuid)) or not row_count(recording.launches):
                recording.notes.append(str(obstacle))
        for number, (gpu, group) in enumerate(self._groups):
            index = uuids.index(gpu.device.uuid)
            misses = {}
            if entries[number]:
                misses = add_stream(recording, index, group, *decode(entries.pop(number), group))
            recording.notes += [_explain(problem, gpu) for problem in sorted(problems[number])]
            recording.notes += _notes(recording, index, misses, bool(problems[number] - {"held"}))
        return recording


def _kernel_count(recording: Recording, device: int) -> int:
    launches = recording.launches
    return int(((launches["device"] == device) & (launches["kind"] == KERNEL)).sum())


def _explain(problem: str, gpu: Gpu) -> str:
    """The tap's word for a failure, as a message."""
    if problem == "refused":
        return causes.stream_refused(gpu.device.name, gpu.pci_address, _SLOW_PERIOD_NS)
    if problem == "limit":
        return (
            f"Query mode stopped at its limit of {QUERY_LIMIT:,} launches. Later ones have times."
        )
    if problem == "held":
        return (
            "A command list from this run still has queries in it. Until it has ended and is reset "
            f"or destroyed, only query mode in this process can read {gpu.device.name}'s counters."
        )
    return (
        f"Cannot read counters on {gpu.device.name}: metrics could not be enabled in the program, "
        "which takes driver 25.31 and loader 1.22.\nStart it with: ZET_ENABLE_METRICS=1"
    )


def _notes(
    recording: Recording, device: int, misses: dict[str, int], is_explained: bool
) -> list[str]:
    """`misses` counts the queries that gave no window, by reason."""
    measured = sum(row_count(each.windows) for each in recording.streams if each.device == device)
    total = _kernel_count(recording, device)
    if not is_explained:
        reason = (
            "not queried (only a list's first execution is, if it was recorded in this run and "
            "is neither a graph nor mutable)"
        )
        misses = misses | {reason: total - measured - sum(misses.values())}
    notes = []
    if measured:
        notes.append(
            "Query mode ran kernels one at a time, with a pause around each, so the gaps and the "
            "elapsed time are not those of a normal run. Copies and fills have times only."
        )
    if reasons := [f"{count:,} {reason}" for reason, count in misses.items() if count]:
        notes.append(
            f"Of {total:,} kernel launches on {recording.devices[device].name}, some have no "
            f"counters: {'; '.join(reasons)}. --mode stream samples every launch."
        )
    return notes
