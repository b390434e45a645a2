"""Each field's contribution to a prediction: Shapley values, by one routine for every method.

A walk starts at a background row and takes on the record's values one field at a time, crediting
each field with the change in log-odds. Each order is also walked backwards, which shares out
every interaction of two fields exactly. A model's walks are fixed, so reasons repeat.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from riskline_models.encoding import Encoded
from riskline_models.herding import herd
from riskline_models.model import Model
from riskline_models.numeric import Floats, Integers, kernel
from riskline_models.scorers.imputation import Imputing

_NARROW, _WIDE = 40, 100
_STARTS, _WIDE_STARTS = 16, 4
_CANDIDATES, _TRIALS = 128, 16
_CHUNK_CELLS = 1 << 18
_GAPPED_ROWS = 256


@dataclass(frozen=True)
class _Plan:
    starts: Floats
    orders: Integers
    offset: Floats
    baseline: float


_plans: WeakKeyDictionary[Model, _Plan] = WeakKeyDictionary()


def explain(model: Model, values: Floats) -> tuple[Floats, float]:
    """Return contributions of shape (rows, fields) for `Encoded.values`, and their baseline.

    A row's contributions and the baseline, the background's mean, add up to its log-odds.
    """
    if model not in _plans:
        _plans[model] = _plan(model)
    plan = _plans[model]
    values = np.ascontiguousarray(values, dtype=np.float64)
    is_gapped = np.isnan(values).any(axis=1)
    if not (isinstance(model.scorer, Imputing) and is_gapped.any()):
        return _walk(model, values, plan.starts, plan.orders) + plan.offset, plan.baseline
    credit, gapped = np.empty(values.shape), np.flatnonzero(is_gapped)
    credit[~is_gapped], _ = explain(model, values[~is_gapped])
    for rows in np.array_split(gapped, math.ceil(len(gapped) / _GAPPED_ROWS)):
        credit[rows] = _explain_gapped(model, model.scorer, plan, values[rows])
    return credit, plan.baseline


def _explain_gapped(model: Model, scorer: Imputing, plan: _Plan, values: Floats) -> Floats:
    """Give each walk one likely completion, where a score would average 32 at every step."""
    drawn = scorer.draw(values, len(plan.starts))
    credit = _walk(model, drawn, plan.starts, plan.orders, share=1) + plan.offset
    # The score averages probabilities and the walks log-odds; the gaps account for the difference.
    rest, is_gap = model.log_odds(values) - plan.baseline - credit.sum(axis=1), np.isnan(values)
    return np.asarray(credit + is_gap * (rest / is_gap.sum(axis=1))[:, None])


def reasons_for(
    model: Model, encoded: Encoded, rows: Sequence[int] | None = None, top: int | None = None
) -> list[list[dict[str, Any]]]:
    """Return each record's reasons, largest first; a refused record has none."""
    wanted = np.arange(len(encoded.values)) if rows is None else np.asarray(rows, dtype=np.int64)
    accepted = np.flatnonzero(~encoded.refused[wanted])
    contributions, _ = explain(model, encoded.values[wanted[accepted]])
    orders = np.argsort(-np.abs(contributions), axis=1, kind="stable")[:, :top]
    names = model.schema.names
    reasons: list[list[dict[str, Any]]] = [[] for _ in wanted]
    for place, sizes, order in zip(accepted, contributions.tolist(), orders.tolist(), strict=True):
        inputs = encoded.inputs(int(wanted[place]))
        reasons[place] = [
            {"field": names[i], "value": inputs.get(names[i]), "contribution": sizes[i]}
            for i in order
        ]
    return reasons


def describe_reason(reason: dict[str, Any]) -> str:
    """Put a reason into words that claim an association and no cause."""
    value, size = reason["value"], reason["contribution"]
    shown = f"{value:.10g}" if isinstance(value, float) else value
    subject = f"{reason['field']} left empty" if value is None else f"{reason['field']} = {shown}"
    if round(size, 2) == 0:
        return f"{subject} makes almost no difference to this estimate"
    return f"{subject} is associated with {'higher' if size > 0 else 'lower'} risk ({size:+.2f})"


