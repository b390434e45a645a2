"""Majority penalising, minority upsampling and a six-layer network (Deshpande and Ragha 2024)."""

from riskline_models.methods.mpmu_ann.classifier import MpmuAnnClassifier
from riskline_models.methods.mpmu_ann.sampler import MPMU

__all__ = ["MPMU", "MpmuAnnClassifier"]
