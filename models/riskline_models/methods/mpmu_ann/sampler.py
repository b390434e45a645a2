"""Steps 2 to 5 of the paper: cluster, penalise the majority, duplicate the minority."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans
from sklearn.utils.validation import validate_data
from threadpoolctl import ThreadpoolController

from riskline_models.catalog import resolve_params
from riskline_models.errors import TrainingError
from riskline_models.methods.columns import Rows
from riskline_models.numeric import Floats, Integers, Mask

_CLUSTERING_CELLS = 2_000_000
_THREAD_POOLS = ThreadpoolController()


class MPMU(BaseEstimator):  # type: ignore[misc]
    """A sampler for imbalanced-learn pipelines. The parameters are those of `mpmu_ann`.

    Step 1 applies to every row that is scored, which a sampler never sees, so it goes first:

        make_pipeline(Normalizer(), MPMU(), RandomForestClassifier())

    After fitting, `labels_` is each input row's cluster, and `sample_indices_` the input row behind
    each output row.
    """

    def __init__(
        self,
        *,
        clusters: int | None = None,
        threshold: float = 0.3,
        coefficient: float = 0.7,
        upsampling: float = 1.0,
        random_state: int | None = 0,
    ) -> None:
        self.clusters = clusters
        self.threshold = threshold
        self.coefficient = coefficient
        self.upsampling = upsampling
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self.fit_resample(X, y)
        return self

    def fit_resample(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, NDArray[Any]]:
        params = self.get_params()
        rng = np.random.default_rng(params.pop("random_state"))
        resolve_params("mpmu_ann", "default", params)
        matrix, labels = validate_data(self, X, y, dtype=np.float64)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) != 2:
            raise TrainingError(f"MPMU needs two classes, and the target has {len(classes)}.")
        self.labels_ = cluster(Rows.of(matrix, codes), self.clusters, rng)
        shifts = self.coefficient * row_penalties(self.labels_, codes, self.threshold)
        rows = self.sample_indices_ = upsample(codes, self.upsampling, rng)
        return matrix[rows] - shifts[rows, None], labels[rows]


def cluster(rows: Rows, count: int | None, rng: np.random.Generator) -> Integers:
    """Step 2: return each row's cluster. The more imbalanced the classes, the more clusters."""
    size, step = len(rows.y), _CLUSTERING_CELLS // rows.width + 1
    count = count or max(2, round(10 * abs(1 - 2 * float(rows.y.mean()))))
    sample = rows.take(rng.permutation(size)[:step])
    distinct = len(np.unique((sample * rng.random(rows.width)).sum(axis=1)))
    k_means = KMeans(min(count, distinct), max_iter=30, random_state=rng.integers(2**31))
    # Threads would add their sums in an order that changes from run to run.
    with _THREAD_POOLS.limit(limits=1, user_api="openmp"):
        k_means.fit(sample)
        parts = np.array_split(np.arange(size), -(-size // step))
        return np.concatenate([k_means.predict(rows.take(part)) for part in parts])


def row_penalties(clusters: Integers, y: Integers, threshold: float) -> Floats:
    """Step 3: return how far a majority row's cluster exceeds the table's minority ratio."""
    minority = _minority(y)
    few, many = np.bincount(clusters, minority), np.bincount(clusters, ~minority)
    overall = few.sum() / many.sum()
    ratios = few / np.maximum(many, 1)
    penalties = np.where(ratios >= max(overall, threshold), ratios - overall, 0.0)
    return np.where(minority, 0.0, penalties[clusters])


def upsample(y: Integers, share: float, rng: np.random.Generator) -> Integers:
    """Step 5: return every row, then random minority rows to close this share of the gap."""
    minority = np.flatnonzero(_minority(y))
    extra = round(share * (len(y) - 2 * len(minority)))
    return np.concatenate([np.arange(len(y)), rng.choice(minority, extra)])


def _minority(y: Integers) -> Mask:
    return np.asarray(y == (y.mean() <= 0.5))
