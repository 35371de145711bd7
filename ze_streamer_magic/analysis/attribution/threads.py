"""Keeps numpy's matrix products on one thread. Ours are over before many threads have woken."""

from contextlib import AbstractContextManager
from typing import Any

import numpy  # noqa: F401 (loads the library that is looked for)
from threadpoolctl import ThreadpoolController

# Any other kind shares its setting with the user's OpenMP code.
_OWN_POOLS = ThreadpoolController().select(threading_layer="pthreads")


def one_thread() -> AbstractContextManager[Any]:
    return _OWN_POOLS.limit(limits=1)
