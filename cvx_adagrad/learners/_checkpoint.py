"""A learner's state as a file of plain arrays. docs/checkpoints.md describes the format."""

import json
import os
import re
import uuid
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, Indices
from .._inputs import as_array
from .._labels import Coordinates, Labels, joined
from .._space import Part, Space
from ..errors import CheckpointError, InputTypeError

VERSION = 2  # a state that fits version 1 is still written as version 1, for older releases
_CONTAINERS = {"dict": dict, "list": list, None: None}
_UNNAMED = re.compile(r"var\d+")  # CVXPY numbers such variables anew in each process
# The values of AdaGrad with a fixed eta and no variants. Each is a member of the archive.
_FIXED = {"eta", "metric", "eps"}
_DIAGONAL, _FULL = {"weights"}, {"roots", "basis", "updates"}
# The arrays whose last axis runs over the coordinates.
_OVER_COORDINATES = {"weights", "basis", "start", "pull", "gradient_sum"}


class State(NamedTuple):
    x: Array  # flat
    t: int
    regularized: bool
    labels: Labels | None
    family: str  # the learner's class
    values: dict[str, Any]  # what that class keeps
    attributes: dict[str, Any]  # what a subclass has added


def write(state: State, space: Space, path: str | os.PathLike[str]) -> None:
    """Write atomically: to a temporary file beside the target, which is then renamed."""
    arrays: dict[str, Any] = {"x": state.x, "t": state.t, "regularized": state.regularized}
    fixed = state.values.keys() <= _FIXED | _DIAGONAL | _FULL and state.family == "AdaGrad"
    if fixed := fixed and not state.attributes:
        arrays |= state.values
    else:
        learner = {"family": state.family, "values": _encoded(state.values, "state", arrays)}
        learner["attributes"] = _encoded(state.attributes, "attributes", arrays)
        arrays["learner"] = np.bytes_(json.dumps(learner))
    if not (fixed and space.plain):
        arrays["variables"] = np.bytes_(_described(space, state.labels))
    else:
        arrays["x"] = space.unflatten(state.x)
        if state.labels is not None:
            # Damage to the zip directory can hide the last members, so the optional one goes first.
            arrays = {"labels": np.bytes_(state.labels.to_json())} | arrays
    arrays["cvx_adagrad_format"] = 1 if fixed and space.plain else VERSION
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
    labels, values = state.labels, state.values.copy()
    if places != sorted(places):
        if state.attributes:
            raise CheckpointError(
                f"{path} holds {_summary(saved)}. Declare them in that order, as we cannot tell "
                "which of the learner's own attributes run over their entries."
            )
        values |= {name: values[name].take(order, -1) for name in _OVER_COORDINATES & values.keys()}
    if labels and space.container:
        labels = joined(space, [labels.parts[k] for k in places])
    return state._replace(x=state.x[order], labels=labels, values=values)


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
    x = as_array(arrays["x"], "x")
    if version == 1:
        space = Space.of_shape(x.shape)
        labels = _labels(arrays["labels"].item() if "labels" in arrays else None, space.parts[0])
    else:
        space, labels = _from_description(arrays["variables"].item())
    if "learner" in arrays:
        learner = json.loads(arrays["learner"].item())
        family, values = learner["family"], _decoded(learner["values"], arrays)
        attributes = _decoded(learner["attributes"], arrays)
    else:
        history = _DIAGONAL if arrays["metric"] == "diagonal" else _FULL
        names = _FIXED if np.isnan(arrays["eps"]) else _FIXED | history
        family, attributes = "AdaGrad", {}
        values = {k: arrays[k] if arrays[k].ndim else arrays[k].item() for k in sorted(names)}
    for name in _OVER_COORDINATES & values.keys():
        if name != "gradient_sum":  # which may have overflowed
            shape = (len(values["roots"]), x.size) if name == "basis" else x.size
            values[name] = as_array(values[name], name).reshape(shape)
    t, regularized = int(arrays["t"]), bool(arrays["regularized"])
    return State(x.reshape(space.size), t, regularized, labels, family, values, attributes), space


def _encoded(value: Any, name: str, arrays: dict[str, Any]) -> Any:
    """`value` for JSON, with its arrays moved to `arrays`. An object's one key gives its type."""
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        arrays[member := f"array_{len(arrays)}"] = value
        return {"array" if isinstance(value, np.ndarray) else "scalar": member}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) in (list, tuple):
        return {type(value).__name__: [_encoded(item, name, arrays) for item in value]}
    if type(value) is dict:
        pairs = ((_encoded(k, name, arrays), _encoded(v, k, arrays)) for k, v in value.items())
        return {"dict": list(pairs)}
    raise InputTypeError(
        f"A checkpoint cannot hold the learner's `{name}`, which has the type "
        f"{type(value).__name__}. Keep state in arrays, numbers and strings, or in lists, tuples "
        "and dicts of them."
    )


def _decoded(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind in ("array", "scalar"):
        return arrays[content] if kind == "array" else arrays[content][()]
    if kind == "dict":
        return {_decoded(k, arrays): _decoded(v, arrays) for k, v in content}
    return {"list": list, "tuple": tuple}[kind](_decoded(item, arrays) for item in content)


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
    """The index of each of the space's variables among the saved ones, by key or by position."""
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
        raise CheckpointError(f"{path} holds {_summary(saved)}, but `K` has {_summary(space)}.")
    return places


def _summary(space: Space) -> str:
    kinds = [f"{'complex' if p.complex else 'real'}, shape {p.shape}" for p in space.parts]
    if not space.container:
        return f"one variable ({kinds[0]})"
    each = ", ".join(f"{p.name} ({kind})" for p, kind in zip(space.parts, kinds, strict=True))
    return f"a {space.container.__name__} of {each}"
