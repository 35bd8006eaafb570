"""Size limits. docs/limits.md gives the reasons."""

DENSE_METRIC = 4_000  # variables under a metric held as an (n, n) matrix
BASIS_ENTRIES = 60_000_000  # variables times rank, for a full metric held in low-rank form
SPECTRAL_SIDE = 600  # of a semidefinite block; or sqrt(entries) of a matrix in a norm
RECOVERY_SIDE = 80  # of a semidefinite block passed to Clarabel, which factors it densely
NAMED_SOLVER_DIAGONAL = 10_000  # variables in the DPP problem, by metric
NAMED_SOLVER_FULL = 500
DIRECT_WORK = 2e10  # operations up to which matrix-free blocks may be formed explicitly
