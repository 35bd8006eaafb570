"""The PyTorch optimiser. `.ci/run` installs the CPU build, so that none of this skips there."""

import copy
import io

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import cvx_adagrad as ca

torch = pytest.importorskip("torch")
from cvx_adagrad.torch import AdaGrad  # noqa: E402

SHAPES = (3, 4), (3,), ()


def tensors(dtype=torch.float64, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(s, generator=generator, dtype=dtype).requires_grad_() for s in SHAPES]


def joint(W, b):
    return {"rows": cp.norm(W, axis=1) + cp.abs(b) <= 1, "sum": cp.sum(b) == 0.3}


def groups(params):
    return [{"params": params[:2], "constraints": joint}, {"params": params[2:], "lr": 0.05}]


def train(opt, seeds, scheduler=None):
    params = [p for group in opt.param_groups for p in group["params"]]
    for seed in seeds:
        for p, g in zip(params, tensors(params[0].dtype, seed), strict=False):
            p.grad = g.detach()
        opt.step()
        if scheduler:
            scheduler.step()
    return np.concatenate([p.detach().to(torch.complex128).numpy().ravel() for p in params])


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128, torch.float32])
@pytest.mark.parametrize("limits", [None, lambda *variables: []])
def test_it_is_pytorchs_adagrad_without_constraints(dtype, limits):
    ours = AdaGrad([{"params": tensors(dtype), "constraints": limits}], 0.3, eps=0.2)
    start = 0.2**2
    theirs = torch.optim.Adagrad(tensors(dtype), 0.3, initial_accumulator_value=start, eps=0)
    ends = [
        train(opt, range(1, 30), torch.optim.lr_scheduler.StepLR(opt, 7, 0.5))
        for opt in (ours, theirs)
    ]
    assert_allclose(*ends, rtol=0, atol=1e-5 if dtype is torch.float32 else 1e-13)


@pytest.mark.parametrize("eps", ["auto", 0.1, 0])
def test_a_group_follows_the_learner(eps):
    params, variables = tensors(), [cp.Variable(shape) for shape in SHAPES[:2]]
    K = ca.ConvexSet(variables, joint(*variables))
    start = K.project([p.detach().numpy().copy() for p in params[:2]])
    opt, learner = AdaGrad(groups(params), 0.3, eps), ca.AdaGrad(K, 0.3, eps=eps, x0=start)
    assert_allclose(train(opt, [])[:-1], learner.point, atol=1e-12)
    for seed in range(1, 9):
        learner.step([g.detach().numpy() for g in tensors(seed=seed)[:2]])
        assert_allclose(train(opt, [seed])[:-1], learner.point, atol=1e-10)
    assert opt.explain().binding == learner.explain().binding
    assert opt.param_groups[0]["eps"] == learner.eps


def test_limits_on_rows_take_the_kernel():
    W = torch.nn.Parameter(torch.randn(32, 8, generator=torch.Generator().manual_seed(0)))
    radii = np.linspace(0.5, 4, 32)
    opt = AdaGrad([{"params": [W], "constraints": lambda W: cp.norm(W, axis=1) <= radii}], 0.5, 0.1)
    before, g = W.detach().double().numpy(), np.random.default_rng(0).normal(size=(32, 8))
    W.grad, g = torch.tensor(g).float(), g.astype(np.float32).astype(float)
    opt.step()
    H, v = np.hypot(g, 0.1), cp.Variable(8)
    for row, radius, y, weights in zip(W.detach(), radii, before - 0.5 * g / H, H, strict=True):
        assert_allclose(row, ca.ConvexSet(v, [cp.norm(v) <= radius]).project(y, weights), atol=1e-6)
    assert opt.explain().route == "ball" and W.dtype is torch.float32


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
@pytest.mark.parametrize("way", ["state_dict", "deepcopy"])
def test_a_round_trip_continues(dtype, way):
    params, file = tensors(dtype), io.BytesIO()
    opt = AdaGrad(groups(params), 0.3)
    train(opt, range(1, 5))
    twin = copy.deepcopy(opt)
    if way == "state_dict":
        torch.save(opt.state_dict(), file)
        twin = AdaGrad(groups(own := tensors(dtype)), 9.0)
        with torch.no_grad():
            torch._foreach_copy_(own, params)
        twin.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert_allclose(train(twin, range(5, 9)), train(opt, range(5, 9)), atol=1e-10)


@pytest.mark.parametrize("limits", [None, lambda E: [cp.abs(E) <= 0.5]])
def test_sparse_gradients_equal_dense_ones(limits):
    layers = [torch.nn.Embedding(6, 2, sparse=sparse).double() for sparse in (True, False)]
    layers[1].load_state_dict(layers[0].state_dict())
    for layer in layers:
        opt = AdaGrad([{"params": layer.parameters(), "constraints": limits}], 0.3)
        for rows in ([1, 1, 4], [0], [4, 2]):

            def closure(layer=layer, opt=opt, rows=rows):
                opt.zero_grad()
                (loss := (layer(torch.tensor(rows)) - 1).square().sum()).backward()
                return loss

            assert opt.step(closure) > 0
    assert_allclose(*(layer.weight.detach() for layer in layers), atol=1e-14)


def test_missing_and_zero_gradients():
    params = tensors()
    opt = AdaGrad(groups(params), 0.3)
    start = train(opt, [])
    opt.step()
    params[0].grad = torch.zeros(3, 4).double()
    opt.step()
    assert (train(opt, []) == start).all() and opt.param_groups[0]["eps"] == "auto"
    params[0].grad = -params[0].detach()
    opt.step()
    assert train(opt, [])[-1] == start[-1] and params[1].sum().item() == pytest.approx(0.3)


@pytest.mark.parametrize("position", [0, 2])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "infinite")])
def test_a_bad_gradient_changes_nothing(position, value, message):
    params = tensors()
    opt, twin = AdaGrad(groups(params), 0.3), AdaGrad(groups(tensors()), 0.3)
    train(opt, [1])
    params[position].grad.view(-1)[0] = value
    with pytest.raises(ca.InputError, match=message):
        opt.step()
    assert_allclose(train(opt, [2]), train(twin, [1, 2]), rtol=0, atol=1e-13)


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ({"constraint": lambda W: [W >= 0]}, "not `constraint`"),
        ({"weight_decay": 0.1}, "not `weight_decay`"),
        ({"constraints": [1]}, "must be a function"),
        ({"constraints": lambda W: [W >= 1, W <= 0]}, "empty"),
        ({"lr": -1.0}, "`lr`"),
        ({"params": [torch.ones(2)], "constraints": lambda v: [v <= 0]}, "frozen"),
    ],
)
def test_a_bad_group_is_named_and_not_added(group, message):
    params = tensors()
    opt = AdaGrad(params[1:])
    with pytest.raises(ca.CvxAdaGradError, match=message):
        opt.add_param_group({"params": params[:1]} | group)
    assert len(opt.param_groups) == 1 and len(train(opt, [])) == 4


def test_a_set_that_moves_is_followed_without_gradients():
    v, cap = torch.ones(2, requires_grad=True), cp.Parameter(value=1.0)
    opt = AdaGrad([{"params": [v], "constraints": lambda v: [v <= cap]}])
    cap.value = 0.5
    opt.step()
    assert v.tolist() == [0.5, 0.5]
    opt.param_groups[0]["constraints"] = lambda v: [v <= 0]
    with pytest.raises(ca.InputError, match="once it has been added"):
        opt.step()
