"""Makes a cell report its own lines, since tracing would slow every library that it calls."""

import ast
import builtins
from typing import Any

from ..collect.lines import LineLog

# No identifier looks like this, so it can clash with none of the user's.
_MARK = "<gpumetrics line>"
# Compilers such as Numba and torch.compile read a function's bytecode, so that stays as it is.
_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_LOOPS = ast.For | ast.AsyncFor | ast.While


class CellLog(LineLog):
    """Follows code that has been through `with_marks`."""

    def start(self) -> None:
        super().start()
        setattr(builtins, _MARK, self.mark)

    def stop(self) -> None:
        vars(builtins).pop(_MARK, None)
        super().stop()


def with_marks(statements: list[ast.stmt], loop: ast.stmt | None = None) -> list[ast.stmt]:
    marked = []
    for statement in statements:
        # After `continue`, what runs is the loop's own line, whose iterator may launch work.
        marked += [_mark(loop if loop and isinstance(statement, ast.Continue) else statement)]
        marked += [statement]
        if not isinstance(statement, _DEFINITIONS):
            _mark_inside(statement, loop)
    return marked


def _mark_inside(statement: Any, loop: ast.stmt | None) -> None:
    clauses = [*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    for clause in (statement, *clauses):
        for part in ("body", "orelse", "finalbody"):
            if block := getattr(clause, part, None):
                repeats = part == "body" and isinstance(clause, _LOOPS)
                setattr(clause, part, with_marks(block, clause if repeats else loop))
    if isinstance(statement, _LOOPS | ast.With | ast.AsyncWith) and not _only_counts(statement):
        statement.body.append(_mark(statement))


def _only_counts(statement: ast.stmt) -> bool:
    """Stepping through a range launches nothing, and the commonest loop is spared a mark."""
    match statement:
        case ast.For(iter=ast.Call(func=ast.Name(id="range"))):
            return True
    return False


def _mark(statement: ast.stmt) -> ast.stmt:
    call = ast.Call(ast.Name(_MARK, ast.Load()), [ast.Constant(statement.lineno)], [])
    return ast.fix_missing_locations(ast.copy_location(ast.Expr(call), statement))
