"""Words CUPTI's error codes as causes, each with its fix."""

from .records import NEWEST_VERSION, OLDEST_VERSION

GET_EXTRA = "Run: pip install 'ze_streamer_magic[cuda]'"
NO_CUPTI = f"Cannot profile the NVIDIA GPU: its CUPTI library is missing.\n{GET_EXTRA}"
NO_DRIVER = (
    "Cannot use the NVIDIA GPU: its driver's libcuda.so.1 cannot be loaded.\n"
    "Check with nvidia-smi, and start a container with: --gpus all"
)
HARDWARE_BUSY, NO_PERMISSION, UNKNOWN_CHIP = 26, 35, 46
REFUSALS = {HARDWARE_BUSY, NO_PERMISSION, 33, 40, 41, 43, 44, 45}  # of every kind of sampling

_ADMINISTRATORS_ONLY = (
    "the driver allows only administrators to.\n"
    "Run: echo 'options nvidia NVreg_RestrictProfilingToAdminUsers=0' | "
    "sudo tee /etc/modprobe.d/nvidia-profiling.conf, and reboot. "
    "Or start the container with: --cap-add SYS_ADMIN"
)
_NO_SUPPORT = (
    "this GPU or its driver has no support for it.\n"
    "It takes a Turing GPU (T4, RTX 20) or later, and a driver for CUDA 12.6 or later."
)
_MISMATCH = (
    "CUPTI cannot work with this driver, which may be older than it.\n"
    "Update the driver, or for one whose nvidia-smi says CUDA 12, run: "
    "pip install nvidia-cuda-cupti-cu12"
)
_IN_VIRTUAL_GPU = (
    "profiling is turned off for this virtual GPU.\nAsk its administrator to allow it."
)
_CAUSES = {
    15: _MISMATCH,
    HARDWARE_BUSY: (
        "another program holds the counters, such as another notebook, another rank, Nsight or "
        "DCGM.\nLet it finish, or for DCGM run: dcgmi profile --pause"
    ),
    27: _NO_SUPPORT,
    33: _IN_VIRTUAL_GPU,
    NO_PERMISSION: _ADMINISTRATORS_ONLY,
    39: "another profiler is attached to this process, such as Nsight.\nRun it without that one.",
    40: _IN_VIRTUAL_GPU,
    41: "CUPTI does not work with confidential computing.\nUse a GPU on which that is off.",
    42: _NO_SUPPORT,
    43: "CUPTI does not do that on a MIG slice.\nUse a whole GPU.",
    44: "CUPTI does not do that with SLI.\nTurn SLI off.",
    45: "CUPTI does not do that under this WSL.\nUpdate Windows and the driver.",
    UNKNOWN_CHIP: (
        "this CUPTI does not know the chip.\nUpgrade the framework that brought it, or else run: "
        "pip install --upgrade 'ze_streamer_magic[cuda]'"
    ),
}

LOSSES = {
    "dropped": "CUPTI had no memory for {:,} records, so launches are missing.",
    "unreadable": "CUPTI could not hand over all records (error {}), so launches may be missing.",
    "displaced": (
        "Kernels were traced only until another profiler started, because CUPTI serves one at a "
        "time. Give each a run of its own."
    ),
    "stall-limit": "Stall sampling stopped at its limit, so later kernels have none.",
}
_TRACING_PROBLEMS = LOSSES | {
    "library": f"Cannot trace CUDA kernels: CUPTI cannot be loaded.\n{GET_EXTRA}",
    "stalls-lost": (
        "Some stall samples were lost, because they came faster than CUPTI read them. "
        "A longer --period avoids that."
    ),
    "stalls-unplaced": (
        "{}% of the stall samples are left out, because CUPTI knew no code for them: they fell in "
        "the driver's own kernels, or in code loaded since another profiler ran.\n"
        "For the latter, restart Python"
    ),
    "subscriber": (
        "Stalls are shown by offset alone, and only if the GPU was in use before: CUPTI hands "
        "kernel code to one client, and another, such as torch.profiler, has kept that place.\n"
        "Restart Python, and use --mode stalls first"
    ),
}


def cause_of(result: int, function: str = "CUPTI") -> str:
    """The rest of a sentence that begins "Cannot …: "."""
    return _CAUSES.get(result, f"{function} failed with error {result}.\nRun: gpumetrics doctor")


def tracing_problem(what: str, number: int) -> str:
    """The tap's short words for a failure, as a message."""
    if what == "version":
        return unknown_version(number)
    if what in ("tracing", "stalls"):
        failed = "trace CUDA kernels" if what == "tracing" else "sample stalls on the NVIDIA GPU"
        return f"Cannot {failed}: {cause_of(number)}"
    return _TRACING_PROBLEMS[what].format(number)


def unknown_version(version: int) -> str:
    oldest, newest = release_of(OLDEST_VERSION), release_of(NEWEST_VERSION)
    known = f"this release reads those of CUPTI {oldest} to {newest}"
    if version < OLDEST_VERSION:
        fix = "Upgrade the framework or toolkit that brought it to one for CUDA 12.6 or later."
    else:
        fix = "Run: pip install --upgrade ze_streamer_magic"
    return (
        f"Cannot profile with CUPTI {release_of(version)}: its records differ by version, and "
        f"{known}.\n{fix}"
    )


def release_of(version: int) -> str:
    """CUPTI numbered its versions from 1 until CUDA 13."""
    if version >= 130000:
        return f"{version // 10000}.{version // 100 % 100}"
    return {22: "12.4", 23: "12.5", 24: "12.6", 26: "12.8", 27: "12.9", 28: "12.9"}.get(
        version, f"version {version}"
    )
