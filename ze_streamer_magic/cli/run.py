"""`gpumetrics run`: profiles a whole program, which keeps its streams, signals and exit status."""

import argparse
import os
import signal
import sys
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from ..errors import GpuMetricsError, OptionError, describe
from ..options import Options

# Each launcher's rank and number of ranks. torchrun comes first, as it may run under the others.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("PALS_RANKID", "PALS_LOCAL_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "gpumetrics run [options] -- PROGRAM [ARGUMENT ...]"
    parser.epilog = "Under mpirun, srun or torchrun, put {rank} in the name of the file to save."
    Options.add_arguments(parser, omit=("lines", "repeat", "explore"))
    parser.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def main(arguments: argparse.Namespace) -> int:
    command = arguments.program[arguments.program[:1] == ["--"] :]
    if not command:
        raise OptionError("Name a program, as in: gpumetrics run -- python train.py")
    rank, ranks = _rank()
    options = _with_destination(Options.from_arguments(arguments), rank, ranks)

    from ..collect.program import CannotExecute, record_program
    from ..result import Profile

    try:
        recording, status = record_program(command, options, meanwhile=_import_views)
    except CannotExecute as error:
        _tell(f"gpumetrics: {error}")
        return error.status
    recording.rank = rank
    profile = Profile(recording)
    if not options.quiet:
        try:
            from ..views.document import Remarks, text_lines

            heading = [f"Rank {rank}"] if ranks > 1 else []
            notes = text_lines(Remarks("note", profile.notes))
            _tell("\n".join([*heading, profile.to_text(options.top), *notes]))
        except Exception as error:  # the recording and the program's status must survive it
            _tell(f"gpumetrics: {describe(error)}")
    if options.save is not None:
        try:
            profile.save(options.save)
        except GpuMetricsError as error:
            _tell(f"gpumetrics: {error}")
            status = status or 1
    return _end_as_program_did(status)


def _tell(text: str) -> None:
    """In one write, so that the ranks' tables do not interleave."""
    with suppress(BrokenPipeError):
        print(f"{text}\n", end="", file=sys.stderr, flush=True)


def _rank() -> tuple[int | None, int]:
    for names in _LAUNCHERS:
        rank, ranks = (os.environ.get(name, "") for name in names)
        if rank.isdecimal() and ranks.isdecimal():
            return int(rank), int(ranks)
    return None, 1


def _with_destination(options: Options, rank: int | None, ranks: int) -> Options:
    if options.save is None:
        return options
    from ..views.export import check_destination

    if ranks > 1 and "{rank}" not in str(options.save):
        raise OptionError(
            f"All {ranks} ranks would write {options.save}. "
            "Put {rank} in the name, as in: --save run-{rank}.gpumetrics"
        )
    path = Path(str(options.save).replace("{rank}", str(rank or 0))).expanduser()
    check_destination(path)
    return replace(options, save=path)


def _import_views() -> None:
    """pandas takes longer to load than the table to compute, so it loads beside the program."""
    import_module("..views.text", __package__)


def _end_as_program_did(status: int) -> int:
    if status < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core of ours would replace its own
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return status
