"""CUPTI's PM sampling on one GPU, and the counter windows that come out of it."""

import threading
import time
from typing import Any

import numpy as np

from ...recording.model import Table, take
from ..base import now_ns
from .binding import CuptiError, call, constant, cupti, ffi, parameters, version
from .causes import HARDWARE_BUSY
from .counters import CounterSet
from .devices import Gpu

GROUP = "ComputeBasic"
# A larger buffer outlasts a longer pause of this process, but each cell waits for its allocation.
_BUFFERED_NS, _SAMPLE_BYTES, _LEAST_BUFFER_BYTES = 250_000_000, 10_000, 12 * 2**20
_SPARE_SLOTS = 64
_LONGEST_PERIODS = 16  # a window stretches when the clock that times it slows
_OVERFLOW = 8
_CLOCK_STEP_NS = 10_000  # CUPTI corrects its clock now and then, which is no loss
_BUSY_PATIENCE_S = 0.3  # another notebook's cell may just have ended
_FIRST_WITH_APPEND_MODE = 26
_WARP_THREADS = 32


class WindowStream:
    group = GROUP

    def __init__(self, gpu: Gpu, chip: str, counters: CounterSet, period_ns: int) -> None:
        self.period_ns, self.metrics = period_ns, counters.metrics
        self.notes: list[str] = []
        self._gpu, self._chip, self._counters = gpu, chip, counters
        self._warp_slots = gpu.attribute("MAX_THREADS_PER_MULTIPROCESSOR") // _WARP_THREADS
        self._buffer_bytes = max(_BUFFERED_NS // period_ns * _SAMPLE_BYTES, _LEAST_BUFFER_BYTES)
        self._last_end_ns = self._lost_ns = 0
        self._has_decoded = False
        self._image: Any = None
        self._release: threading.Thread | None = None
        self._start_once_free()

    def read(self) -> Table:
        samples = self._decode()
        if not samples:
            return {}
        start, end = self._edges(samples)
        counts = self._counters.evaluate(self._image, samples)
        # The first sample of a start begins long before it, and so does the first after a loss.
        is_sound = (end > start) & (end - start < _LONGEST_PERIODS * self.period_ns)
        is_sound[0] &= self._has_decoded
        self._has_decoded = True
        start, end, counts = start[is_sound], end[is_sound], take(counts, is_sound)
        if not len(end):
            return {}
        windows = self._counters.windows(counts, end - start, self._warp_slots)
        earlier_end = np.maximum.accumulate(np.r_[self._last_end_ns or start[0], end])
        gaps = start - earlier_end[:-1]
        self._lost_ns += int(gaps[gaps > _CLOCK_STEP_NS].sum())
        self._last_end_ns = int(earlier_end[-1])
        start = np.where(gaps > _CLOCK_STEP_NS, start, earlier_end[:-1])
        return take({"start_ns": start, "end_ns": end} | windows, end > start)

    def close(self) -> list[str]:
        """Giving the counters back takes longer than the table, so the caller does not wait."""
        self._release = threading.Thread(target=self._stop)
        self._release.start()
        if self._lost_ns:
            self.notes.append(
                f"{self._lost_ns / 1e6:,.1f} ms of samples were lost on {self._gpu.device.name}, "
                "because they came faster than they were read. A longer --period avoids that."
            )
        return self.notes

    def wait_until_released(self) -> None:
        if self._release:
            self._release.join()

    def _start_once_free(self) -> None:
        deadline = time.monotonic() + _BUSY_PATIENCE_S
        while True:
            try:
                return self._start()
            except CuptiError as error:
                if error.result != HARDWARE_BUSY or time.monotonic() > deadline:
                    raise

    def _start(self) -> None:
        self._sampler = call(
            "cuptiPmSamplingEnable", deviceIndex=self._gpu.ordinal
        ).pPmSamplingObject
        try:
            config = self._counters.config
            self._call(
                "cuptiPmSamplingSetConfig",
                configSize=len(config),
                pConfig=config,
                hardwareBufferSize=self._buffer_bytes,
                **self._trigger(),
                **self._append_mode(),
            )
            self._call("cuptiPmSamplingStart")
        except CuptiError:
            self._disable()
            raise
        self._decoded_ns, self._has_decoded = now_ns(), False
        self._slots = self._used_slots = 0

    def _stop(self) -> None:
        if self._sampler:  # a restart may have failed
            try:
                self._call("cuptiPmSamplingStop")
            finally:
                self._disable()

    def _disable(self) -> None:
        sampler, self._sampler, self._image = self._sampler, None, None
        call("cuptiPmSamplingDisable", pPmSamplingObject=sampler)

    def _trigger(self) -> dict[str, int]:
        """Turing and the A100 count a clock of their own, which runs about as fast as the SMs'."""
        kind, interval = "TIME", self.period_ns
        if self._chip.startswith(("TU", "GA100")):
            kind, interval = "SYSCLK", self.period_ns * self._gpu.attribute("CLOCK_RATE") // 10**6
        mode = constant(f"CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_{kind}_INTERVAL")
        return {"triggerMode": mode, "samplingInterval": interval}

    def _append_mode(self) -> dict[str, int]:
        """A full buffer then loses its oldest samples, and not all of them."""
        if version(cupti()) < _FIRST_WITH_APPEND_MODE:
            return {
                "structSize": ffi.offsetof(
                    "CUpti_PmSampling_SetConfig_Params", "hwBufferAppendMode"
                )
            }
        keep_latest = constant("CUPTI_PM_SAMPLING_HARDWARE_BUFFER_APPEND_MODE_KEEP_LATEST")
        return {} if self._chip.startswith("TU") else {"hwBufferAppendMode": keep_latest}

    def _decode(self) -> range:
        """Moves the hardware's samples to the image, and returns their places in it."""
        self._make_room()
        image = {"pCounterDataImage": self._image, "counterDataImageSize": len(self._image)}
        try:
            self._call("cuptiPmSamplingDecodeData", **image)
        except CuptiError as error:
            if error.result != _OVERFLOW:
                raise
            self._stop()  # nothing else brings an overflowed sampler back
            self._start()
            return range(0)
        first = self._used_slots
        self._used_slots = call("cuptiPmSamplingGetCounterDataInfo", **image).numCompletedSamples
        return range(first, self._used_slots)

    def _make_room(self) -> None:
        """CUPTI discards what does not fit, but a large image could delay the end of a cell."""
        earlier_ns, self._decoded_ns = self._decoded_ns, now_ns()
        due = (self._decoded_ns - earlier_ns) // self.period_ns
        most = self._buffer_bytes // _SAMPLE_BYTES * 3 // 2
        needed = min(due * 3 // 2 + _SPARE_SLOTS, most)
        if self._slots - self._used_slots >= needed:
            return
        if self._slots < min(needed * 3 // 2, most):
            self._slots = min(needed * 5 // 2, most)
            names = self._counters.c_names
            size = self._call(
                "cuptiPmSamplingGetCounterDataSize",
                pMetricNames=names,
                numMetrics=len(names),
                maxSamples=self._slots,
            ).counterDataSize
            self._image = ffi.from_buffer("uint8_t[]", np.empty(size, np.uint8))
        self._call(
            "cuptiPmSamplingCounterDataImageInitialize",
            counterDataSize=len(self._image),
            pCounterData=self._image,
        )
        self._used_slots = 0

    def _edges(self, samples: range) -> Any:
        function = "cuptiPmSamplingCounterDataGetSampleInfo"
        request = parameters(
            function,
            pPmSamplingObject=self._sampler,
            pCounterDataImage=self._image,
            counterDataImageSize=len(self._image),
        )
        edges, get_info = [], getattr(cupti(), function)
        for request.sampleIndex in samples:
            if result := get_info(request):
                raise CuptiError(function, result)
            edges.append((request.startTimestamp, request.endTimestamp))
        return np.array(edges, np.uint64).astype(np.int64).T

    def _call(self, function: str, **fields: Any) -> Any:
        return call(function, pPmSamplingObject=self._sampler, **fields)
