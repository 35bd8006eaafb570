"""AdaGrad's state as a file of plain arrays. docs/checkpoints.md describes the format."""

import json
import math
import os
import re
import uuid
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._arrays import Array, Indices
from .._inputs import as_array, as_choice, as_number
from .._labels import Coordinates, Labels, joined
from .._space import Part, Space
from ..errors import CheckpointError
from ..metrics import HISTORIES, DiagonalHistory, FullHistory, History

VERSION = 2  # but one real variable is written as version 1, which every release reads
_CONTAINERS = {"dict": dict, "list": list, None: None}
_UNNAMED = re.compile(r"var\d+")  # CVXPY numbers such variables anew in each process


class State(NamedTuple):
    x: Array  # flat
    t: int
    eta: float
    metric: str
    history: History | None  # None while eps is still "auto"
    regularized: bool
    labels: Labels | None


def write(state: State, space: Space, path: str | os.PathLike[str]) -> None:
    """Write beside the target and rename, so that the file is always whole."""
    arrays, history = state._asdict(), state.history
    del arrays["history"], arrays["labels"]
    if not space.plain:
        arrays["variables"] = np.bytes_(_described(space, state.labels))
    else:
        arrays["x"] = space.unflatten(state.x)
        if state.labels is not None:
            # Damage to the zip directory can hide the last members, so the optional one goes first.
            arrays = {"labels": np.bytes_(state.labels.to_json())} | arrays
    arrays["cvx_adagrad_format"] = 1 if space.plain else VERSION
    arrays["eps"] = math.nan if history is None else history.eps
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


def read(path: str | os.PathLike[str], space: Space) -> State:
    """The state, with its variables in the order of the space."""
    state, saved = parse(path)
    if saved.plain and space.plain:
        if saved.shape != space.shape:
            raise CheckpointError(
                f"{path} holds points of shape {saved.shape}, but `K` has shape {space.shape}."
            )
        return state
    places = _places(saved, space, path)
    order: Indices = np.r_[tuple(saved.spans[k] for k in places)]
    history, labels = state.history, state.labels
    if isinstance(history, DiagonalHistory):
        history = DiagonalHistory(history.eps, history.metric.weights[order])
    elif history is not None:
        history = FullHistory(history.eps, history.roots, history.basis[:, order], history.updates)
    if labels and space.container:
        labels = joined(space, [labels.parts[k] for k in places])
    return state._replace(x=state.x[order], history=history, labels=labels)


def parse(path: str | os.PathLike[str]) -> tuple[State, Space]:
    """The state, and the space that it was saved in."""
    with Path(path).open("rb") as file:
        try:
            # NumPy parses a header, and may stop reading, before zipfile would check the CRC.
            with zipfile.ZipFile(file) as members:
                if damaged := members.testzip():
                    raise ValueError(f"{damaged} fails its checksum")
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                version = int(archive["cvx_adagrad_format"])
                if version <= VERSION:
                    return _state(dict(archive), version)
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


def _state(arrays: dict[str, np.ndarray], version: int) -> tuple[State, Space]:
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
    if version == 1:
        space = Space.of_shape(x.shape)
        labels = _labels(arrays["labels"].item() if "labels" in arrays else None, space.parts[0])
    else:
        space, labels = _from_description(arrays["variables"].item())
    x, t, regularized = x.reshape(space.size), int(arrays["t"]), bool(arrays["regularized"])
    return State(x, t, eta, metric, history, regularized, labels), space


def _labels(text: str | None, part: Part) -> Labels | None:
    labels = None if text is None else Labels.from_json(text, "the checkpoint")
    if labels and labels.shape not in (part.shape, (part.entries,)):
        raise ValueError("its labels do not fit its point")
    return labels


def _described(space: Space, labels: Labels | None) -> str:
    parts = [
        {"name": p.name, "shape": p.shape, "complex": p.complex, "labels": own and own.to_json()}
        for p, own in zip(space.parts, Coordinates(space, labels).parts, strict=True)
    ]
    return json.dumps({"container": space.container and space.container.__name__, "parts": parts})


def _from_description(text: str) -> tuple[Space, Labels | None]:
    described = json.loads(text)
    listed = described["parts"]
    parts = [Part(k, p["name"], tuple(p["shape"]), p["complex"]) for k, p in enumerate(listed)]
    coordinates = Coordinates(Space(parts, _CONTAINERS[described["container"]]))
    for k, part in enumerate(parts):
        coordinates.meet_part(k, _labels(listed[k]["labels"], part))
    return coordinates.space, coordinates.labels


def _places(saved: Space, space: Space, path: str | os.PathLike[str]) -> list[int]:
    """Where each of the space's variables is among the saved ones: by key, or else by position."""
    names, places = [part.name for part in saved.parts], list(range(len(saved.parts)))
    fits = saved.container is space.container and len(saved.parts) == len(space.parts)
    if fits and space.container is dict:
        fits = set(names) == {part.name for part in space.parts}
        places = [names.index(part.name) for part in space.parts if fits]
    for k, part in zip(places, space.parts, strict=False):
        old = saved.parts[k]
        named = space.container and not any(_UNNAMED.fullmatch(p.name) for p in (old, part))
        same = (old.shape, old.complex) == (part.shape, part.complex)
        fits = fits and same and not (named and old.name != part.name)
    if not fits:
        raise CheckpointError(f"{path} holds {_told(saved)}, but `K` has {_told(space)}.")
    return places


def _told(space: Space) -> str:
    kinds = [f"{'complex' if p.complex else 'real'}, shape {p.shape}" for p in space.parts]
    if not space.container:
        return f"one variable ({kinds[0]})"
    each = ", ".join(f"{p.name} ({kind})" for p, kind in zip(space.parts, kinds, strict=True))
    return f"a {space.container.__name__} of {each}"
