"""AdaGrad under convex constraints, as a PyTorch optimiser. It needs the `torch` extra."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import cvxpy as cp
import numpy as np
import torch
from torch import Tensor

from ._arrays import Array, norm
from ._inputs import as_number, as_number_or_auto
from .errors import InputError, InputTypeError
from .learners import AUTO_EPS, descended
from .metrics import Diagonal
from .sets import ConvexSet, Projection

__all__ = ["AdaGrad"]

_NOT_OFFERED = ("weight_decay", "lr_decay", "maximize", "initial_accumulator_value")


class AdaGrad(torch.optim.Optimizer):
    """Diagonal AdaGrad, with each group's tensors projected onto its constraints in its metric.

    Without constraints it is ``torch.optim.Adagrad(initial_accumulator_value=eps**2, eps=0)``.

    Parameters
    ----------
    params : iterable of tensors, or of groups
        A group's "constraints" is a function that takes a CVXPY variable for each of its tensors,
        and returns a list or a dict of constraints. Its tensors are projected onto them when the
        group is added. Steps are then computed in float64 on the CPU, and rounded to each tensor's
        dtype, so a float32 tensor meets its constraints to about 1e-7.
    lr : float
        The step size. The default is 0.01.
    eps : float or "auto"
        eps^2 is added under the square root. "auto" is 1e-4 times the largest entry of a group's
        first non-zero gradient, and is then replaced by that number in the group.

    Notes
    -----
    In a group with constraints, a missing gradient counts as zero, so a joint constraint may
    still move its tensor, and a frozen tensor is refused. A step that raises changes nothing.
    `state_dict` holds no constraints, so declare them again before loading it.

    Examples
    --------
    >>> W = torch.nn.Parameter(torch.tensor([[3.0, 4.0], [0.0, 0.5]]))
    >>> opt = AdaGrad([{"params": [W], "constraints": lambda W: [cp.norm(W, axis=1) <= 1]}])
    >>> W.detach()
    tensor([[0.6000, 0.8000],
            [0.0000, 0.5000]])
    """

    def __init__(self, params: Iterable[Any], lr: float = 0.01, eps: float | str = "auto") -> None:
        # Kept out of the groups, as a `state_dict` cannot hold functions.
        self._sets: list[_Constrained | None] = []
        super().__init__(params, {"lr": lr, "eps": eps})

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add a parameter group, and project its tensors onto its "constraints", if it has any."""
        group = dict(param_group)
        constraints = group.pop("constraints", None)
        for key, value in group.items():
            if callable(value) or (key in _NOT_OFFERED and value):
                raise InputError(f"A group may set `constraints`, `lr` and `eps`, but not `{key}`.")
        super().add_param_group(group)
        try:
            _learning_rate(group)
            as_number_or_auto(group["eps"], "eps", zero_ok=True)
            own = None if constraints is None else _Constrained(group, constraints)
        except BaseException:
            self.param_groups.pop()
            raise
        self._sets.append(own)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take one step, and return the closure's loss if there is a closure.

        Raises
        ------
        InputError
            If a gradient is not finite.
        ProjectionError
            If a projection cannot be verified.
        """
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        plans: list[tuple[Any, ...]] = []
        for k, (group, own) in enumerate(zip(self.param_groups, self._sets, strict=True)):
            params, lr, eps = group["params"], _learning_rate(group), group["eps"]
            if "constraints" in group:
                raise InputError("`constraints` cannot be set on a group once it has been added.")
            gradients = [_gradient(p, k, j) for j, p in enumerate(params)]
            if eps == "auto":
                eps = AUTO_EPS * max(map(_peak, gradients), default=0.0) or "auto"
            if eps != "auto" and any(g is not None for g in gradients):
                proposal = own and own.propose(params, gradients, self.state, lr, eps)
                plans.append((group, gradients, lr, eps, own, proposal))
            elif own and own.has_parameters:  # stay put, unless the set has moved
                plans.append((group, gradients, lr, eps, own, (own.nearest(params), None)))
        for group, gradients, lr, eps, own, proposal in plans:
            group["eps"] = eps
            if own and proposal:
                own.commit(group["params"], self.state, *proposal)
                continue
            for p, g in zip(group["params"], gradients, strict=True):
                if g is not None:
                    _step_unconstrained(p, g, self.state[p], lr, eps)
        return loss

    def explain(self, group: int = 0) -> Projection:
        """Return the last `Projection` of the group at this position, with its multipliers."""
        if (own := self._sets[group]) is None:
            raise InputError(f"Group {group} has no constraints.")
        return own.projector.explain()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Load a `state_dict`. It holds no constraints, so this optimiser keeps its own."""
        super().load_state_dict(state_dict)
        groups = zip(self._sets, self.param_groups, state_dict["param_groups"], strict=True)
        for own, group, saved in groups:
            for p, key in zip(group["params"], saved["params"], strict=True):
                if key in state_dict["state"]:  # PyTorch has shared it, or rounded it to p's dtype
                    squares = state_dict["state"][key]["sum"]
                    place = ("cpu", torch.float64) if own else (p.device, _wide(_real(p).dtype))
                    self.state[p]["sum"] = squares.to(*place, copy=True)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_sets": self._sets}


