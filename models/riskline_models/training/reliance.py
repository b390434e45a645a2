"""How much a model leans on each field."""

import numpy as np

from riskline_models.numeric import Floats
from riskline_models.schema import Schema
from riskline_models.scorers.base import Scorer

_FEWEST_ROWS, _MOST_ROWS, _SCORED_ROWS = 100, 2_000, 30_000


def with_reliance(schema: Schema, scorer: Scorer, values: Floats, seed: int) -> Schema:
    """Give each field its share of how far log-odds move when one value is another row's."""
    count = min(max(_SCORED_ROWS // values.shape[1], _FEWEST_ROWS), _MOST_ROWS)
    rows, donors = values[np.random.default_rng(seed).integers(len(values), size=(2, count))]
    before = scorer.log_odds(rows)
    moves = np.empty(rows.shape[1])
    for column in range(rows.shape[1]):
        own = rows[:, column].copy()
        rows[:, column] = donors[:, column]
        # The root mean square does justice to a field that is rarely set but then decisive.
        moves[column] = np.linalg.norm(scorer.log_odds(rows) - before)
        rows[:, column] = own
    shares = moves / moves.sum() if moves.any() else np.full(len(moves), 1 / len(moves))
    fields = zip(schema.fields, shares.tolist(), strict=True)
    weighed = tuple(field.model_copy(update={"reliance": share}) for field, share in fields)
    return schema.model_copy(update={"fields": weighed})
