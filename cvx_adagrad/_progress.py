"""The progress bar of runs, sweeps and bounding boxes."""

import contextlib
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any


def progress_bar(items: Iterable[Any] | None, total: int | None, unit: str, shown: bool) -> Any:
    """A context manager that gives an iterable of `items` or, for None, an object with `update`.

    The bar is text, which needs no widgets in a notebook.
    """
    if not shown:
        return contextlib.nullcontext(SimpleNamespace(update=int) if items is None else items)
    from tqdm import tqdm

    return tqdm(items, total=total, unit=unit, delay=2)
