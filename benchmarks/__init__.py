"""Run each as ``python -m benchmarks.NAME`` from the top of the repository."""

import os

# Before NumPy is imported, so that every figure is for one thread.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
os.environ["RAYON_NUM_THREADS"] = "1"
