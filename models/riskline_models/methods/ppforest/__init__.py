"""The projection pursuit forest of Alzubaidi and Al-Shamery (2020)."""

from riskline_models.methods.ppforest.estimator import ProjectionForest
from riskline_models.methods.ppforest.selection import ChiSquareSelector

__all__ = ["ChiSquareSelector", "ProjectionForest"]
