"""Python code that reproduces a counterexample."""

import inspect
import keyword
from collections.abc import Callable
from typing import Any

from .._arrays import peak
from .._space import Point, Space
from ._conversions import metric_of, users_metric
from ._faults import Counterexample, Fault
from ._numbers import decade, to_decimals

_TAKEN = {"np", "y", "H", "K", "got", "given", "expected", "gap", "len", "list", "set"}
_COPIES: dict[type, str] = {
    dict: "{{k: v.copy() for k, v in {}.items()}}",
    list: "[v.copy() for v in {}]",
}


def name_in_code(fn: Callable[..., Any]) -> str:
    """The function's own name, if it has one that is safe to write in code; otherwise ``fn``."""
    name = getattr(fn, "__name__", None)
    if not isinstance(name, str) or inspect.ismethod(fn):
        return "fn"
    return name if name.isidentifier() and not (keyword.iskeyword(name) or name in _TAKEN) else "fn"


def reproduction(example: Counterexample, space: Space, name: str) -> str:
    """Code that fails for as long as the function called `name` has this flat example's fault."""
    arguments = {"y": space.unflatten(example.y)}
    if example.H is not None:
        arguments["H"] = users_metric(space, example.H)
    lines = ["import numpy as np"]
    lines += [f"{key} = {_literal(value)}" for key, value in arguments.items()]
    copies = ", ".join(
        _COPIES.get(type(v), "{}.copy()").format(key) for key, v in arguments.items()
    )
    if example.fault is Fault.CHANGED_INPUT:
        lines += [f"given = [{copies}]", f"{name}(*given)"]
        lines.append(f"np.testing.assert_equal(given, [{', '.join(arguments)}])")
    else:
        lines += [f"got = {name}({copies})", *_assertions(example, space)]
    return "\n".join(lines)


def _assertions(example: Counterexample, space: Space) -> list[str]:
    places = [f"[{_key(p.key, k)}]" if space.container else "" for k, p in enumerate(space.parts)]

    def close(left: str, right: str, atol: float) -> str:
        return f"np.testing.assert_allclose({left}, {right}, rtol=0, atol={atol:.3g})"

    def close_to(point: str) -> list[str]:
        return [close(f"got{at}", f"{point}{at}", example.allowed) for at in places]

    got, expected, H = example.got, example.expected, example.H
    if example.fault is Fault.WRONG_SHAPE:
        return _shape_assertions(space, places)
    metric = metric_of(space, H)
    if expected is None or (metric.singular and example.fault in (Fault.RAISED, Fault.NAN)):
        return [f"assert np.isfinite(np.asarray(got{at})).all()" for at in places]
    # Three digits beyond the tolerance; the rest would be the solver's noise.
    rounded = space.unflatten(to_decimals(expected, 3 - decade(example.allowed)))
    definition = f"expected = {_literal(rounded)}"
    if H is None or got is None or not metric.singular:
        return [definition, *close_to("expected")]
    # Any member with the same H x is right.
    if peak(metric.range_part(got - expected)) < example.error:
        return close_to("K.project(got)")
    atol = peak(metric.apply(got - expected)) * example.allowed / example.error
    gaps = [f"np.asarray(got{at}) - expected{at}" for at in places]
    if H.ndim == 1:
        pairs = zip(places, gaps, strict=True)
        return [definition, *(close(f"H{at} * ({gap})", "0", atol) for at, gap in pairs)]
    lines = [definition, f"gap = H @ np.concatenate([{', '.join(gaps)}], axis=None)"]
    for part, rows in zip(space.parts, space.by_part(range(space.entries)), strict=True):
        if space.complex and not part.complex:  # only the real part matters to a real variable
            lines.append(f"gap.imag[{rows.start}:{rows.stop}] = 0")
    return [*lines, close("gap", "0", atol)]


def _shape_assertions(space: Space, places: list[str]) -> list[str]:
    lines = []
    if space.container is dict:
        lines.append("assert set(got.keys()) == set(y)")
    elif space.container:
        lines.append("assert len(got) == len(y)")
    for part, at in zip(space.parts, places, strict=True):
        kind = f"np.asarray(got{at}).dtype.kind in 'fiu{'c' * part.complex}'"
        lines.append(f"assert np.shape(got{at}) == {part.shape} and {kind}")
    return lines


def _key(key: Any, position: int) -> str:
    """Code for a dict key. Only str and int have a safe repr, so others are looked up in K."""
    return repr(key) if type(key) in (str, int) else f"list(K.shape)[{position}]"


def _literal(value: Point) -> str:
    if isinstance(value, dict):
        items = (f"{_key(key, k)}: {_literal(value[key])}" for k, key in enumerate(value))
        return "{" + ", ".join(items) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return f"np.array({value.tolist()!r})"
