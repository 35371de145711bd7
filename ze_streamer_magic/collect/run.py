"""What a profiled cell and a profiled program share: a spool, sampling, and the final merge."""

import hashlib
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from ..backends import all_backends, present_backends
from ..backends.base import Backend, now_ns
from ..options import Options
from ..recording.merge import merge
from ..recording.model import Recording, row_count
from .problems import Problems
from .sampling import Sampling
from .scratch import PrivateFolder

# Set for a program under `gpumetrics run`, where it tells the tap where to write.
SPOOL_VARIABLE = "GPUMETRICS_SPOOL"


class Run:
    def __init__(self, options: Options) -> None:
        self._created_ns = now_ns()
        self.options = options
        self.start_ns = self.end_ns = 0
        self.backends = present_backends()
        self.problems = Problems()
        self._folder = PrivateFolder()
        self.spool = self._folder.path
        self.sampling = Sampling(options, self.spool, self.problems)

    def recording(self, traced: Mapping[Backend, Recording]) -> Recording:
        recording = merge([self.sampling.read(self.start_ns, self.end_ns), *traced.values()])
        recording.start_ns, recording.end_ns = self.start_ns, self.end_ns
        recording.host = _host()
        for backend in self.backends:
            with self.problems.as_loss():
                backend.complete(recording, self.options, self.spool)
        self.problems.add_to(recording, self.sampling.devices)
        recording.notes += [
            f"Query mode reads counters only on Intel GPUs, so {backend.title} "
            "launches have times only. Use --mode stream for their counters."
            for backend, part in traced.items()
            if self.options.mode == "query"
            and not backend.reads_queries
            and row_count(part.launches)
        ]
        has_gpu = any(each.sampler_environment(Options()) is not None for each in self.backends)
        if not has_gpu and not recording.devices:
            absences = dict.fromkeys(filter(None, (each.absence() for each in all_backends())))
            recording.notes.append("Nothing was measured.\n" + "\n".join(absences))
        recording.setup_ns = self.start_ns - self._created_ns
        recording.drain_ns = now_ns() - self.end_ns
        return recording

    def close(self) -> None:
        with closing(self._folder):
            self.sampling.stop()


def _host() -> str:
    """The raw clock starts again at each boot. Hashed, since recordings get passed on."""
    return hashlib.sha256(Path("/proc/sys/kernel/random/boot_id").read_bytes()).hexdigest()[:16]
