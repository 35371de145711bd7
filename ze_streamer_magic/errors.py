"""The package's exceptions. A message says what happened, why, and what to type."""

import errno


class GpuMetricsError(Exception):
    """Something could not be measured, read or written."""


class OptionError(GpuMetricsError, ValueError):
    """A bad option: the only failure that keeps the user's code from running."""


def describe(error: Exception) -> str:
    """A note for the user about any failure of profiling, foreseen or not."""
    if isinstance(error, GpuMetricsError):
        return str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"Cannot write temporary files: {error.strerror}. "
            "Free some space, or set TMPDIR to another folder."
        )
    return f"Profiling failed: {type(error).__name__}: {error}\nRun: gpumetrics doctor"
