"""The multipliers of a run's recorded rounds.

A projection computes multipliers for the compiled rows. They are stored in that form, without
their zeros, and are translated to the user's constraints only on request.
"""

import copy
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array
from ..errors import SizeLimitError
from ..sets import CompiledSet, Compiler, ConvexSet, flat_size, multipliers_by_round
from ._log import MultiplierRing
from ._player import Player

_BLOCK = 1 << 15  # numbers that are buffered before they are packed
_RING = 1 << 17  # the same for compiled rounds: the size of the ring buffer
_OVERHEAD = 24  # what Python's objects add to a round, in numbers
_ALLOWANCE = 1 << 25  # the memory limit in numbers, unless the iterates and gradients take more
_LARGEST_TABLE = 200_000_000  # numbers, zeros included
# A set with parameters has a compiled state for each of their values. These are kept alive up to
# this many numbers in all. After that, multipliers are translated as they are logged.
_HELD = 1 << 22
_STATE, _COMPILATION = 300, _HELD // 8  # the overheads of a state and of a recompilation
_NOTHING = np.empty(0)


class _FromRows:
    """Translates the compiled rows' multipliers into the constraints', as a flat vector.

    A copy compiles the set again, so it is valid only for a set without parameters.
    """

    def __init__(self, compiler: Compiler, compiled: CompiledSet | None = None) -> None:
        self._compiler, self._compiled = compiler, compiled
        self.copyable = not compiler.declaration.parameters

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._compiler,)

    def __call__(self, z: Array) -> Array:
        return (self._compiled or self._compiler.current()).flat_multipliers(z)


class _PackedRounds(NamedTuple):
    """Several rounds' multipliers, concatenated and stored as a bit mask and the non-zeros."""

    bits: np.ndarray
    values: Array
    lengths: np.ndarray
    units: Array  # what the vectors are to be multiplied by; NaN if there was no projection
    step_sizes: Array
    translators: list[_FromRows | None]

    @classmethod
    def of(cls, entries: list[Any]) -> "_PackedRounds":
        """From four items a round: the vector, its unit, the step size and the translator."""
        vectors, count = entries[::4], len(entries) // 4
        lengths = np.fromiter(map(len, vectors), np.intp, count)
        units, step_sizes = (np.fromiter(entries[k::4], float, count) for k in (1, 2))
        return cls(*_packed(np.concatenate(vectors)), lengths, units, step_sizes, entries[3::4])

    @property
    def numbers(self) -> int:
        return len(self.bits) // 8 + len(self.values) + 4 * len(self.units)

    def flat(self) -> Iterator[Array]:
        """Each round's flat multipliers, not yet multiplied by `units`."""
        whole = np.zeros(self.lengths.sum())
        whole[np.unpackbits(self.bits, count=len(whole)).view(bool)] = self.values
        vectors = np.split(whole, self.lengths.cumsum()[:-1])
        for z, translate in zip(vectors, self.translators, strict=True):
            yield z if translate is None else translate(z)

    def copyable(self) -> "_PackedRounds":
        if all(each is None or each.copyable for each in set(self.translators)):
            return self
        rounds = zip(self.flat(), self.units, self.step_sizes, strict=True)
        return _PackedRounds.of([item for each in rounds for item in (*each, None)])


class Multipliers:
    """The multipliers of a finished run. `blocks` is None if they exceeded the memory limit."""

    def __init__(self, blocks: list[_PackedRounds] | None, compiled: CompiledSet | None) -> None:
        self._blocks, self._compiled = blocks, compiled

    def __getstate__(self) -> dict[str, Any]:
        blocks = self._blocks and [block.copyable() for block in self._blocks]
        return {"_blocks": blocks, "_compiled": None, "_zeros": self._zeros}

    def of(self, K: ConvexSet, per_step_size: bool) -> Any:
        """The multipliers, laid out like K's constraints, with a row for each recorded round."""
        zeros, blocks = self._zeros or K._compiler.current().duals.zeros, self._blocks or []
        shape = sum(len(block.units) for block in blocks), flat_size(zeros)
        if self._blocks is None or math.prod(shape) > _LARGEST_TABLE:
            raise SizeLimitError(
                "The multipliers of this run take too much memory. Record fewer rounds, with a "
                "larger `every`."
            )
        if "_table" not in vars(self):
            table = np.zeros(shape)
            for row, flat in zip(table, (z for b in blocks for z in b.flat()), strict=True):
                row[: len(flat)] = flat
            self._table = table * np.concatenate([block.units for block in blocks])[:, None]
        table = self._table
        if per_step_size:
            table = table / np.concatenate([block.step_sizes for block in blocks])[:, None]
        return multipliers_by_round(K.constraints, zeros, table)

    @cached_property
    def _zeros(self) -> list[Any] | None:
        return copy.deepcopy(self._compiled.duals.zeros) if self._compiled else None


