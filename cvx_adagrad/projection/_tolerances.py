"""Every tolerance of the projection engine, with its reason. All are relative.

docs/solver.md derives the quantities that they bound.
"""

TINY = 1e-300  # added to a divisor that may be zero
SAFE = 1e-150  # between this and its inverse, a product of two numbers stays in range

# The verifier.
RESIDUAL = 1e-11
"""The backward error that passes. Adding up a million terms can itself cost 1e-13."""
ROUNDING = 1e-13
"""A backward error that no step improves. It passes even if Newton's last step was long."""
SETTLED = 1e-9
"""A Newton step this short shows that x is accurate, whatever the condition number."""
GAP = 1e-8
"""The duality gap that the residuals may hide. Multipliers of 1e8 or more never meet it."""
FLOOR = 1e-2
"""Each variable counts as at least this share of its natural size, as a true 0 has rounding."""
SHORT_MOVE = 1e-8
"""If no method can resolve so short a move, a feasible x this near y passes on its residuals."""
NAMED_SOLVER = 1e-3
"""Replaces the above for a named solver. The user sets its tolerance; this catches gross errors."""

# Newton's method, on data of size 1.
FIRST_SMOOTHING = 0.3
"""mu starts at this share of the residual."""
SMOOTHING_RATE = 0.2
"""mu's target is then this share of the residual, or about its square once that is less."""
FAST = 0.1
"""A step that reduces the residual to this share counts as fast convergence."""
QUADRATIC_FACTOR = 3.0
"""The factor on the squared residual in mu's target. After a good step, FAST is used instead."""
PROGRESS = 0.9
"""A step that leaves more than this share of the best merit has stalled."""
LEAST_SMOOTHING = 1e-15
"""mu stays above this, so that a weakly active row (s = z = 0) keeps a weight in the system."""
SMOOTHING_FLOOR = 1e-30
"""Stands for mu = 0. Its square can still be divided by."""
REGULARIZATION_RATE = 1e-3
"""The proximal terms are this share of the residual, between the next two bounds."""
MOST_REGULARIZATION = 1e-5
LEAST_REGULARIZATION = 1e-10
"""A row's weight is at most the inverse, so the factors are good to about 1e-6."""
STALLED_REGULARIZATION = 3e-15
"""The least regularisation when nearly dependent rows make convergence slow."""
LEAST_WEIGHT = 1e-40
"""A row's weight in the Newton system is never less, as it is divided by."""
NEGLIGIBLE = 1e-2
"""A dense update of the factors is left out if it is below this share of the regularisation."""
SUFFICIENT_DECREASE = 1e-3
"""Armijo's constant."""
MERIT_MEMORY = 0.7
"""Non-monotone line search: the merit may rise to this share of its last bound, to cross a kink."""
SHORT_STEP = 1e-3
"""A step, residual or multiplier below this is small beside the data."""
MAX_OBJECTIVE_SCALE = 1e6
"""The most that the objective is scaled up, beyond cond(H), to enlarge tiny multipliers."""
NORMAL_SHIFT = 1e-2
"""How far a y on the boundary is moved out along the normal, also to enlarge the multipliers."""
NEEDLESS_SMOOTHING = 1e-8
"""A mu below this moves x by about mu^2, which is rounding, so it drops to its minimum."""
DISPARITY = 1e60
"""The most by which a guessed size may differ from that of the other rows of its block."""
INHOMOGENEOUS_MARGIN = 1e6
"""How much smaller x may be than a constant such as the 1 in |w|^2 <= 1 * t suggests."""
CONVERGED = 2e-14
"""A residual at which Newton's method may stop."""
NEARLY_CONVERGED = 1e-9
"""Below this, a residual that has stopped falling is rounding, and the verifier decides."""
NEAR = 1e-4
"""An iterate with a smaller residual is good enough to rescale at and to restart from."""
NOISE = 1e-15
"""Entries of an answer below this are zero."""
UNMOVED = 5e-13
"""If a projection moves y by less than this, y itself is returned."""
FORCING = 1e-2
"""GMRES cuts the residual by this factor, or by the residual's own size once that is less."""
ROOT = 1e-2
"""A cone's scalar equation is solved to this share of mu, and at the end to rounding."""
LOOSE = 30.0
"""A row with more slack than this is scaled down, or its rounding would swamp the others."""
DRIFT = 30.0
"""The problem is scaled anew if the size of x has changed by this factor."""
UNEVEN = 1e3
"""Entries of x whose natural units differ by less than this share one."""
STIFF = 1e-9
"""A full metric with 1 / cond(H) below this is solved in its eigenbasis."""
LEAST_RCOND = 1e-100
WIDEST_GAP = 200
"""If 1 / cond(H) < LEAST_RCOND, ratios of consecutive weights are capped at 2 to this power."""

