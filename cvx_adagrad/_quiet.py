"""Silence warnings in one thread.

`catch_warnings` would hide other threads' warnings too, and can leave its filter in place when
threads overlap.
"""

import contextlib
import threading
import warnings
from collections.abc import Iterator

import numpy as np

_thread = threading.local()


class _InThisThread(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return getattr(_thread, "quiet", False)


class _AnyWarningOfOurs(Warning, metaclass=_InThisThread):
    """As a filter's category, matches each warning of a thread that is in `quietly`."""


_FILTER = ("ignore", None, _AnyWarningOfOurs, None, 0)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Silence Python warnings and NumPy's floating-point errors in the calling thread."""
    with np.errstate(all="ignore"):
        filters, outer = warnings.filters, getattr(_thread, "quiet", False)
        filters.insert(0, _FILTER)  # type: ignore[attr-defined]
        _thread.quiet = True
        try:
            yield
        finally:
            _thread.quiet = outer
            with contextlib.suppress(ValueError):  # another thread may have reset the filters
                filters.remove(_FILTER)  # type: ignore[attr-defined]
