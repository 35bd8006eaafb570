"""Sets of several variables, against their twins in one flat variable."""

import copy
import pickle
from pathlib import Path

import cvxpy as cp
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import cvx_adagrad as ca
from cvx_adagrad.losses import Expression, Function, Hinge, Linear, Logistic, Squared

matplotlib.use("agg")
DATA = Path(__file__).parents[1] / "data"
refused = (ca.InputError, ca.InputTypeError)
RNG = np.random.default_rng(0)
G, A = RNG.normal(size=(2, 30, 10))
Y = np.sign(RNG.normal(size=30))
SETS = {
    "box": lambda w, b, M: [cp.abs(w) <= 0.3, cp.abs(b) <= 1, M >= 0, M <= 1],
    "apart": lambda w, b, M: [w >= 0, cp.sum(w) == 1, cp.abs(b) <= 1, cp.norm(M, "fro") <= 1],
    "coupled": lambda w, b, M: [cp.norm(w) <= b, b + cp.norm1(M[0]) <= 1, cp.abs(M[1] - w) <= 0.2],
}
LEARNERS = {
    "diagonal": lambda K, **more: ca.AdaGrad(K, 0.3, **more),
    "full": lambda K, **more: ca.AdaGrad(K, 0.3, "full", 0.1, **more),
    "singular": lambda K, **more: ca.AdaGrad(K, "auto", eps=0, **more),
    "descent": lambda K, **more: ca.OnlineGradientDescent(K, 0.3, **more),
    "newton": lambda K, **more: ca.OnlineNewtonStep(K, 0.3, **more),
}


def cut(v, container=dict):
    lead = v.shape[:-1]
    parts = {"w": v[..., :3], "b": v[..., 3], "M": v[..., 4:].reshape((*lead, 2, 3), order="C")}
    return parts if container is dict else list(parts.values())


def flat(point):
    w, b, M = point.values() if isinstance(point, dict) else point
    return np.concatenate([w, b[..., None], M.reshape(*b.shape, 6)], axis=-1)


def twins(name="coupled", container=dict, solver=None):
    parts = {"w": cp.Variable(3, "w"), "b": cp.Variable(name="b"), "M": cp.Variable((2, 3), "M")}
    x, declared = cp.Variable(10), parts if container is dict else list(parts.values())
    return (
        ca.ConvexSet(declared, SETS[name](**parts), solver),
        ca.ConvexSet(x, SETS[name](**cut(x))),
    )


def close(a, b, tol=1e-9):
    np.testing.assert_allclose(a, b, rtol=0, atol=tol)


@pytest.mark.parametrize("container", [dict, list])
@pytest.mark.parametrize("name", SETS)
def test_the_set_matches_its_twin(name, container):
    (K, twin), y, weights, H = twins(name, container), 2 * G[0], abs(G[1]), G.T @ G
    point = cut(y, container)
    assert type(K.project(point)) is container is type(K.variable) is type(K.shape)
    close(flat(K.project(point, cut(weights, container))), twin.project(y, weights))
    for matrix in (H, H.tolist(), sp.csr_array(H), pd.DataFrame(H)):
        ours, theirs = K.explain(point, matrix), twin.explain(y, H)
        close(flat(ours.x), theirs.x)
        assert ours.binding == theirs.binding
    assert ours.x in K and point not in K
    assert K.support(point) == pytest.approx(twin.support(y))
    close(list(map(flat, K.bounding_box())), twin.bounding_box(), 1e-7)


def test_a_named_solver_and_attributes():
    K, twin = twins(solver="CLARABEL")
    close(flat(K.project(cut(G[0]), G.T @ G)), twin.project(G[0], G.T @ G), 1e-6)
    K = ca.ConvexSet((cp.Variable((2, 2), symmetric=True), cp.Variable(2, nonneg=True)))
    S, v = K.project(([[1, 2], [4, 1]], [-1, 1]))
    close([*S.ravel(), *v], [1, 3, 3, 1, 0, 1])