class _Constrained:
    """A group's set. Flat vectors run over its tensors, with two numbers to a complex entry."""

    def __init__(self, group: dict[str, Any], constraints: Any) -> None:
        params = group["params"]
        if not callable(constraints):
            raise InputTypeError(
                "`constraints` must be a function of one CVXPY variable for each tensor, such as "
                f"`lambda W: [W >= 0]`, not {type(constraints).__name__}."
            )
        variables = [cp.Variable(tuple(p.shape), complex=p.is_complex()) for p in params]
        declared = constraints(*variables)
        K = ConvexSet(variables, [declared] if isinstance(declared, cp.Constraint) else declared)
        if group["eps"] == 0:
            K._geometry.check_singular_metric()
        self.projector, self._spans = K._projector(), K._space.spans
        self.has_parameters = bool(K.parameters)
        with torch.no_grad():
            self._write(params, self.nearest(params))

    def nearest(self, params: list[Tensor]) -> Array:
        return self.projector.without_regularizer(self._point(params))

    def _point(self, params: list[Tensor]) -> Array:
        if not all(p.requires_grad for p in params):
            raise InputError(
                "A frozen tensor in a group with `constraints` would be moved by them. Leave it "
                "out, and use its value as a constant."
            )
        x = self._flat([_real(p) for p in params])
        if not norm(x) < math.inf:
            raise InputError("The tensors of a group with `constraints` must be finite.")
        return x

    def propose(
        self,
        params: list[Tensor],
        gradients: list[Tensor | None],
        state: Any,
        lr: float,
        eps: float,
    ) -> tuple[Array, Array]:
        """The next point, and the next sums of squares."""
        g = self._flat(gradients)
        squares = self._flat([state.get(p, {}).get("sum") for p in params], eps * eps) + g * g
        H, x = Diagonal(np.sqrt(squares)), self._point(params)
        return self.projector.project(descended(x, lr, g, H), H), squares

    def commit(self, params: list[Tensor], state: Any, x: Array, squares: Array | None) -> None:
        self._write(params, x)
        for p, span in zip(params, self._spans, strict=True):
            if squares is not None:
                state[p]["sum"] = torch.from_numpy(squares[span].reshape(_real(p).shape))

    def _flat(self, tensors: list[Tensor | None], missing: float = 0.0) -> Array:
        flat = np.empty(self._spans[-1].stop)
        for tensor, span in zip(tensors, self._spans, strict=True):
            if tensor is None:
                flat[span] = missing
            else:
                whole = tensor.to_dense() if tensor.is_sparse else tensor
                whole = whole.float() if whole.dtype is torch.bfloat16 else whole
                flat[span] = whole.numpy(force=True).ravel()
        return flat

    def _write(self, params: list[Tensor], x: Array) -> None:
        for p, span in zip(map(_real, params), self._spans, strict=True):
            p.copy_(torch.from_numpy(x[span].reshape(p.shape)))


def _step_unconstrained(p: Tensor, g: Tensor, state: dict[str, Any], lr: float, eps: float) -> None:
    """An unconstrained step on p's device. Sums are at least float32, as half cannot hold eps^2."""
    p = _real(p)
    if "sum" not in state:
        state["sum"] = torch.full_like(p, eps * eps, dtype=_wide(p.dtype))
    squares = state["sum"]
    least = torch.finfo(squares.dtype).tiny  # keeps 0 / 0 at 0
    if g.is_sparse:
        at, g = tuple(g.indices()), g.values().to(squares.dtype)
        squares[at] = touched = squares[at] + g * g
        p[at] -= (lr * g / touched.clamp_min(least).sqrt_()).to(p.dtype)
    else:
        squares.addcmul_(g, g)
        roots = squares.sqrt() if eps * eps > least else squares.clamp_min(least).sqrt_()
        p.addcdiv_(g, roots, value=-lr)


def _gradient(p: Tensor, group: int, position: int) -> Tensor | None:
    """p's gradient as a real tensor, coalesced if sparse. Raises if a square is not finite."""
    if (g := p.grad) is None:
        return None
    if g.is_sparse and not g.is_complex():
        g = g.coalesce()
        values = g.values().reshape(-1).to(_wide(g.dtype))
    else:
        g = _real(g if g.layout is torch.strided else g.to_dense())
        g = g if g.dtype is _wide(g.dtype) else g.float()
        values = g if g.ndim == 1 else g.reshape(-1)
    if math.isfinite(values.dot(values).item()) or (values * values).isfinite().all():
        return g
    fault = (
        "NaN" if values.isnan().any() else f"an entry whose square is infinite in {values.dtype}"
    )
    raise InputError(
        f"The gradient of tensor {position} in group {group} holds {fault}. Nothing was changed."
    )


def _peak(g: Tensor | None) -> float:
    values = g.values() if g is not None and g.is_sparse else g
    return values.abs().max().item() if values is not None and values.numel() else 0.0


def _learning_rate(group: dict[str, Any]) -> float:
    lr = group["lr"]
    if type(lr) is float and 0 <= lr < math.inf:
        return lr
    return as_number(lr.item() if isinstance(lr, Tensor) else lr, "lr", zero_ok=True)


def _real(tensor: Tensor) -> Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _wide(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype is torch.float64 else torch.float32
