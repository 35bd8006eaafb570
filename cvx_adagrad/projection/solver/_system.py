"""The linear system of a Newton step.

The step minimises du' P du / 2 + r_d @ du + sum of w (q @ (A du + r_p))^2 / 2, over the directions
q and weights w that the cones give; r_d and r_p are the dual and primal residuals. Then dz = sum of
w q q' (A du + r_p). Short rows q' A are added to P at once. Long ones would fill it, so they get a
row and column of their own.
"""

import numpy as np

from ..._arrays import Array, Indices
from ..._loops import axpy, copy, dot, fill
from ..._native import Index, Struct, Table, index, jit
from .. import _tolerances as tol
from .._form import LEAST_RUN, ConicForm, run_ends, runs, starts_of
from ..cones import Batch, Product, batch_of
from . import _ldl
from ._symbolic import Symbolic, pairs

_SHORT_ROW, _SHORT_DIRECTION = 3, 6  # entries


class System(Struct):
    starts: Index  # the scaled A by rows, with a unit row for each extra variable of the cones
    columns: Index
    run_ends: Index
    values: Array
    linear: int  # rows, each of which is its own direction
    diagonal: Array  # the scaled P: its diagonal, or else all of its visible part
    hessian: Table
    regularized: int  # columns from this one on have a proximal term
    direction_starts: Index  # the cones' directions, as sparse rows
    direction_rows: Index
    directions: Array  # and then the 1 that is a linear row's direction
    weights: Array
    extra: Array  # the extra variables that go with s
    factors: _ldl.Factors
    storage: Array  # of the factors, and then of the short rows
    hessian_start: int
    # Triples that make up the rows q' A: the places of a q, of an entry of A, and of the sum.
    products: Index
    product_runs: Index  # the same, and a count of consecutive entries of A
    diagonal_places: Index  # of each column, and then of each long row
    nodes: Index  # and their positions in the factors
    long: Index
    short: Index
    short_starts: Index
    short_nodes: Index
    pair_places: Index
    dual_residual: Array  # the right-hand side
    primal_residual: Array
    du: Array  # the solution; `moved` is A du + primal_residual
    dz: Array
    moved: Array
    x: Array
    along: Array  # per direction