@pytest.mark.parametrize("container", [dict, list])
@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("name", SETS)
def test_steps_match_the_twin(name, learner, container):
    K, twin = twins(name, container)
    start = twin.project(A[0])
    ours = LEARNERS[learner](K, x0=cut(start, container))
    theirs = LEARNERS[learner](twin, x0=start)
    for g in G:
        close(flat(ours.step(cut(g, container))), theirs.step(g))
    close(ours.H if theirs.H.ndim == 2 else flat(ours.H), theirs.H)
    close(flat(ours.explain().x), theirs.x)
    close(flat(K.project(cut(A[1], container), ours.H)), twin.project(A[1], theirs.H))
    assert "w = [" in repr(ours) and "M of shape (2, 3)" in repr(ours)


@pytest.mark.parametrize("metric", ["diagonal", "full"])
@pytest.mark.parametrize("model", [Squared, Logistic, Hinge])
@pytest.mark.parametrize(
    "penalty",
    [
        lambda w, b, M: None,
        lambda w, b, M: 0.05 * cp.norm1(w) + 0.1 * cp.sum_squares(M),
        lambda w, b, M: 0.1 * cp.norm(w - M[0]),
    ],
)
def test_traces_match_the_twin(penalty, model, metric):
    K, twin = twins("box")
    ours = ca.run(ca.AdaGrad(K, 0.1, metric, 1, None, penalty(**K.variable)), model(cut(A), Y))
    r = penalty(**cut(twin.variable))
    theirs = ca.run(ca.AdaGrad(twin, 0.1, metric, 1, None, r), model(A, Y))
    for name in ("iterates", "gradients", "average"):
        close(flat(getattr(ours, name)), getattr(theirs, name))
    close(ours.regret(), theirs.regret(), 1e-7)
    close(ours.regret(ours.hindsight().x), ours.regret())
    close(ours.regret(cut(G[0])), theirs.regret(G[0]), 1e-7)
    close(ours.regret_bound(), theirs.regret_bound(), 1e-7)
    close(ours.to_frame(), theirs.to_frame(), 1e-7)
    assert ours.labels[2:6] == ["w[2]", "b", "M[0, 0]", "M[0, 1]"]


@pytest.mark.parametrize("container", [dict, list])
def test_every_source_of_gradients(container):
    K, twin = twins("box", container)
    rows, expected = [cut(g, container) for g in G], ca.run(ca.AdaGrad(twin, 0.3), G)
    sparse = {k: sp.csr_array(v.reshape(30, -1)) for k, v in cut(G).items()}
    sources = [
        G,
        rows,
        iter(rows),
        [(0.0, g) for g in rows],
        [lambda x, g=g: g for g in rows],
        lambda t, x: rows[t],
        Linear(G),
        Linear(sp.csr_array(G)),
        Linear(cut(G, container)),
        Linear(sparse if container is dict else list(sparse.values())),
        Function(lambda t, x: (G[t] @ flat(x), rows[t]), 30),
        Linear(rows),
        cut(G) if container is dict else tuple(rows),
    ]
    for source in sources:
        trace = ca.run(ca.AdaGrad(K, 0.3), source, 30)
        close(flat(trace.iterates), expected.iterates)
        close(flat(trace.learner.explain().x), expected.learner.x)
        close(trace.regret(linearized=True), expected.regret(linearized=True))


def test_a_tuple_of_two_gradients_is_not_a_loss_and_a_gradient():
    K = ca.ConvexSet([cp.Variable(), cp.Variable(2)])
    trace = ca.run(ca.AdaGrad(K, 1), [(5.0, [1.0, 2.0]), (7.0, (5.0, [1.0, 2.0]))])
    close(trace.losses, [np.nan, 7])
    close(np.column_stack(trace.gradients), [[5, 1, 2]] * 2)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, pd.DataFrame])
