"""The use of CVXPY by one thread at a time, without its warnings.

They tell of approximations that we undo and of inaccuracy that we check.
"""

import contextlib
import threading
from collections.abc import Iterator

from .._quiet import quietly

_LOCK = threading.RLock()  # CVXPY keeps global state while it compiles


@contextlib.contextmanager
def using_cvxpy() -> Iterator[None]:
    with _LOCK, quietly():
        yield
