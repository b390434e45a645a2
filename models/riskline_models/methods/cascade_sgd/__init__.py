"""A cascade of SGD classifiers on quadratic polynomials (Izonin and others 2025)."""

from riskline_models.methods.cascade_sgd.classifier import CascadeSgdClassifier

__all__ = ["CascadeSgdClassifier"]
