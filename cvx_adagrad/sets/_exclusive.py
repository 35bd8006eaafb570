"""The use of CVXPY by one thread at a time, without its warnings.

They tell of approximations that we undo and of inaccuracy that we check. `catch_warnings` would
hide other threads' warnings too, and can leave its filter in place when threads overlap.
"""

import contextlib
import threading
import warnings
from collections.abc import Iterator

import numpy as np

_LOCK = threading.RLock()  # CVXPY keeps global state while it compiles
_thread = threading.local()


class _InThisThread(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return getattr(_thread, "quiet", False)


class _AnyWarningOfOurs(Warning, metaclass=_InThisThread):
    """As a filter's category, matches each warning of the thread that is in `using_cvxpy`."""


_FILTER = ("ignore", None, _AnyWarningOfOurs, None, 0)


@contextlib.contextmanager
def using_cvxpy() -> Iterator[None]:
    with _LOCK, np.errstate(all="ignore"):
        filters, outer = warnings.filters, getattr(_thread, "quiet", False)
        filters.insert(0, _FILTER)  # type: ignore[attr-defined]
        _thread.quiet = True
        try:
            yield
        finally:
            _thread.quiet = outer
            with contextlib.suppress(ValueError):  # another thread may have reset the filters
                filters.remove(_FILTER)  # type: ignore[attr-defined]
