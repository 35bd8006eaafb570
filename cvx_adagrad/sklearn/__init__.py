"""Linear models under convex constraints, for scikit-learn. They need the `sklearn` extra."""

from ._estimators import AdaGradClassifier, AdaGradRegressor

__all__ = ["AdaGradClassifier", "AdaGradRegressor"]
