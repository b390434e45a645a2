"""Fit the joint distribution of the fields, which fills gaps and makes synthetic records."""

import numpy as np
from scipy.special import ndtr, ndtri

from riskline_models.numeric import Floats, Integers
from riskline_models.preparation.levels import FEWEST_PER_LEVEL
from riskline_models.schema import Field, Schema
from riskline_models.scorers.imputation import DRAWS, MOST_LISTED, Joint

_MOST_ROWS = 20_000
_MOST_CELLS = 2_000_000
_MOST_AXES = 600
_LEAST_VARIANCE = 0.01
# Bins are even in normal scores, so that the tails are drawn as finely as the middle.
_BIN_EDGES = ndtr(np.linspace(-2.8, 2.8, 39))


def sample_rows(values: Floats, seed: int) -> Integers:
    """Choose enough rows for a joint distribution: more would cost time and add nothing."""
    size = min(_MOST_ROWS, max(2_000, _MOST_CELLS // values.shape[1]))
    if len(values) <= size:
        return np.arange(len(values))
    return np.sort(np.random.default_rng(seed).choice(len(values), size, replace=False))


def fit_joint(values: Floats, y: Integers | None, schema: Schema, seed: int) -> Joint:
    """With `y`, a field of many levels is drawn from a few that span its range of risk."""
    wanted = sum(min(max(count - 1, 1), MOST_LISTED) for count in schema.code_counts)
    most_listed = MOST_LISTED if wanted <= _MOST_AXES else 2
    tables = [
        _tabulate(cells, y, field, most_listed)
        for cells, field in zip(np.asfortranarray(values).T, schema.fields, strict=True)
    ]
    sizes = [(len(table), table.shape[1] - 2) for table in tables]
    starts = np.cumsum([(0, 0), *sizes], axis=0, dtype=np.int64)
    points = np.zeros((starts[-1, 0], max(table.shape[1] for table in tables)))
    for table, first in zip(tables, starts[:, 0], strict=False):
        points[first : first + len(table), : table.shape[1]] = table
    # A Latin hypercube: every field is taken once in each part of its distribution.
    strata = np.tile((np.arange(DRAWS)[:, None] + 0.5) / DRAWS, len(tables))
    quantiles = np.random.default_rng(seed).permuted(strata, axis=0)
    return Joint(starts, points, _precision(locate(values, starts, points)), quantiles)


def locate(values: Floats, starts: Integers, points: Floats) -> Floats:
    """Return the rows' positions on every axis, with NaN for a gap."""
    positions = np.empty((len(values), starts[-1, 1]), order="F")
    for field, cells in enumerate(np.asfortranarray(values).T):
        (first, first_axis), (last, last_axis) = starts[field : field + 2]
        table = points[first:last]
        for axis in range(last_axis - first_axis):
            positions[:, first_axis + axis] = np.interp(cells, table[:, 0], table[:, 2 + axis])
    return positions


def _tabulate(cells: Floats, y: Integers | None, field: Field, most_listed: int) -> Floats:
    """Return rows of a value, its share and its position; axes have mean 0 and variance 1."""
    is_known = ~np.isnan(cells)
    known = cells[is_known]
    if not known.size:
        return np.array([[field.typical if isinstance(field.typical, float) else 0.0, 1.0, 0.0]])
    if field.type != "level":
        values, shares = _bin(known)
        return np.column_stack([values, shares, _normal_scores(shares)])
    codes, values = known.astype(np.int64), np.arange(field.code_count, dtype=np.float64)
    counts = np.bincount(codes, minlength=field.code_count)
    shares = counts / len(codes)
    if field.scale == "ordinal" or np.count_nonzero(counts) <= 2:
        return np.column_stack([values, shares, _normal_scores(shares)])
    if np.count_nonzero(counts) <= most_listed:
        return np.column_stack([values, shares, _contrasts(shares)])
    rank = shares
    if y is not None:
        events = np.bincount(codes, weights=y[is_known], minlength=field.code_count)
        rank = (events + 20 * y.mean()) / (counts + 20)
    order = np.argsort(rank, kind="stable")
    scores = np.empty(len(order))
    scores[order] = _normal_scores(shares[order])
    if y is not None:
        middles = (np.arange(MOST_LISTED) + 0.5) / MOST_LISTED
        chosen = order[np.searchsorted(np.cumsum(shares[order]), middles)]
        shares = np.bincount(chosen, minlength=len(order)) / MOST_LISTED
    return np.column_stack([values, shares, scores])


def _bin(known: Floats) -> tuple[Floats, Floats]:
    """Return the means and shares of bins. A common value has a bin to itself."""
    values, counts = np.unique(known, return_counts=True)
    through = np.cumsum(counts)
    at_edges = np.searchsorted(through, _BIN_EDGES * len(known))
    common = np.flatnonzero(counts >= max(FEWEST_PER_LEVEL, len(known) / 50))
    firsts, taken = [0], 0
    for first in np.unique(np.concatenate([at_edges + 1, common, common + 1])).tolist():
        before = through[first - 1] if first else 0
        if min(before - taken, len(known) - before) >= FEWEST_PER_LEVEL:
            firsts.append(first)
            taken = before
    sizes = np.add.reduceat(counts, firsts)
    means = np.add.reduceat(values * counts, firsts) / sizes
    lasts = np.array([*firsts[1:], len(values)]) - 1
    return np.clip(means, values[firsts], values[lasts]), sizes / len(known)


def _normal_scores(shares: Floats) -> Floats:
    scores = ndtri(np.clip(np.cumsum(shares) - shares / 2, 1e-4, 1 - 1e-4))
    # A level that these rows lack says nothing, so it stays at the centre.
    scores = np.where(shares > 0, scores - shares @ scores, 0.0)
    return np.asarray(scores / (np.sqrt(shares @ scores**2) or 1.0))


def _contrasts(shares: Floats) -> Floats:
    """Uncorrelated axes, each setting one level against those before it."""
    present = np.flatnonzero(shares)
    axes = np.zeros((len(shares), len(present) - 1))
    for axis, code in enumerate(present[1:]):
        axes[present[: axis + 1], axis] = -1 / shares[:code].sum()
        axes[code, axis] = 1 / shares[code]
    return np.asarray(axes / np.sqrt(shares @ axes**2))


def _precision(positions: Floats) -> Floats:
    """Invert the correlations of pairs, shrunk towards none where few rows have both."""
    is_known = ~np.isnan(positions)
    filled, known = np.where(is_known, positions, 0.0), is_known.astype(np.float32)
    pairs = (known.T @ known).astype(np.float64)
    scale = np.sqrt((filled**2).sum(axis=0) / np.maximum(pairs.diagonal(), 1))
    filled /= np.where(scale > 0, scale, 1.0)
    correlations = filled.T @ filled / (pairs + len(pairs))
    np.fill_diagonal(correlations, 1.0)
    variances, directions = np.linalg.eigh(correlations)
    precision = (directions / np.maximum(variances, _LEAST_VARIANCE)) @ directions.T
    # Rounding hides the last digits, which depend on how many threads did the algebra.
    return np.ascontiguousarray(precision.round(6) + 0.0)