def test_a_number_gives_an_intercept(form):
    w, b, spare = cp.Variable(10), cp.Variable(), cp.Variable(2)
    K, ones = ca.ConvexSet({"b": b, "w": w, "spare": spare}), np.column_stack([A, np.ones(30)])
    stream = Squared({"w": form(A), "b": 1, "spare": 0}, Y)
    best = ca.run(ca.AdaGrad(K, 0.1), stream[5:]).hindsight().x
    close([*best["w"], best["b"]], np.linalg.lstsq(ones[5:], Y[5:])[0], 1e-7)
    best = ca.run(ca.AdaGrad(ca.ConvexSet([w, b]), 0.1), Squared([form(A), 1], Y)).hindsight().x
    close(np.append(*best), np.linalg.lstsq(ones, Y)[0], 1e-7)


@pytest.mark.parametrize("atom", [cp.square, cp.abs])
@pytest.mark.parametrize(
    "copied", [lambda K: K, copy.deepcopy, lambda K: pickle.loads(pickle.dumps(K))]
)
def test_an_expression_in_some_of_the_variables(copied, atom):
    (K, twin), a, y = twins(), cp.Parameter(3), cp.Parameter()
    ours, theirs = (
        ca.run(ca.AdaGrad(S, 0.1), Expression(atom(v["b"] + a @ v["w"] - y), {a: A[:, :3], y: Y}))
        for S, v in ((copied(K), K.variable), (twin, cut(twin.variable)))
    )
    close(flat(ours.iterates), theirs.iterates)
    assert not ours.gradients["M"].any()
    close(copied(ours).regret(), theirs.regret(), 1e-7)


def test_a_moving_set():
    w, b, cap = cp.Variable(2), cp.Variable(), cp.Parameter(value=1.0)
    K, seen = ca.ConvexSet({"w": w, "b": b}, [cp.abs(w) <= cap, cp.abs(b) <= 1]), []
    stream = Expression(cp.abs(b - 3) - cp.sum(w), rounds=3)
    trace = ca.run(ca.AdaGrad(K, 5), stream, callback=lambda t, x: seen.append(x["b"]))
    cap.value = 2.0
    close(seen, [0, 1, 1])
    close([trace.hindsight().loss, K.project({"w": [5, 5], "b": 0})["w"][0]], [0, 2])


def test_faults_are_named_and_change_nothing():
    (K, _), (listed, _), g = twins(), twins(container=list), cut(G[0])
    opt, short = ca.AdaGrad(K, 1), {"w": g["w"], "M": g["M"]}
    cases = [
        ("`g` lacks the key 'b'", lambda: opt.step(short)),
        ("lacks the key 'b' and has the unknown key 'c'", lambda: opt.step(short | {"c": 1.0})),
        ("`y` has the unknown key 'c'", lambda: K.project(g | {"c": 1})),
        ("`H` lacks the key 'b'", lambda: K.project(g, short)),
        ("`x0` lacks the key 'b'", lambda: ca.AdaGrad(K, 1, x0=short)),
        ("`x0` is outside", lambda: ca.AdaGrad(K, 1, x0=g)),
        ("round 1: `gradient` lacks the key 'b'", lambda: ca.run(opt, [short])),
        ("`G` lacks the key 'b'", lambda: ca.run(opt, Linear([short]))),
        ("must be a dict with the keys", lambda: opt.step(G[0])),
        (r"`g\['w'\]` has shape \(\)", lambda: opt.step(g | {"w": 1.0})),
        (r"`g\['M'\]` has shape \(3, 2\)", lambda: opt.step(g | {"M": g["M"].T})),
        (r"`g\['b'\]` must be finite", lambda: opt.step(g | {"b": np.nan})),
        (r"`g\['w'\]` must be an array of real", lambda: opt.step(g | {"w": 1j * g["w"]})),
        ("weight of b is negative", lambda: K.project(g, cut(abs(G[0])) | {"b": -1})),
        (r"a matrix of shape \(10, 10\)", lambda: K.project(g, np.eye(9))),
        ("has 2 items.* 3 variables", lambda: listed.project([g["w"], 1])),
        ("10 entries in all.*1 for an intercept", lambda: ca.run(opt, Logistic(A[:, :9], Y))),
        (r"`G\['b'\]` has 4", lambda: Linear(cut(G) | {"b": G[:4, 0]})),
        ("real numbers", lambda: ca.run(opt, Linear(1j * G))),
        ("variables alone", lambda: ca.run(opt, Expression(cp.sum(cp.Variable(3)), rounds=1))),
        ("any of the variables", lambda: ca.ConvexSet(K.variable, [cp.Variable() >= 0])),
    ]
    for message, fail in cases:
        with pytest.raises(refused, match=message):
            fail()
    close(flat(opt.step(g)), flat(ca.AdaGrad(K, 1).step(g)))


