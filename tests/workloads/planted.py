"""The twelve kernels that sequence.c launches, and what the simulated GPU plants for each."""

from typing import NamedTuple


class Planted(NamedTuple):
    name: str
    groups: int
    duration_us: int
    active_pct: int
    stall_pct: int


KERNELS = (
    Planted("gather", 101, 30, 12, 70),
    Planted("gemm_qkv", 102, 800, 85, 10),
    Planted("scale", 103, 8, 20, 35),
    Planted("softmax", 104, 120, 45, 40),
    Planted("gemm_out", 105, 400, 78, 15),
    Planted("add", 106, 12, 15, 75),
    Planted("layer_norm", 107, 60, 35, 50),
    Planted("gemm_up", 108, 2000, 92, 5),
    Planted("gelu", 109, 45, 60, 20),
    Planted("gemm_down", 110, 1200, 88, 8),
    Planted("copy", 111, 20, 5, 80),
    Planted("reduce", 112, 200, 25, 55),
)

#: The value of FAKE_I915_KERNELS, as in `gpu(kernels=RULES)`.
RULES = ",".join(":".join(map(str, kernel[1:])) for kernel in KERNELS)