# Limits on work, which also keep every compiled loop finite.
NEWTON_STEPS = 150
STALLED_STEPS = 15
"""Newton steps in a row that may stall."""
RESMOOTHING = 4
"""mu is raised again after this many stalled steps."""
RESCALINGS = 10
STALLED_RESCALINGS = 2
NORMAL_PASSES = 8
TIE_PASSES = 30
BACKTRACKS = 20
ROOT_STEPS = 300
KRYLOV_STEPS = 300
PATH_STEPS = 400
PATH_RESTARTS = 2
PATH_BACKTRACKS = 6
REDUCTIONS = 3
LINKS = 12
"""The longest chain of rows through which an auxiliary variable gets its size from x."""

# Recovery.
CLARABEL = 1e-10
"""Clarabel's tolerance for feasibility and the gap. The next is that for infeasibility."""
CLARABEL_CERTIFICATE = 1e-12
CLARABEL_SLACK = 1e6
"""Inequalities farther away than this are scaled down for Clarabel."""
CERTIFICATE = 1e-12
"""The backward error allowed in a certificate that a set is empty or unbounded."""
RAY_SHARES = (1e-3, 1e-7, 1e-12)
"""Entries of a ray below one of these shares of the largest may be zeros."""

# The interior-point method.
START_PRIMAL_MARGIN, START_DUAL_MARGIN = 1e3, 1e2
"""The start allows for u and z this much larger than expected. Too small a start is very slow."""
DEPTH = 3.0
"""The start's slacks are this multiple of their rows' terms."""
UNIT_MU = 1e-14
"""Blocks are scaled to this mu, at which the cones solve their scalar equations to rounding."""
NEIGHBOURHOOD = 0.4
"""An iterate's s and z are within this factor of a centred pair."""
LAG = 1.5
"""The factor by which mu^2 may fall behind the residuals in one step."""
ODDS_FACTOR = 4.0
"""A step's odds, the share of the residuals removed over the share left, grow by this factor."""
LONGEST_ODDS = 300.0
"""The most by which one step divides the residuals."""
PATH_REGULARIZATION = 1e-15
"""The proximal terms, which change no row or column by more than its rounding."""

# Ties.
NULL_WEIGHT = 3e-5
"""The weight on H's null space, over H's least positive weight.

Extrapolation has a truncation error of its cube, and a rounding error of eps over it.
"""
LEAST_NULL_WEIGHT = 1e-9
"""Its minimum, over H's largest weight. A smaller one is lost in the rounding of a full H."""
SMOOTH = 5e-12
"""The error that extrapolating to a null weight of 0 may make."""
ROUGH = 1e-8
"""That error as a last resort, where the minimisers lie along a boundary and noise moves them."""
CONFIRMED = 1e-10
"""How far an extrapolated point may be from the minimiser that Newton's method finds from it."""
SHRINKAGES = (1e-5, 3e-7, 1e-8)
"""How far a degenerate set is shrunk. Extrapolation errs by the cube, and more on a thin slice."""
STAGES = (1e-8, 1e-6, 1e-4, 1e-3, 1e-2, 1e-1)
"""The shares of the way to y at which continuation stops."""
AMBIGUOUS_MULTIPLIER = (1e-14, 1e-6)
"""A curved block's multiplier in this range is neither clearly zero nor clearly positive."""
FACE_ERROR = 1e-6
"""The error in the directions of a face that was read off an extrapolated multiplier."""
SIGNIFICANT = 1e-7
"""A multiplier is significant above this share, and trusted if the dual residual is below it."""
TANGENT = 1e3
"""Multipliers this large show that the minimisers only touch a cone."""
FACE = 1e-9
"""A slack or a multiplier below this is zero, when a face is read off."""

# Kernels.
FEW_DIGITS = 1e-9
"""At a relative correction this small, the knapsack search shifts y and restarts from 0."""
DENSE_ROW = 10.0
"""A row with more entries than this times the root of the number of columns is dense, as in AMD."""
