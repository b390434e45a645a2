"""Choosing a few rows whose mean stands for that of many."""

import numpy as np

from riskline_models.numeric import Floats, Integers


def herd(features: Floats, count: int) -> Integers:
    """Choose, one at a time, the row that brings the chosen rows' mean closest to zero."""
    costs = (features**2).sum(axis=1)
    chosen = np.empty(min(count, len(features)), np.int64)
    for place in range(len(chosen)):
        chosen[place] = costs.round(6).argmin()  # So that the last bit of a sum breaks no tie.
        costs += 2 * (features @ features[chosen[place]])
        costs[chosen[place]] = np.inf
    return chosen