class MultiplierLog:
    """Collects multipliers during a run. It stays consistent wherever an interrupt occurs."""

    def __init__(self, player: Player) -> None:
        self._player, self._size = player, len(player.point())
        # One tuple, so that it is replaced atomically: the packed blocks, their counts of rounds
        # and of numbers, four items for each round not yet packed, and the rounds read from the
        # ring.
        self._state: tuple[list[_PackedRounds] | None, int, int, list[Any], int] = [], 0, 0, [], 0
        self._held = 0
        self._current: tuple[CompiledSet | None, _FromRows | None] = None, None
        self._ring: MultiplierRing | None = None
        self._room = _BLOCK

    def note(self) -> None:
        """Log the multipliers of the learner's last projection."""
        z, unit, translator = _NOTHING, math.nan, None
        if last := self._player.multipliers():
            z, unit, compiled, compiler = last
            known, translator = self._current
            if compiled is not known and (translator := self._hold(compiled, compiler)) is None:
                z = compiled.flat_multipliers(z)
        self._state[3].extend((z, unit, self._player.learner._step_size(), translator))
        self._room -= len(z) + _OVERHEAD
        if self._room <= 0:
            self.flush()

    def ring(self) -> MultiplierRing:
        """The ring buffer for compiled rounds. Call `flush` after them, before any `note`."""
        if self._ring is None:
            compiler = self._player.learner._projector.compiler
            self._current = (compiled := compiler.current()), _FromRows(compiler, compiled)
            size = len(compiled.form.b)
            rows = _RING // (size + 1) + 2
            self._ring = MultiplierRing(
                z=np.empty((rows, size)), units=np.empty(rows), step_sizes=np.empty(rows)
            )
        return self._ring

    def finish(self, recorded: int) -> Multipliers:
        """The multipliers of all `recorded` rounds. The last is logged now if it is missing."""
        self.flush()
        if self._state[1] < recorded:
            self.note()
            self.flush()
        return Multipliers(self._state[0], self._current[0])

    def _hold(self, compiled: CompiledSet, compiler: Compiler) -> _FromRows | None:
        """A translator that keeps this compiled state alive, or None past the memory limit."""
        known, form = self._current[0], compiled.form
        if known is not None:
            self._held += _STATE + len(form.A.value) + 4 * len(form.b)
            self._held += _COMPILATION * (compiled.duals is not known.duals)
            if self._held > _HELD:
                return None
        self._current = compiled, _FromRows(compiler, compiled)
        return self._current[1]

    def flush(self) -> None:
        (blocks, rounds, numbers, entries, taken), ring = self._state, self._ring
        new = [_PackedRounds.of(entries)] if entries else []
        if ring is not None and ring.count > taken:
            rows, taken = np.arange(taken, ring.count) % len(ring.z), ring.count
            lengths = np.full(len(rows), ring.z.shape[1])
            translators = [self._current[1]] * len(rows)
            columns = lengths, ring.units[rows], ring.step_sizes[rows], translators
            bits, values = _packed(ring.z[rows].ravel())
            new.append(_PackedRounds(bits, values, *columns))
        rounds += sum(len(block.units) for block in new)
        numbers += sum(block.numbers for block in new)
        fits = numbers <= max(_ALLOWANCE, 2 * self._size * rounds)
        blocks = blocks + new if blocks is not None and fits else None
        self._state, self._room = (blocks, rounds, numbers, [], taken), _BLOCK


def _packed(whole: Array) -> tuple[np.ndarray, Array]:
    kept = whole != 0
    return np.packbits(kept), whole.take(kept.nonzero()[0])
