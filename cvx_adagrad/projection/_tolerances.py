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
"""A Newton step this short says that x is right, whatever the condition number."""
GAP = 1e-8
"""The duality gap that the residuals may hide. Multipliers of 1e8 or more never meet it."""
FLOOR = 1e-2
"""The share of its natural size that a variable counts as having, as 0 comes out as rounding."""
NAMED_SOLVER = 1e-3
"""All of the above for a named solver, whose tolerance is the user's affair unless it is gross."""

# Newton's method, on data of size 1.
FIRST_SMOOTHING = 0.3
"""mu starts at this share of the residual."""
SMOOTHING_RATE = 0.2
"""mu then aims at this share of it, or at about its square once that is less."""
FAST = 0.1
"""A step that leaves this share of the residual is a good one."""
CAUTION = 3.0
"""The factor on that square; after a good step, it is FAST."""
PROGRESS = 0.9
"""A step that leaves more than this share has stalled."""
LEAST_SMOOTHING = 1e-15
"""mu stays above this, so that a row on the fence is never wholly ignored."""
SMOOTHING_FLOOR = 1e-30
"""Stands for mu = 0. Its square can still be divided by."""
REGULARIZATION_RATE = 1e-3
"""The proximal terms are this share of the residual, between the next two bounds."""
MOST_REGULARIZATION = 1e-5
LEAST_REGULARIZATION = 1e-10
"""A row's weight is at most the inverse, so the factors are good to about 1e-6."""
STALLED_REGULARIZATION = 3e-15
"""How far it may fall when nearly dependent rows make convergence slow."""
LEAST_WEIGHT = 1e-40
"""A row's weight in the Newton system is never less, as it is divided by."""
NEGLIGIBLE = 1e-2
"""A dense update of the factors is left out if it is below this share of the regularisation."""
SUFFICIENT_DECREASE = 1e-3
"""Armijo's constant."""
MERIT_MEMORY = 0.7
"""A step may raise the merit up to this share of the last bound, which lets it cross a kink."""
SHORT_STEP = 1e-3
"""A step, residual or multiplier below this is small beside the data."""
ZOOM = 1e6
"""How much the objective may be magnified, beyond what cond(H) asks, to make multipliers clear."""
NUDGE = 1e-2
"""How far a y on the boundary is moved out along the normal, to the same end."""
NEEDLESS_SMOOTHING = 1e-8
"""Such a mu moves x by its square, which is rounding."""
DISPARITY = 1e60
"""The most by which a guessed size may differ from that of the rows that it goes with."""
CONVERGED = 2e-14
"""A residual at which Newton's method may stop."""
NEARLY_CONVERGED = 1e-9
"""Below this, a residual that has stopped falling is rounding, and the verifier decides."""
NEAR = 1e-4
"""Below this, an iterate is worth scaling for and going on from."""
NOISE = 1e-15
"""Entries of an answer below this are zero."""
UNMOVED = 5e-13
"""A projection that moves y by less leaves it alone."""
FORCING = 1e-2
"""GMRES cuts the residual by this factor, or by the residual's own size once that is less."""
ROOT = 1e-2
"""A cone's own equation is solved to this share of mu, and at the end to rounding."""
LOOSE = 30.0
"""A row with more slack than this is scaled down, or its rounding would swamp the others."""
DRIFT = 30.0
"""The problem is scaled anew if the size of x has changed by this factor."""
UNEVEN = 1e3
"""Entries of x whose natural units differ by less than this share one."""
STIFF = 1e-9
"""A full metric whose eigenvalues have a smaller ratio is used in its eigenbasis."""
LEAST_SOFTNESS = 1e-100
WIDEST_GAP = 200
"""Below that ratio of weights, those that are more binary digits apart are brought this close."""

# Limits on work, which also keep every compiled loop finite.
NEWTON_STEPS = 150
PATIENCE = 15
"""Newton steps in a row that may stall."""
RESMOOTHING = 4
"""After so many such steps, mu is raised again."""
RESCALINGS = 10
STALLED_RESCALINGS = 2
NUDGES = 8
TIE_PASSES = 30
BACKTRACKS = 20
ROOT_STEPS = 300
KRYLOV_STEPS = 300
PATH_STEPS = 400
PATH_RESTARTS = 2
PATH_BACKTRACKS = 6
REDUCTIONS = 3
LINKS = 12
"""How far from x an auxiliary variable is traced."""

# Recovery.
CLARABEL = 1e-10
CLARABEL_CERTIFICATE = 1e-12
CERTIFICATE = 1e-12
"""The backward error that a proof may have, that a set is empty or unbounded."""
RAY_SHARES = (1e-3, 1e-7, 1e-12)
"""Entries of a ray below one of these shares of the largest may be zeros."""

# The interior-point method.
FIRST_ROOM, FIRST_PUSH = 1e3, 1e2
"""The start allows for u and z this much larger than expected. Too small a start is very slow."""
DEPTH = 3.0
"""The start's slacks are this multiple of their rows' terms."""
UNIT_MU = 1e-14
"""Blocks are scaled to have this mu, at which the cones solve their own equations to rounding."""
NEIGHBOURHOOD = 0.4
"""An iterate's s and z are within this factor of a centred pair."""
LAG = 1.5
"""The factor by which mu^2 may fall behind the residuals in one step."""
ODDS_FACTOR = 4.0
"""The odds of a step, the share of the residuals that it removes over the rest, grow this fast."""
LONGEST_ODDS = 300.0
"""The most by which one step divides the residuals."""
PATH_REGULARIZATION = 1e-15
"""The proximal terms, which change no row or column by more than its rounding."""

# Ties.
NULL_WEIGHT = 3e-5
"""For H's null space, beside its least weight. Extrapolating errs by its cube, and eps over it."""
LEAST_NULL_WEIGHT = 1e-9
"""The same beside H's largest weight, below which it would drown in the rounding of a full H."""
SMOOTH = 5e-12
"""The error that extrapolating to a null weight of 0 may make."""
ROUGH = 1e-8
"""The same as a last resort, where the minimisers run along a boundary and noise moves them."""
CONFIRMED = 1e-10
"""How far an extrapolated point may be from the minimiser that Newton's method finds from it."""
SHRINKAGES = (1e-5, 3e-7, 1e-8)
"""Of a set that the minimisers graze. Extrapolating errs by the cube, and more on a thin slice."""
STAGES = (1e-8, 1e-6, 1e-4, 1e-3, 1e-2, 1e-1)
"""The shares of the way to y at which continuation stops."""
GRAZING = (1e-14, 1e-6)
"""A curved block's multiplier in this range is neither zero nor clear."""
BLUR = 1e-6
"""The error in the directions of a face that was read off an extrapolated multiplier."""
CLEAR = 1e-7
"""A multiplier is trusted if the forces cancel to this share of it."""
TANGENT = 1e3
"""Multipliers this large say that the minimisers only touch a cone."""
FACE = 1e-9
"""A slack or a multiplier below this is zero, when a face is read off."""

# Kernels.
FEW_DIGITS = 1e-9
"""A multiplier whose correction is this small starts again from 0, to keep its digits."""