def test_points_are_copies():
    K, _ = twins("box")
    opt = ca.AdaGrad(K, 0.1)
    trace = ca.run(opt, Linear(G))
    for read in (lambda: opt.x, lambda: opt.H, lambda: trace.hindsight().x, lambda: trace.average):
        before = flat(read())
        read()["w"][:] = 7
        close(flat(read()), before)


def test_labels_are_kept_for_each_variable(tmp_path):
    w, b, a = cp.Variable(3), cp.Variable(), cp.Parameter(3)
    K = ca.ConvexSet({"w": w, "b": b}, [cp.norm(w) <= 1, cp.abs(b) <= 1])
    table = pd.DataFrame(G[:, :3], columns=list("pqr"))
    mixed = table[list("rpq")]
    opt, plain = ca.AdaGrad(K, 0.1), ca.AdaGrad(K, 0.1)
    ca.run(opt, Linear({"w": table, "b": 1}))
    assert opt.labels == list("pqrb")
    opt.save(tmp_path / "run")
    opt = ca.AdaGrad.load(tmp_path / "run", K)
    sources = [
        Linear({"w": mixed, "b": 1}),
        Expression(a @ w + b, {a: mixed}),
        [{"b": 1, "w": row} for _, row in mixed.iterrows()],
        Linear(table.assign(one=1.0)[["r", "one", "p", "q"]]),
    ]
    ca.run(plain, Linear({"w": G[:, :3], "b": 1}))
    for source in sources:
        trace = ca.run(opt, source)
        close(trace.iterates["w"], ca.run(plain, Linear({"w": G[:, :3], "b": 1})).iterates["w"])
    assert list(trace.to_frame().columns[:4]) == ["p", "q", "r", "one"]
    close(trace.regret(trace.labelled().sort_values()), trace.regret())
    with pytest.raises(ca.InputError, match="missing 'r'"):
        opt.step({"w": table.iloc[0].rename({"r": "s"}), "b": 1})
    y, H = {"w": 9 * table.iloc[0], "b": 0}, abs(table.iloc[1])
    close(K.project(y, {"w": H[::-1], "b": 1})["w"], K.project(y, {"w": H.values, "b": 1})["w"])


def test_variables_may_share_labels():
    long, short, r = cp.Variable(2), cp.Variable(2), cp.Parameter(2)
    K, table = (
        ca.ConvexSet({"long": long, "short": short}),
        pd.DataFrame([[1, -2]], None, ["p", "q"]),
    )
    stream = Expression(r @ (long - short), {r: table})
    trace = ca.run(ca.AdaGrad(K, 1), stream)
    assert trace.labels == ["long[p]", "long[q]", "short[p]", "short[q]"]
    both = ca.run(ca.AdaGrad(K, 1), pd.concat([table, -table], axis=1))
    pd.testing.assert_frame_equal(both.to_frame().iloc[:, :4], trace.to_frame().iloc[:, :4])
    close(both.gradients["short"], trace.gradients["short"])
    start = {"long": pd.Series(0, ["p", "q"]), "short": pd.Series(0, ["q", "p"])}
    with pytest.raises(ca.InputError, match="different orders"):
        ca.run(ca.AdaGrad(K, 1, x0=start), stream)


