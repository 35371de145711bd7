"""Runs the example kernels through the CUDA driver, which needs no framework or toolkit."""

import weakref
from pathlib import Path
from typing import Any

import numpy as np

from ..backends.cuda import BACKEND
from ..errors import GpuMetricsError
from .kernels import ExampleKernels, Floats


class CudaKernels(ExampleKernels):
    def __init__(self) -> None:
        from ..backends.cuda import binding, devices

        self._ffi, self._driver, self._check = binding.ffi, binding.driver(), devices.check
        devices.start_driver()
        gpu = devices.started_gpus()[0]
        context, self._module = self._ffi.new("void **"), self._ffi.new("void **")
        self._check(self._driver.cuDevicePrimaryCtxRetain(context, gpu.ordinal))
        self._context = context[0]
        self._call(
            "cuModuleLoadData", self._module, Path(__file__).with_name("kernels.ptx").read_bytes()
        )
        super().__init__(gpu.device.name, is_cpu=False)

    def wait(self) -> None:
        self._call("cuCtxSynchronize")

    def _upload(self, array: Floats) -> Any:
        address = self._ffi.new("uint64_t *")
        self._call("cuMemAlloc_v2", address, array.nbytes)
        weakref.finalize(self, self._driver.cuMemFree_v2, address[0])
        self._call("cuMemcpyHtoD_v2", address[0], self._ffi.from_buffer(array), array.nbytes)
        return np.uint64(address[0])

    def _download(self, buffer: Any, array: Floats) -> None:
        self._call("cuMemcpyDtoH_v2", self._ffi.from_buffer(array), int(buffer), array.nbytes)

    def _launch(
        self, name: str, groups: tuple[int, ...], group_size: tuple[int, ...], *arguments: Any
    ) -> None:
        function = self._ffi.new("void **")
        self._call("cuModuleGetFunction", function, self._module[0], name.encode())
        shape = (*groups, 1, 1)[:3] + (*group_size, 1, 1)[:3]
        values = [self._ffi.from_buffer(argument.tobytes()) for argument in arguments]
        nothing = self._ffi.NULL
        self._call("cuLaunchKernel", function[0], *shape, 0, nothing, values, nothing)

    def _call(self, function: str, *arguments: Any) -> None:
        """Leaves the thread's current context as it was, since a framework may rely on it."""
        self._check(self._driver.cuCtxPushCurrent_v2(self._context))
        result = getattr(self._driver, function)(*arguments)
        self._driver.cuCtxPopCurrent_v2(self._ffi.new("void **"))
        self._check(result)


def example_kernels(cpu: bool) -> ExampleKernels:
    if absence := "CUDA does not run on the CPU." if cpu else BACKEND.absence():
        raise GpuMetricsError(absence)
    return CudaKernels()
