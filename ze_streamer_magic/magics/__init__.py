"""`%%gpumetrics`, `%gpuinfo` and `%gputop`."""

import sys
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, no_var_expand

from .arguments import parser
from .cell import intercept_cells, run_from_call

_HELP = """Run the cell, and show the time and the hardware counters of each GPU kernel.

{usage}
$name and {{expression}} in an option take their values from the notebook. $$, {{{{ and }}}} give
the characters themselves. A word that starts with # begins a comment.
"""


@magics_class
class GpuMagics(Magics):
    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self.stop_intercepting = intercept_cells(shell)

    @no_var_expand
    @cell_magic
    def gpumetrics(self, line: str, cell: str) -> None:
        __tracebackhide__ = True
        run_from_call(self.shell, line, cell)

    gpumetrics.__doc__ = _HELP.format(usage=parser().format_help())

    @line_magic
    def gpuinfo(self, line: str) -> Any:
        """Show the GPUs, their metric groups, and what stands in the way of sampling them."""
        from ..inventory import inventory

        if line.partition("#")[0].strip():
            raise UsageError("%gpuinfo takes no options.")
        return inventory()

    @line_magic
    def gputop(self, line: str) -> Any:
        """Show each GPU's utilisation, clock, memory, power, temperature and processes, live.

        --interval SECONDS  time between readings (default 1)
        --once              show one reading, and end
        --stop              stop the live view
        """
        from .top import gputop

        return gputop(line)


def register(shell: Any) -> None:
    unregister(shell)
    shell.register_magics(GpuMagics(shell))


def unregister(shell: Any) -> None:
    manager = shell.magics_manager
    if magics := manager.registry.pop(GpuMagics.__name__, None):
        magics.stop_intercepting()
        if top := sys.modules.get(f"{__name__}.top"):
            top.stop()
        for kind, names in magics.magics.items():
            for name in names:
                manager.magics[kind].pop(name, None)
