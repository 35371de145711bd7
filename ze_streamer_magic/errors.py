"""The package's exceptions. A message says what happened, why, and what to type."""


class GpuMetricsError(Exception):
    """Something could not be measured, read or written."""


class OptionError(GpuMetricsError, ValueError):
    """A bad option: the only failure that keeps the user's code from running."""