def _plan(model: Model) -> _Plan:
    background = model.background
    rows, width = background.shape
    count = _STARTS if width <= _WIDE else _WIDE_STARTS
    is_narrow = width <= _NARROW
    candidates = max(min(rows, _CANDIDATES), count) if is_narrow else count
    starts = background[np.arange(candidates) % rows, None].repeat(2, axis=1)
    # Unlike Generator's, RandomState's stream is the same in every release of NumPy.
    forwards = np.random.RandomState(0).random_sample((candidates, width)).argsort(axis=1)
    orders = np.stack([forwards, forwards[:, ::-1]], axis=1)
    kept = _most_typical(model, starts, orders, count) if is_narrow else slice(None)
    starts, orders = starts[kept].reshape(-1, width), orders[kept].reshape(-1, width)
    # True Shapley values average zero over the background. What the walks average there is the
    # error of starting from so few rows; taking it off makes every additive effect exact. With
    # many fields, each share of the background takes only its share of the walks.
    parts = 1 if is_narrow else math.gcd(rows, count)
    portions = (np.split(array, parts) for array in (background, starts, orders))
    errors = [_walk(model, *portion) for portion in zip(*portions, strict=True)]
    offset = -np.concatenate(errors).mean(axis=0)
    return _Plan(starts, orders, offset, float(model.log_odds(background).mean()))


def _most_typical(model: Model, starts: Floats, orders: Integers, count: int) -> Integers:
    """Choose the pairs of walks that together credit a few trial records most as all pairs do."""
    trials = model.background[-_TRIALS:]
    credit = np.array([_walk(model, trials, *pair) for pair in zip(starts, orders, strict=True)])
    credit -= credit.mean(axis=1, keepdims=True)  # The offset mends what all records share.
    return herd((credit - credit.mean(axis=0)).reshape(len(credit), -1), count)


def _walk(
    model: Model, values: Floats, starts: Floats, orders: Integers, share: int | None = None
) -> Floats:
    """Return each record's mean credit over the walks, scoring a bounded number at a time.

    A row of `values` is the goal of `share` walks in turn; by default, of all of a record's.
    """
    walks, width = starts.shape
    share = share or walks
    ends = model.log_odds(np.concatenate([starts, values]))
    total, chunk = len(values) * share, max(_CHUNK_CELLS // width**2, 1)
    credit = np.zeros((total // walks, width))
    for first in range(0, total, chunk):
        span = first, min(first + chunk, total)
        steps = _steps(values, starts, orders, share, *span)
        scores = model.log_odds(steps) if len(steps) else np.empty(0)
        _credit(values, starts, orders, share, *span, scores, ends, credit)
    credit /= walks
    return credit


@kernel
def _steps(
    values: Floats, starts: Floats, orders: Integers, share: int, first: int, last: int
) -> Floats:
    """Return the records between the two ends of each walk. An equal field takes no step."""
    walks, width = starts.shape
    steps = np.empty(((last - first) * width, width))
    count = 0
    for job in range(first, last):
        record, walk = values[job // share], job % walks
        previous, begun = starts[walk], count
        for field in orders[walk]:
            if record[field] != starts[walk, field]:
                for column in range(width):
                    steps[count, column] = previous[column]
                previous = steps[count]
                previous[field] = record[field]
                count += 1
        count = max(count - 1, begun)  # The last step reached the record itself.
    return steps[:count]


@kernel
def _credit(
    values: Floats,
    starts: Floats,
    orders: Integers,
    share: int,
    first: int,
    last: int,
    scores: Floats,
    ends: Floats,
    credit: Floats,
) -> None:
    walks = len(starts)
    count = 0
    for job in range(first, last):
        row, goal, walk = job // walks, job // share, job % walks
        before, moved = ends[walk], -1
        for field in orders[walk]:
            if values[goal, field] != starts[walk, field]:
                if moved >= 0:
                    credit[row, moved] += scores[count] - before
                    before = scores[count]
                    count += 1
                moved = field
        if moved >= 0:
            credit[row, moved] += ends[walks + goal] - before