def test_columns_that_name_the_variables_are_aligned():
    K = ca.ConvexSet({"u": cp.Variable(), "v": cp.Variable()})
    trace = ca.run(ca.AdaGrad(K, 1), pd.DataFrame({"v": [1.0], "u": [2.0]}))
    assert trace.gradients == {"u": 2, "v": 1} == K.project(pd.Series({"v": 1, "u": 2}))


@pytest.mark.parametrize("metric", ["diagonal", "full"])
def test_checkpoints_and_copies(tmp_path, metric):
    (K, twin), path = twins(), tmp_path / "run"
    opt = ca.AdaGrad(K, 0.3, metric, 0.1)
    ca.run(opt, G[:5])
    opt.save(path)
    reordered = ca.ConvexSet(dict(reversed(K.variable.items())), K.constraints)
    others = [ca.AdaGrad.load(path, S) for S in (K, reordered)]
    others += [copy.copy(opt), copy.deepcopy(opt), pickle.loads(pickle.dumps(opt))]
    for g in G[5:10]:
        expected = opt.step(cut(g))
        for other in others:
            x = other.step(cut(g))
            close(flat({key: x[key] for key in expected}), flat(expected))
    w, b, M = K.variable.values()
    for wrong in ({"w": w, "c": b, "M": M}, {"w": M, "b": b, "M": w}, [w, b, M], twin.variable):
        with pytest.raises(
            ca.CheckpointError, match=r"holds a dict of w \(real, shape \(3,\)\), b"
        ):
            ca.AdaGrad.load(path, ca.ConvexSet(wrong))
    ca.AdaGrad(twin, 1).save(path)
    assert np.load(path)["cvx_adagrad_format"] == 1
    with pytest.raises(ca.CheckpointError, match="holds one variable"):
        ca.AdaGrad.load(path, K)


def test_a_checkpoint_refuses_a_reordered_list(tmp_path):
    u, v = cp.Variable(2, "u"), cp.Variable(2, "v")
    ca.AdaGrad(ca.ConvexSet([u, v]), 1).save(tmp_path / "run")
    assert ca.AdaGrad.load(tmp_path / "run", ca.ConvexSet([cp.Variable(2), v])).t == 0
    with pytest.raises(ca.CheckpointError, match="`K` has a list of v"):
        ca.AdaGrad.load(tmp_path / "run", ca.ConvexSet([v, u]))


def test_a_checkpoint_of_version_2_opens():
    """It was saved after one step from 0 with eta 1, eps 0 and the gradient z = 3 + 4i, b = 2."""
    K = ca.ConvexSet({"z": cp.Variable(complex=True), "b": cp.Variable()})
    opt = ca.AdaGrad.load(DATA / "several_v2.npz", K)
    close([*opt.x.values(), *opt.H.values()], [-0.6 - 0.8j, -1, 5, 2])


def test_plots_and_sweeps():
    u, v = cp.Variable(), cp.Variable()
    K = ca.ConvexSet({"u": u, "v": v}, [cp.abs(u) + cp.abs(v) <= 1])

    def experiment(metric):
        return ca.run(ca.AdaGrad(K, 0.3, metric), Linear(G[:, :2]), explain=True)

    table, traces = ca.sweep(experiment, {"metric": ["diagonal", "full"]}, n_jobs=1)
    close(table["regret"], [trace.regret() for trace in traces])
    for trace in traces:
        ax = ca.plots.path(trace)
        assert (ax.get_xlabel(), ax.get_ylabel()) == ("u", "v")
        close(ca.plots.iterates(trace).lines[1].get_ydata(), trace.iterates["v"])
        origin = {"u": 0, "v": 0}
        close(trace.plot(comparator=origin).lines[0].get_ydata(), trace.cumulative_losses)
    plt.close("all")
