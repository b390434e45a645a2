"""Each field's contribution to a prediction: Shapley values, by one routine for every method."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from riskline_models.encoding import Encoded
from riskline_models.model import Model
from riskline_models.numeric import Floats, Integers, kernel

WALKS = 16
_CHUNK_CELLS = 1 << 19


@dataclass(frozen=True)
class _Plan:
    starts: Floats
    orders: Integers
    offset: Floats
    baseline: float


_plans: WeakKeyDictionary[Model, _Plan] = WeakKeyDictionary()


def explain(model: Model, values: Floats) -> tuple[Floats, float]:
    """Return contributions of shape (rows, fields) for `Encoded.values`, and their baseline."""
    if model not in _plans:
        _plans[model] = _plan(model)
    plan = _plans[model]
    return _walk(model, values, plan.starts, plan.orders) + plan.offset, plan.baseline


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
    rng = np.random.default_rng(0)
    starts = background[np.arange(WALKS) // 2 % len(background)]
    orders = np.array([rng.permutation(background.shape[1]) for _ in range(WALKS)])
    orders[1::2] = orders[::2, ::-1]
    offset = -_walk(model, background, starts, orders).mean(axis=0)
    return _Plan(starts, orders, offset, float(model.log_odds(background).mean()))


def _walk(model: Model, values: Floats, starts: Floats, orders: Integers) -> Floats:
    result = np.zeros(values.shape)
    for row, record in enumerate(values):
        for start, order in zip(starts, orders, strict=True):
            place = np.argsort(order)
            path = np.where(place < np.arange(len(order) + 1)[:, None], record, start)
            result[row] += np.diff(model.log_odds(path))[place]
    return result / len(starts)
