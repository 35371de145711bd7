"""Keeps torch.profiler and our tracers apart: PTI and CUPTI each serve one client at a time."""

import sys
from collections.abc import Callable
from typing import Any

_MODULE = "torch.autograd.profiler"
_FIRST_STEP = "_prepare_profiler"  # every way to start torch.profiler goes through it


def is_torch_profiling() -> bool:
    return bool(getattr(sys.modules.get(_MODULE), "_is_profiler_enabled", False))


class TorchGuard:
    """Calls `make_way` before torch.profiler starts, even if torch is yet to be imported."""

    def __init__(self, make_way: Callable[[], None]) -> None:
        self._make_way = make_way
        self._usual: Any = None

    def install(self) -> None:
        self.find_spec()
        if not self._usual:
            sys.meta_path.insert(0, self)

    def remove(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        if self._usual:
            setattr(sys.modules[_MODULE], _FIRST_STEP, self._usual)
            self._usual = None

    def find_spec(self, *ignored: object) -> None:
        """Finds nothing. Importing torch goes on to further modules, and each brings us here."""
        module = sys.modules.get(_MODULE)
        if self._usual or not hasattr(module, _FIRST_STEP):
            return
        usual = self._usual = getattr(module, _FIRST_STEP)

        def prepare(*arguments: Any, **keywords: Any) -> Any:
            self._make_way()
            return usual(*arguments, **keywords)

        setattr(module, _FIRST_STEP, prepare)
