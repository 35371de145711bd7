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
from . import causes, system
from .devices import Gpu
from .groups import Group, group_named
from .query_switch import query_groups
from .query_windows import add_stream, decode

QUERY_LIMIT = 500_000  # bounds the reports in the spool, and the windows made of them
_SLOW_PERIOD_NS = 10**9  # no limit on the sampling rate applies to a query


class Queries:
    """Raises only `OptionError`. Any other obstacle becomes a note on the GPU's launches."""

    source = "queries"
    title = "Level Zero"
    has_ordered_queues = True
    why_unqueried = (
        "only a list's first execution is, if it was recorded in this run and is neither a graph "
        "nor mutable"
    )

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
                    self.check(gpu)
                    self._groups.append((gpu, group))
                except GpuMetricsError as error:
                    self._obstacles[gpu.device.uuid] = error
        for obstacle in self._obstacles.values():
            if isinstance(obstacle, OptionError) and not self._groups:
                raise obstacle
        settings.limit, settings.device_count = QUERY_LIMIT, len(self._groups)
        settings.devices = [
            {"uuid": bytes.fromhex(gpu.device.uuid), "group": group.name.encode()}
            | kernel_driver_names(gpu)
            for gpu, group in self._groups
        ]

    def check(self, gpu: Gpu) -> None:
        """Raises if this interface cannot use the GPU's queries."""

    def added_to(self, traced: Recording, spool: Path) -> Recording:
        recording = merge([Recording(devices=[gpu.device for gpu in self._gpus]), traced])
        entries, problems = defaultdict(list), defaultdict(set)
        for log in read_logs(spool, self.source):
            for _, number, entry in log.code():
                entries[number].append(entry)
            for problem, _, device in (text.partition(" ") for text in log.problems()):
                problems[int(device)].add(problem)
        uuids = [device.uuid for device in recording.devices]
        for uuid, obstacle in self._obstacles.items():
            if kernel_count(recording, uuids.index(uuid)) or not row_count(recording.launches):
                recording.notes.append(str(obstacle))
        for number, (gpu, group) in enumerate(self._groups):
            index = uuids.index(gpu.device.uuid)
            misses = {}
            if entries[number]:
                reports = decode(entries.pop(number), group)
                misses = add_stream(recording, index, group, *reports, self.has_ordered_queues)
            recording.notes += [self.explain(problem, gpu) for problem in sorted(problems[number])]
            is_explained = bool(problems[number] - {"held"})
            recording.notes += self._notes(recording, index, misses, is_explained)
        return recording

    def explain(self, problem: str, gpu: Gpu) -> str:
        """The tap's word for a failure, as a message."""
        name = gpu.device.name
        if problem == "refused":
            return causes.stream_refused(name, gpu.pci_address, _SLOW_PERIOD_NS)
        if problem == "taken":
            return (
                f"{self.title} kernels on {name} have times only: other queries had its counters "
                "first. They serve one process at a time, and either Level Zero or OpenCL.\n"
                "Profile each on its own, or use --mode stream"
            )
        if problem == "limit":
            return (
                f"Query mode stopped at its limit of {QUERY_LIMIT:,} launches. Later ones have "
                "times."
            )
        if problem == "held":
            return (
                "A command list from this run still has queries in it. Until it has ended and is "
                f"reset or destroyed, only query mode in this process can read {name}'s counters."
            )
        return (
            f"Cannot read counters on {name}: metrics could not be enabled in the program, "
            "which takes driver 25.31 and loader 1.22.\nStart it with: ZET_ENABLE_METRICS=1"
        )

    def _notes(
        self, recording: Recording, device: int, misses: dict[str, int], is_explained: bool
    ) -> list[str]:
        """`misses` counts the queries that gave no window, by reason."""
        streams = [each for each in recording.streams if each.device == device]
        measured = sum(row_count(each.windows) for each in streams)
        total = kernel_count(recording, device)
        if not is_explained:
            unqueried = total - measured - sum(misses.values())
            misses = misses | {f"not queried ({self.why_unqueried})": unqueried}
        notes = []
        if measured:
            notes.append(
                "Query mode ran kernels one at a time, with a pause around each, so the gaps and "
                "the elapsed time are not those of a normal run. Copies and fills have times only."
            )
        if reasons := [f"{count:,} {reason}" for reason, count in misses.items() if count]:
            notes.append(
                f"Of {total:,} {self.title} kernel launches on {recording.devices[device].name}, "
                f"some have no counters: {'; '.join(reasons)}. --mode stream samples every launch."
            )
        return notes


def kernel_driver_names(gpu: Gpu) -> dict[str, Any]:
    """Fields of `struct tap_query_device`. Empty where the GPU has no entry in /sys, as in WSL."""
    for card in system.intel_cards():
        if card.address == gpu.pci_address:
            for folder in Path("/sys/bus/pci/devices", card.address, "drm").glob("card*/metrics"):
                minor = int(card.node.name.removeprefix("renderD"))
                return {"sets_folder": bytes(folder), "render_minor": minor}
    return {}


def kernel_count(recording: Recording, device: int) -> int:
    launches = recording.launches
    return int(((launches["device"] == device) & (launches["kind"] == KERNEL)).sum())
