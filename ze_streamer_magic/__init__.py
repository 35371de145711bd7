"""Profile a notebook cell's GPU kernels: `%load_ext ze_streamer_magic`, then `%%gpumetrics`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from .collect.regions import region
    from .errors import GpuMetricsError
    from .profiler import last, profile
    from .result import Profile, compare, load

__all__ = ["GpuMetricsError", "Profile", "compare", "last", "load", "profile", "region"]

# Resolved on first use, so that loading the extension imports nothing heavy.
_MODULE_OF = {
    "GpuMetricsError": ".errors",
    "Profile": ".result",
    "compare": ".result",
    "last": ".profiler",
    "load": ".result",
    "profile": ".profiler",
    "region": ".collect.regions",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name], __name__), name)


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: "InteractiveShell") -> None:
    from . import magics

    magics.register(shell)


def unload_ipython_extension(shell: "InteractiveShell") -> None:
    from . import magics

    magics.unregister(shell)