def analyse(
    form: ConicForm, dense_metric: bool, v: Array, s: Array, z: Array
) -> tuple[System, list[Batch], Array]:
    """The system for this pattern, the batches that fill it, and the vector that they multiply."""
    A, cones, (m, n), visible = form.A, form.cones, form.A.shape, form.visible
    linear = cones.linear
    direction, row, extra = _directions(cones)
    count = linear + (direction[-1] + 1 if len(direction) else 0)
    size, lengths = n + extra, np.append(A.row_counts(), np.ones(extra, np.intp))
    starts, columns = starts_of(lengths), np.append(A.column, np.arange(n, size))

    # The entries of the rows q' A, and the one to which each product of q and A belongs.
    products = (linear + direction).repeat(lengths[row]) * size
    sources = runs(starts[row], lengths[row])
    products += columns[sources]
    keys, sums = np.unique(products, return_inverse=True)
    plain = starts[linear]
    owner = np.append(A.row[:plain], keys // size)
    column = np.append(A.column[:plain], keys % size)
    counts = np.bincount(owner, minlength=count)
    is_short = counts <= np.where(np.arange(count) < linear, _SHORT_ROW, _SHORT_DIRECTION)
    short, long = is_short.nonzero()[0], (~is_short).nonzero()[0]
    in_short, short_starts = is_short[owner], starts_of(counts[short])
    short_columns, long_columns = column[in_short], column[~in_short]
    long_nodes = size + np.arange(len(long)).repeat(counts[long])
    first, second = (short_columns[ends] for ends in pairs(short_starts))

    # Under a dense metric, a few long rows go after x, where their large weights do no harm.
    last = np.arange(visible if dense_metric else 0)
    if dense_metric and len(after := size + (long < linear).nonzero()[0]) <= visible:
        last = np.append(last, after)
    edges = np.append(first, long_columns), np.append(second, long_nodes)
    symbolic = Symbolic(size + len(long), size, edges, last, len(short_columns))
    places, each = np.empty(len(owner), np.intp), np.arange(size + len(long))
    places[in_short] = symbolic.spare_start + np.arange(len(short_columns))
    places[~in_short] = symbolic.place(long_columns, long_nodes)
    diagonal_places = symbolic.place(each, each)
    single, in_runs = _in_runs(
        np.append(np.full(plain, len(row)), np.arange(len(row)).repeat(lengths[row])),
        np.append(np.arange(plain), sources),
        np.append(places[:plain], places[plain:][sums]),
    )

    system = System(
        starts=index(starts),
        columns=index(columns),
        run_ends=run_ends(starts, columns),
        values=np.ones(len(columns)),
        linear=linear,
        diagonal=np.zeros(size),
        hessian=np.zeros((visible, visible) if dense_metric else (0, 0)),
        direction_starts=index(starts_of(np.bincount(direction))),
        direction_rows=index(row),
        directions=np.ones(len(row) + 1),
        weights=np.ones(count),
        extra=np.zeros(extra),
        factors=symbolic.factors,
        storage=symbolic.storage,
        hessian_start=diagonal_places[0],
        products=single,
        product_runs=in_runs,
        diagonal_places=index(diagonal_places),
        nodes=index(symbolic.position),
        long=index(long),
        short=index(short),
        short_starts=index(short_starts),
        short_nodes=index(symbolic.position[short_columns]),
        pair_places=index(symbolic.place(first, second)),
        dual_residual=np.zeros(size),
        primal_residual=np.zeros(m + extra),
        du=np.zeros(size),
        dz=np.zeros(m + extra),
        moved=np.zeros(m),
        x=np.zeros(size + len(long)),
        along=np.zeros(count),
    )
    vector = np.zeros(sum(cone.size for cone in cones.curved if cone.matrix_free))
    batches, at = [], np.array([linear, 0, linear, 0, 0])
    for cone in cones.curved:
        listed = cone.pattern()[0]
        sizes = (
            cone.dim,
            len(listed),
            listed[-1] + 1,
            cone.has_extra_variable,
            cone.dim * cone.matrix_free,
        )
        rows, entries, weights, extras, free = map(
            slice, at, at := at + cone.count * np.array(sizes)
        )
        newton = {"directions": system.directions[entries], "weights": system.weights[weights]}
        newton |= {"extra": system.extra[extras], "vector": vector[free]}
        batches.append(batch_of(cone, v[rows], s[rows], z[rows], **newton))
    return system, batches, vector


def _directions(cones: Product) -> tuple[Indices, Indices, int]:
    """Each entry's direction and row, over all cones; and the number of extra variables."""
    directions, rows, count, extra = [np.empty(0, np.intp)], [np.empty(0, np.intp)], 0, 0
    for cone, block in cones.curved_rows():
        (direction, coordinate), each = cone.pattern(), np.arange(cone.count)[:, None]
        directions.append((count + each * (direction[-1] + 1) + direction).ravel())
        rows.append(np.hstack([block, cones.size + extra + each])[:, coordinate].ravel())
        count += cone.count * (direction[-1] + 1)
        extra += cone.count * cone.has_extra_variable
    return np.concatenate(directions), np.concatenate(rows), extra


def _in_runs(factors: Indices, sources: Indices, targets: Indices) -> tuple[Index, Index]:
    """Split the triples into single ones and long consecutive runs, which vectorise."""
    breaks = (np.diff(factors) != 0) | (np.diff(sources) != 1) | (np.diff(targets) != 1)
    firsts = np.append(0, breaks.nonzero()[0] + 1)[: len(factors)]
    counts = np.diff(np.append(firsts, len(factors)))
    triples = np.column_stack([factors, sources, targets])
    long = counts >= LEAST_RUN
    in_runs = np.column_stack([triples[firsts[long]], counts[long]])
    return index(triples[~long.repeat(counts)].ravel()), index(in_runs.ravel())


@jit
def factor(system: System, dual_regularization: float, primal_regularization: float) -> None:
    """Assemble and factor the matrix, after the cones have set their directions and weights."""
    storage, q, values, weights = system.storage, system.directions, system.values, system.weights
    diagonal, least, nodes = system.diagonal, system.factors.least, system.nodes
    fill(storage, 0.0)
    for k in range(len(weights)):
        weights[k] = 1 / (1 / max(weights[k], tol.LEAST_WEIGHT) + dual_regularization)
    for i in range(len(system.hessian)):
        start = system.hessian_start + i * (len(system.factors.tail) + 1)
        copy(system.hessian[i, i:], storage[start:])
    for j in range(len(diagonal)):
        own = diagonal[j] + (primal_regularization if j >= system.regularized else 0.0)
        storage[system.diagonal_places[j]] = own
        least[nodes[j]] = own * tol.NOISE if j < len(system.hessian) else own
    for k in range(len(system.long)):
        j = len(diagonal) + k
        storage[system.diagonal_places[j]] = least[nodes[j]] = -1 / weights[system.long[k]]

    at = system.products
    for k in range(len(at) // 3):
        storage[at[3 * k + 2]] += q[at[3 * k]] * values[at[3 * k + 1]]
    at = system.product_runs
    for k in range(len(at) // 4):
        source = values[at[4 * k + 1] :]
        axpy(q[at[4 * k]], source[: at[4 * k + 3]], storage[at[4 * k + 2] :])
    entries, ends, pair = storage[len(storage) - len(system.short_nodes) :], system.short_starts, 0
    for k in range(len(system.short)):
        for p in range(ends[k], ends[k + 1]):
            weighted = weights[system.short[k]] * entries[p]
            for r in range(p, ends[k + 1]):
                storage[system.pair_places[pair]] += weighted * entries[r]
                pair += 1
    _ldl.factor(system.factors, tol.NEGLIGIBLE * min(dual_regularization, primal_regularization))


@jit
def solve(system: System) -> None:
    """Solve for `du`, `dz` and `moved`, given the two residuals."""
    x = system.x
    along = system.along
    primal_residual = system.primal_residual
    weights = system.weights
    nodes = system.nodes
    ends, rows, q = system.direction_starts, system.direction_rows, system.directions
    linear, du, dz, size = system.linear, system.du, system.dz, len(system.du)
    short, short_starts, short_nodes = system.short, system.short_starts, system.short_nodes
    entries = system.storage[len(system.storage) - len(short_nodes) :]
    copy(primal_residual[:linear], along)
    for k in range(len(ends) - 1):
        total = 0.0
        for e in range(ends[k], ends[k + 1]):
            total += q[e] * primal_residual[rows[e]]
        along[linear + k] = total
    for j in range(size):
        x[nodes[j]] = -system.dual_residual[j]
    for k in range(len(system.long)):
        x[nodes[size + k]] = -along[system.long[k]]
    for k in range(len(short)):
        weighted = weights[short[k]] * along[short[k]]
        for p in range(short_starts[k], short_starts[k + 1]):
            x[short_nodes[p]] -= weighted * entries[p]

    _ldl.solve(system.factors, x)

    for j in range(size):
        du[j] = x[nodes[j]]
    for k in range(len(system.long)):
        along[system.long[k]] = x[nodes[size + k]]
    for k in range(len(short)):
        total = along[short[k]]
        for p in range(short_starts[k], short_starts[k + 1]):
            total += entries[p] * x[short_nodes[p]]
        along[short[k]] = weights[short[k]] * total
    for i in range(linear):
        dz[i], system.moved[i] = along[i], along[i] / weights[i]
    fill(dz[linear:], 0.0)
    for k in range(len(ends) - 1):
        for e in range(ends[k], ends[k + 1]):
            dz[rows[e]] += q[e] * along[linear + k]
    for i in range(linear, len(system.moved)):
        total, start, end = primal_residual[i], system.starts[i], system.run_ends[i]
        if start < end:
            total += dot(system.values[start:end], du[system.columns[start] :])
        for p in range(end, system.starts[i + 1]):
            total += system.values[p] * du[system.columns[p]]
        system.moved[i] = total
