"""The example kernels' data, launch shapes and expected results, whatever interface runs them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import GpuMetricsError, OptionError

Floats = NDArray[np.float32]
_GROUP = 64  # work-items
_VECTOR = 4  # floats that a work-item takes at once
_CPU_ORDER, _GPU_ORDER = 512, 2048  # of the matrices
_ROWS, _COLUMNS = 2**14, 2**10  # 64 MiB an array, so that three outgrow the caches
_SCALE = 3


class NoDevice(GpuMetricsError):
    """Nothing here can run the example kernels."""


class WrongResult(GpuMetricsError):
    """A kernel computed something other than numpy does."""


class ExampleKernels(ABC):
    """Each of `gemm`, `triad` and `row_sums` makes one launch, and does not wait for it.

    A subclass builds kernels of those names for its interface, and then calls this `__init__`.
    """

    def __init__(self, device: str, is_cpu: bool) -> None:
        self.device, self.is_cpu = device, is_cpu
        self._order = order = _CPU_ORDER if is_cpu else _GPU_ORDER
        # With small whole numbers every sum is exact, in whatever order it is taken.
        random = np.random.default_rng(0)
        a, b = random.integers(-4, 5, (2, order, order), np.int8).astype(np.float32)
        x, y = random.integers(-4, 5, (2, _ROWS, _COLUMNS), np.int8).astype(np.float32)
        self._a, self._b, self._x, self._y = map(self._upload, (a, b, x, y))
        self._expected: dict[str, Callable[[], Floats]] = {
            "gemm": lambda: a @ b,
            "triad": lambda: x + _SCALE * y,
            "row_sums": lambda: x.sum(axis=1),
        }
        shapes = {"gemm": a.shape, "triad": x.shape, "row_sums": (_ROWS,)}
        self._outputs = {
            name: self._upload(np.full(shape, np.nan, np.float32)) for name, shape in shapes.items()
        }
        self.run(1)  # A first launch may still compile.

    def gemm(self) -> None:
        """A matrix product, which keeps the arithmetic units at work."""
        side = 8
        groups = self._order // (_VECTOR * side)
        arguments = self._a, self._b, self._outputs["gemm"], np.int32(self._order)
        self._launch("gemm", (groups, groups), (side, side), *arguments)

    def triad(self) -> None:
        """`x + 3 * y` over long arrays, which waits for memory."""
        groups = _ROWS * _COLUMNS // (_VECTOR * _GROUP)
        arguments = self._x, self._y, self._outputs["triad"], np.float32(_SCALE)
        self._launch("triad", (groups,), (_GROUP,), *arguments)

    def row_sums(self, groups: int = 1) -> None:
        """Sums a matrix's rows. One work-group leaves most of a device idle; 256 fill it."""
        if not (hasattr(groups, "__index__") and 1 <= groups <= _ROWS):
            raise OptionError(f"groups must be a whole number from 1 to {_ROWS}, not {groups!r}.")
        arguments = self._x, self._outputs["row_sums"], np.int32(_ROWS), np.int32(_COLUMNS)
        self._launch("row_sums", (groups,), (_GROUP,), *arguments)

    def run(self, rounds: int = 10) -> None:
        """Launches the three in turn, and waits for them."""
        for _ in range(rounds):
            self.gemm()
            self.triad()
            self.row_sums()
        self.wait()

    def check(self) -> None:
        """Raises `WrongResult` unless each kernel's latest output equals numpy's."""
        faults = []
        for name, compute in self._expected.items():
            expected = compute()
            actual = np.empty_like(expected)
            self._download(self._outputs[name], actual)
            if wrong := np.count_nonzero(actual != expected):
                faults.append(f"{name} in {wrong:,} of {expected.size:,} values")
        if faults:
            raise WrongResult(
                f"Wrong results on {self.device}: {', '.join(faults)}. "
                "Its driver or compiler may be at fault, so try a newer one."
            )

    def __repr__(self) -> str:
        return f"<gemm, triad and row_sums on {self.device}>"

    @abstractmethod
    def wait(self) -> None:
        """Returns once every launch has ended."""

    @abstractmethod
    def _upload(self, array: Floats) -> Any: ...

    @abstractmethod
    def _download(self, buffer: Any, array: Floats) -> None:
        """Waits for the launches first."""

    @abstractmethod
    def _launch(
        self, name: str, groups: tuple[int, ...], group_size: tuple[int, ...], *arguments: Any
    ) -> None: ...
