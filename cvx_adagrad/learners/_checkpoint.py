"""AdaGrad's state as a file of plain arrays. docs/checkpoints.md describes the format."""

import math
import os
import uuid
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._arrays import Array
from .._inputs import as_array, as_choice, as_number
from .._labels import Labels
from ..errors import CheckpointError
from ..metrics import HISTORIES, DiagonalHistory, FullHistory, History

VERSION = 1


class State(NamedTuple):
    x: Array  # in the variable's shape
    t: int
    eta: float
    metric: str
    history: History | None  # None while eps is still "auto"
    regularized: bool
    labels: Labels | None


def write(state: State, path: str | os.PathLike[str]) -> None:
    """Write beside the target and rename, so that the file is always whole."""
    arrays, history = state._asdict(), state.history
    del arrays["history"], arrays["labels"]
    if state.labels is not None:
        # Damage to the zip directory can hide the last members, so the optional one goes first.
        arrays = {"labels": np.bytes_(state.labels.to_json())} | arrays
    arrays |= {"cvx_adagrad_format": VERSION, "eps": math.nan if history is None else history.eps}
    if isinstance(history, DiagonalHistory):
        arrays["weights"] = history.metric.weights
    elif history is not None:
        arrays |= {"roots": history.roots, "basis": history.basis, "updates": history.updates}
    target = Path(path).resolve()
    target.parent.stat()  # so that a missing folder is named, rather than the partial file
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> State:
    with Path(path).open("rb") as file:
        try:
            # NumPy parses a header, and may stop reading, before zipfile would check the CRC.
            with zipfile.ZipFile(file) as members:
                if damaged := members.testzip():
                    raise ValueError(f"{damaged} fails its checksum")
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                version = int(archive["cvx_adagrad_format"])
                if version <= VERSION:
                    return _state(dict(archive))
        except MemoryError:
            raise
        except Exception as error:  # a damaged header can call on any decompressor, or parser
            raise CheckpointError(
                f"{path} is truncated, damaged or not a cvx_adagrad checkpoint: {error}"
            ) from error
    raise CheckpointError(
        f"{path} has the newer format version {version}, and this release reads up to version "
        f"{VERSION}. Upgrade cvx-adagrad."
    )


def _state(arrays: dict[str, np.ndarray]) -> State:
    x, eps = as_array(arrays["x"], "x"), float(arrays["eps"])
    metric = as_choice(str(arrays["metric"]), HISTORIES, "metric")
    history: History | None = None
    if not math.isnan(eps):
        eps = as_number(eps, "eps", zero_ok=True)
        if metric == "diagonal":
            history = DiagonalHistory(eps, as_array(arrays["weights"], "weights").reshape(x.size))
        else:
            roots = as_array(arrays["roots"], "roots")
            basis = as_array(arrays["basis"], "basis").reshape(len(roots), x.size)
            history = FullHistory(eps, roots, basis, int(arrays["updates"]))
    eta = as_number(arrays["eta"], "eta")
    labels = None
    if "labels" in arrays:
        labels = Labels.from_json(arrays["labels"].item(), "the checkpoint")
        if labels.shape not in (x.shape, (x.size,)):
            raise ValueError("its labels do not fit its point")
    return State(x, int(arrays["t"]), eta, metric, history, bool(arrays["regularized"]), labels)
