"""Has IPython run the body of a `%%gpumetrics` cell as it runs any other.

A magic is a function that the cell calls. From there it cannot await, nor show a value or an error
as the cell would. So the shell is handed the body itself, with the first line made a comment, and
the profile goes around the step that executes it.
"""

import ast
import functools
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from tokenize import TokenError
from typing import Any, NamedTuple

from IPython.core.error import UsageError

from ..errors import GpuMetricsError
from ..interruptions import Interruptions
from .arguments import parse

_CALL = re.compile(r"get_ipython\(\)\.run_cell_magic\('gpumetrics', (.*)\)\n*")


class _Cell(NamedTuple):
    line: str
    body: str

    @classmethod
    def of(cls, transformed: str | None) -> "_Cell | None":
        """Recognises what IPython makes of a cell that starts with the magic."""
        match = _CALL.fullmatch(transformed or "")
        try:
            return cls(*ast.literal_eval(match[1])) if match else None
        except (SyntaxError, TypeError, ValueError):  # the call was typed, with expressions in it
            return None

    def as_typed(self) -> str:
        return f"%%gpumetrics {self.line}".rstrip() + f"\n{self.body}"

    def as_python(self, shell: Any) -> dict[str, Any]:
        """Arguments for `run_cell_async`. Every line keeps its number."""
        blank = re.match(r"(?:[^\S\n]*\n)*", self.body)[0]  # type: ignore[index]
        heading = f"# %%gpumetrics {self.line}".rstrip() + f"\n{blank}"
        try:
            return {"transformed_cell": heading + shell.transform_cell(self.body[len(blank) :])}
        except Exception as error:
            if isinstance(error, SyntaxError) and error.lineno:
                error.lineno += heading.count("\n")
            return {"transformed_cell": self.body, "preprocessing_exc_tuple": sys.exc_info()}


def intercept_cells(shell: Any) -> Callable[[], None]:
    """Returns the function that undoes it."""
    should_run_async, run_cell_async = shell.should_run_async, shell.run_cell_async

    def profiled_cell(keywords: dict[str, Any]) -> _Cell | None:
        # Another extension may have wrapped these wrappers, which then outlive an unload.
        loaded = shell.find_cell_magic("gpumetrics")
        return _Cell.of(keywords.get("transformed_cell")) if loaded else None

    def decide(raw_cell: str, **keywords: Any) -> Any:
        cell = profiled_cell(keywords)
        return should_run_async(raw_cell, **keywords | (cell.as_python(shell) if cell else {}))

    def run(raw_cell: str, *arguments: Any, **keywords: Any) -> Any:
        start = functools.partial(run_cell_async, raw_cell, *arguments, **keywords)
        cell = profiled_cell(keywords)
        return _run_cell(shell, cell, raw_cell, start) if cell else start()

    undo = ExitStack()
    undo.enter_context(_replaced(shell, "should_run_async", decide))
    undo.enter_context(_replaced(shell, "run_cell_async", run))
    return undo.close


def run_from_call(shell: Any, line: str, body: str) -> None:
    """For `run_cell_magic`, and under a magic such as `%%time` that executes the cell itself."""
    __tracebackhide__ = True
    cell = _Cell(line, body)
    # Without history, the shell would look for the semicolon in the calling cell.
    python = cell.as_python(shell)["transformed_cell"]
    silent = False
    with suppress(SyntaxError, TokenError):  # running the cell reports it
        silent = bool(shell.displayhook.semicolon_at_end_of_expression(python))
    with ExitStack() as muted:
        for name in ("_showtraceback", "show_usage_error"):  # the caller shows the error
            muted.enter_context(_replaced(shell, name, lambda *_: None))
        result = shell.run_cell(cell.as_typed(), silent=silent)
    if not result.success:
        raise result.error_before_exec or result.error_in_exec


async def _run_cell(shell: Any, cell: _Cell, raw_cell: str, start: Callable[..., Any]) -> Any:
    run_ast_nodes = shell.run_ast_nodes

    def run_nodes(nodes: list[ast.stmt], name: str, **keywords: Any) -> Any:
        execute = functools.partial(run_ast_nodes, cell_name=name, **keywords)
        result = keywords.get("result")
        if result and result.info.raw_cell is raw_cell:
            return _run_profiled(shell, cell, nodes, execute, result)
        return execute(nodes)

    with _replaced(shell, "run_ast_nodes", run_nodes):
        return await start(**cell.as_python(shell))


async def _run_profiled(
    shell: Any, cell: _Cell, nodes: list[ast.stmt], execute: Callable[..., Any], result: Any
) -> bool:
    """Like `run_ast_nodes`, it shows an error itself, and returns whether there was one."""
    try:
        # The first cell imports numpy here, which an interrupt would leave broken.
        with Interruptions() as loading:
            import_module("..profiler", __package__)
        if loading.happened:
            raise KeyboardInterrupt
        await _profile(shell, cell, nodes, execute, result)
    except GpuMetricsError as error:
        result.error_before_exec = refusal = UsageError(str(error))
        shell.show_usage_error(refusal)
    except KeyboardInterrupt:
        if result.success:
            result.error_in_exec = interrupt = KeyboardInterrupt()
            shell.showtraceback((KeyboardInterrupt, interrupt, None), exception_only=True)
    return not result.success


async def _profile(
    shell: Any, cell: _Cell, nodes: list[ast.stmt], execute: Callable[..., Any], result: Any
) -> None:
    from ..profiler import Measurement
    from .line_marks import CellLog, with_marks

    options, variable = parse(cell.line, shell.user_ns)
    lines = CellLog(cell.as_typed()) if options.lines else None
    if lines:
        nodes = with_marks(nodes)
    run = Measurement(options)
    try:
        run.start(lines)
        if run.interruptions.happened:
            raise KeyboardInterrupt
    except BaseException:
        run.abandon()
        raise
    completed = False
    try:
        try:
            run.interruptions.release()
            for remaining in reversed(range(options.repeat)):
                shown = {"interactivity": "none"} if remaining else {}
                if run.interruptions.happened or await execute(list(nodes), **shown):
                    break
            else:
                completed = True
        finally:
            # If an interrupt lands here, the outer clause still runs.
            run.interruptions.hold()
    finally:
        if variable:
            shell.user_ns[variable] = run.profile
        # An error waits for the work launched before it. An interrupt or a cancellation does not.
        error = result.error_before_exec or result.error_in_exec
        run.finish(failed=not completed, hurry=not (completed or isinstance(error, Exception)))
    if run.interruptions.happened:
        raise KeyboardInterrupt


@contextmanager
def _replaced(shell: Any, name: str, function: Callable[..., Any]) -> Iterator[None]:
    was_own, usual = name in vars(shell), getattr(shell, name)
    # ipykernel reads the signature to learn which arguments to pass.
    setattr(shell, name, functools.update_wrapper(function, usual))
    try:
        yield
    finally:
        if vars(shell).get(name) is function:
            if was_own:
                setattr(shell, name, usual)
            else:
                delattr(shell, name)
