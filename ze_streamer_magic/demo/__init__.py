"""Three example kernels that run on the best device here, with or without a GPU.

kernels = example_kernels()
with profile():
    kernels.run()
kernels.check()
"""

from pathlib import Path

from ..errors import GpuMetricsError
from . import cuda, opencl
from .kernels import ExampleKernels, NoDevice, WrongResult

__all__ = ["RECORDING", "ExampleKernels", "NoDevice", "WrongResult", "example_kernels"]

RECORDING = Path(__file__).with_name("cpu.gpumetrics")  # a real run, for where nothing can run
# In order of preference. Each takes `cpu`, and raises `GpuMetricsError` if it has no device.
_INTERFACES = (cuda.example_kernels, opencl.example_kernels)


def example_kernels(*, cpu: bool = False) -> ExampleKernels:
    """Builds and warms up the kernels on a GPU, or else (or with `cpu`) on the CPU.

    Raises `NoDevice`, which says what to install.
    """
    causes = []
    for build in _INTERFACES:
        try:
            return build(cpu)
        except GpuMetricsError as error:
            causes.append(str(error))
    raise NoDevice("\n".join(["No device can run the example kernels.", *causes]))
