"""The data of a model, as they were given: over all the entries, or variable by variable."""

from collections.abc import Mapping
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._arrays import Indices, Matrix
from .._inputs import as_array, shape_of
from .._labels import Coordinates, Labels
from .._space import Space
from ..errors import InputError, InputTypeError
from ._rows import Rows, as_rows, canonical, check_fit, check_space


class Table(NamedTuple):
    """Blocks of rows that are aligned with each other. A number stands for a constant block."""

    blocks: dict[Any, Rows | complex]
    keyed: bool  # True for one block per variable; False for a single block over all entries
    name: str

    @property
    def lead(self) -> Rows:
        """The block that gives the number of rounds, and their labels if there are any."""
        listed = [rows for rows in self.blocks.values() if isinstance(rows, Rows)]
        return next((rows for rows in listed if rows.labels), listed[0])

    @property
    def is_complex(self) -> bool:
        return any(np.iscomplexobj(_numbers(block)) for block in self.blocks.values())

    def take(self, rounds: slice | Indices) -> "Table":
        blocks = {k: b.take(rounds) if isinstance(b, Rows) else b for k, b in self.blocks.items()}
        return self._replace(blocks=blocks)

    def check(self, space: Space) -> None:
        if not self.keyed:
            check_space((self.lead.rounds, *self.lead.shape), space, self.name)
            if self.is_complex:
                for part, run in zip(space.parts, space.by_part(range(space.entries)), strict=True):
                    block = self.lead.matrix[:, run.start : run.stop]
                    if not part.complex and (not space.complex or abs(block.imag).sum()):
                        raise _not_real(self.name, part.name)
            return
        if not space.container:
            raise InputTypeError(
                f"`{self.name}` has rows for several variables, but the set has one: {space}."
            )
        for part, block in zip(space.parts, space.split(self.blocks, self.name), strict=True):
            name = space.named(self.name, part)
            if isinstance(block, Rows):
                check_fit((block.rounds, *block.shape), part.shape, name, "the variable")
            if np.iscomplexobj(_numbers(block)) and not part.complex:
                raise _not_real(name, part.name)

    def matrix(self, coordinates: Coordinates) -> Matrix:
        """The rows over the coordinates of a space that `check` has passed."""
        space, lead = coordinates.space, self.lead
        if self.keyed:
            entries = self._stacked(coordinates)
        else:
            entries = lead.with_columns(coordinates.meet(lead.columns)).matrix
        matrix = space.coordinates(entries)
        return canonical(matrix) if sp.issparse(matrix) and matrix is not lead.matrix else matrix

    def _stacked(self, coordinates: Coordinates) -> Matrix:
        space, columns = coordinates.space, []
        sparse = any(sp.issparse(_numbers(b)) for b in self.blocks.values())
        for k, block in enumerate(space.split(self.blocks, self.name)):
            shape = (self.lead.rounds, space.parts[k].entries)
            if isinstance(block, Rows):
                columns.append(block.with_columns(coordinates.meet_part(k, block.columns)).matrix)
            else:
                empty = sparse and not block
                columns.append(sp.csr_array(shape) if empty else np.broadcast_to(block, shape))
        if sparse:
            return sp.hstack(list(map(sp.csr_array, columns)), format="csr")
        return np.ascontiguousarray(np.hstack(columns))

    def __str__(self) -> str:
        texts = {key: _described(block) for key, block in self.blocks.items()}
        return "; ".join(f"{key}: {text}" if self.keyed else text for key, text in texts.items())


def as_table(data: Any, name: str) -> Table:
    if (keyed := _by_variable(data, name)) is None:
        return Table({0: as_rows(data, name, complex_ok=True)}, False, name)
    blocks: dict[Any, Any] = {}
    labels: Labels | None = None
    counts = {}
    for key, block in keyed.items():
        own = f"{name}[{key!r}]"
        if shape_of(block):
            rows = blocks[key] = as_rows(block, own, complex_ok=True).with_labels(labels)
            labels, counts[own] = labels or rows.labels, rows.rounds
        else:
            blocks[key] = as_array(block, own, complex_ok=True).item()
    if len(set(counts.values())) != 1:
        found = ", ".join(f"`{own}` has {count}" for own, count in counts.items())
        raise InputError(f"`{name}` must have one number of rows, but {found or 'has no rows'}.")
    return Table(blocks, True, name)


def _by_variable(data: Any, name: str) -> Mapping[Any, Any] | None:
    """The rows for each variable, unless the data are one table."""
    if isinstance(data, Mapping):
        return data
    if not isinstance(data, list | tuple) or not data:
        return None
    if _is_uneven(data):
        return dict(enumerate(data))
    if _is_uneven(data[0]):  # one list a round
        data = [dict(enumerate(row)) if isinstance(row, list | tuple) else row for row in data]
    if not isinstance(first := data[0], Mapping):
        return None
    for t, row in enumerate(data):
        if not isinstance(row, Mapping) or row.keys() != first.keys():
            found = list(row) if isinstance(row, Mapping) else type(row).__name__
            raise InputError(f"`{name}[{t}]` must have the keys {list(first)}, not {found}.")
    return {key: [row[key] for row in data] for key in first}


def _is_uneven(items: Any) -> bool:
    """Whether the items' shapes differ so that they must be one block for each variable."""
    if not isinstance(items, list | tuple):
        return False
    if not all(isinstance(item, Number) or hasattr(item, "shape") for item in items):
        return False
    shapes = {getattr(item, "shape", ()) for item in items}
    # Vectors of different lengths are more likely ragged rows.
    return len(shapes) > 1 and set(map(len, shapes)) != {1}


def _numbers(block: Rows | complex) -> Any:
    return block.matrix if isinstance(block, Rows) else block


def _described(block: Rows | complex) -> str:
    if not isinstance(block, Rows):
        return f"{block:g}"
    return f"shape {block.shape}, {'sparse' if sp.issparse(block.matrix) else 'dense'}"


def _not_real(name: str, variable: str) -> InputTypeError:
    return InputTypeError(
        f"`{name}` must be an array of real numbers where it meets the real variable {variable}."
    )
