"""The paper's balancing: NearMiss thins the majority, and SMOTE fills up the minority."""

import numpy as np
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import NearMiss

from riskline_models.errors import TrainingError
from riskline_models.methods.columns import Rows

# NearMiss compares every majority row with every minority row, so it chooses among a sample.
_CANDIDATES_PER_KEPT_ROW = 4
_MOST_CELLS_PER_CLASS = 10_000_000


def balance(rows: Rows, rows_per_class: int, seed: int | None) -> Rows:
    """Return classes of equal size, together no larger than the table."""
    rng = np.random.default_rng(seed)
    counts = np.bincount(rows.y, minlength=2)
    few, many = np.argsort(counts, kind="stable")
    if counts[few] < 2:
        raise TrainingError(
            "SMOTE needs at least 2 rows of each class: add rows, or set rows_per_class to null."
        )
    size = min(rows_per_class, len(rows.y) // 2, _MOST_CELLS_PER_CLASS // rows.width)
    minority = rng.permutation(np.flatnonzero(rows.y == few))[:size]
    majority = rng.permutation(np.flatnonzero(rows.y == many))[: _CANDIDATES_PER_KEPT_ROW * size]
    chosen = np.concatenate([minority, majority])
    X, y = rows.take(chosen), rows.y[chosen]
    near_miss = NearMiss(sampling_strategy={many: size}, n_neighbors=min(3, len(minority)))
    neighbours = min(5, len(minority) - 1)
    smote = SMOTE(sampling_strategy={few: size}, k_neighbors=neighbours, random_state=seed)
    X, y = smote.fit_resample(*near_miss.fit_resample(X, y))
    return Rows(X.__getitem__, y, rows.is_ramp)
