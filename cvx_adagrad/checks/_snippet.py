"""Lines to paste that reproduce a counterexample."""

import inspect
import keyword
from collections.abc import Callable
from typing import Any

from .._arrays import Array, peak
from ..metrics import as_metric
from ._faults import Counterexample, Fault
from ._numbers import decade, to_decimals

_TAKEN = {"np", "y", "H", "K", "got", "given", "expected"}


def name_in_code(fn: Callable[..., Any]) -> str:
    """The function's own name, if it has one that is safe to write in code; otherwise ``fn``."""
    name = getattr(fn, "__name__", None)
    if not isinstance(name, str) or inspect.ismethod(fn):
        return "fn"
    return name if name.isidentifier() and not (keyword.iskeyword(name) or name in _TAKEN) else "fn"


def reproduction(example: Counterexample, name: str) -> str:
    """Code that fails for as long as the function called `name` has this fault."""
    arguments = {"y": example.y} | ({} if example.H is None else {"H": example.H})
    lines = ["import numpy as np"]
    lines += [f"{key} = {_literal(value)}" for key, value in arguments.items()]
    copies = ", ".join(f"{key}.copy()" for key in arguments)
    if example.fault is Fault.CHANGED_INPUT:
        lines += [f"given = [{copies}]", f"{name}(*given)"]
        lines.append(f"np.testing.assert_equal(given, [{', '.join(arguments)}])")
    else:
        lines += [f"got = {name}({copies})", *_assertions(example)]
    return "\n".join(lines)


def _assertions(example: Counterexample) -> list[str]:
    def close(left: str, right: str, atol: float) -> str:
        return f"np.testing.assert_allclose({left}, {right}, rtol=0, atol={atol:.3g})"

    got, expected, H, shape = example.got, example.expected, example.H, example.y.shape
    if example.fault is Fault.WRONG_SHAPE:
        return [f"assert np.shape(got) == {shape} and np.asarray(got).dtype.kind in 'fiu'"]
    metric = as_metric(H, shape)
    if expected is None or (metric.singular and example.fault in (Fault.RAISED, Fault.NAN)):
        return ["assert np.isfinite(np.asarray(got)).all()"]
    # Three digits beyond the tolerance; the rest would be the solver's noise.
    definition = f"expected = {_literal(to_decimals(expected, 3 - decade(example.allowed)))}"
    if H is None or got is None or not metric.singular:
        return [definition, close("got", "expected", example.allowed)]
    # Any member with the same H x is right.
    gap = (got - expected).ravel()
    if peak(metric.range_part(gap)) < example.error:
        return [close("got", "K.project(got)", example.allowed)]
    image = "H * np.asarray({})" if H.shape == shape else "H @ np.ravel({})"
    atol = peak(metric.apply(gap)) * example.allowed / example.error
    return [definition, close(image.format("got"), image.format("expected"), atol)]


def _literal(values: Array) -> str:
    return f"np.array({values.tolist()!r})"
