"""A context that serialises the use of CVXPY across threads, and silences its warnings.

The warnings concern approximations that we undo, and inaccuracy that we check ourselves.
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
