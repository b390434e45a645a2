"""Principal components, their ranking, and the bootstrap search for how many to keep."""

from dataclasses import dataclass

import numpy as np

from riskline_models.catalog.anova_pca import AnovaPCAParameters
from riskline_models.methods.anova_pca.classifiers import (
    Classifier,
    ExactSVM,
    RandomFeatureSVM,
    Tree,
)
from riskline_models.methods.choosing import explained_share, merit, sample_rows
from riskline_models.methods.columns import TrainingColumns
from riskline_models.numeric import Floats, Integers
from riskline_models.scorers.components import Components

_MAX_CELLS = 25_000_000
_BLOCK_ROWS = 50_000
_SEARCH_ROWS_PER_CLASS = 100
# Below this share of the variance a component is rounding error, which scaling would blow up.
_EMPTY = 1e-10


@dataclass(frozen=True)
class Selection:
    step: Components
    classifier: str
    ranked: Integers
    """The components, numbered from 0 by variance, in the order in which they are taken."""
    f_values: Floats
    variance_shares: Floats
    scores: dict[str, dict[int, float]]
    """For each classifier and count of components, the mean over the bootstraps."""


def contenders(settings: AnovaPCAParameters) -> dict[str, Classifier]:
    seed = settings.random_state
    both: dict[str, Classifier] = {
        "tree": Tree(settings.min_leaf, seed),
        "svm": RandomFeatureSVM(settings.C, settings.random_features, seed)
        if settings.random_features
        else ExactSVM(settings.C, seed),
    }
    return {name: both[name] for name in both if settings.classifier in (name, "best")}


def select(
    settings: AnovaPCAParameters, X: Floats, y: Integers, groups: Integers | None
) -> tuple[Selection, Floats]:
    """Return the choice, and the training rows as the chosen components."""
    rng, by_range = np.random.default_rng(settings.random_state), settings.scaling == "range"
    columns = TrainingColumns(
        X,
        y,
        settings.code_counts,
        settings.scales,
        seed=settings.random_state,
        groups=groups,
        scaling="standard" if by_range else "robust",
        scale_indicators=by_range,
    )
    rows = sample_rows(y, _MAX_CELLS // len(columns.step.sources), rng)
    y, groups = y[rows], None if groups is None else groups[rows]
    encoded = columns.take(rows)
    centre = encoded.mean(axis=0)
    encoded -= centre
    axes, variance_shares = _principal_axes(encoded)
    Z = encoded @ axes.T
    explained = explained_share(Z, y)
    f_values = explained / np.maximum(1 - explained, 1e-15) * (len(y) - y.max() - 1) / y.max()
    if by_range:
        origins, factors = Z.min(axis=0), 1 / np.maximum(np.ptp(Z, axis=0), 1e-100)
    else:
        origins, factors = np.zeros(len(axes)), explained**0.25 / np.maximum(Z.std(axis=0), 1e-100)
    if settings.ranking == "anova":
        ranked = np.argsort(-f_values, kind="stable")
        counts = sorted({max(1, tenths * len(axes) // 10) for tenths in range(1, 11)})
    else:
        ranked = np.arange(len(axes))
        counts = [1 + int(np.sum(np.cumsum(variance_shares)[:-1] < settings.variance))]
    scores = _search(settings, ((Z - origins) * factors)[:, ranked], y, groups, counts, rng)
    trials = [(count, name) for count in counts for name in scores]  # A tie goes to the first.
    count, name = max(trials, key=lambda trial: scores[trial[1]].get(trial[0], trial[0]))
    kept = ranked[:count]
    offsets = -(axes @ centre + origins) * factors
    step = Components(columns.step, axes[kept] * factors[kept, None], offsets[kept])
    blocks = (slice(first, first + _BLOCK_ROWS) for first in range(0, len(X), _BLOCK_ROWS))
    chosen = np.vstack([step.project(columns.take(block)) for block in blocks])
    return Selection(step, name, ranked, f_values, variance_shares, scores), chosen


def _principal_axes(centred: Floats) -> tuple[Floats, Floats]:
    """Return the axes by falling variance, and each one's share of it."""
    variances, vectors = np.linalg.eigh(centred.T @ centred)
    shares = variances[::-1] / (variances.sum() or 1)
    count = max(1, int(np.count_nonzero(shares > _EMPTY)))
    axes = np.ascontiguousarray(vectors.T[::-1][:count])
    largest = axes[np.arange(count), np.abs(axes).argmax(axis=1)]
    return axes * np.sign(largest)[:, None], shares[:count]


def _search(
    settings: AnovaPCAParameters,
    Z: Floats,
    y: Integers,
    groups: Integers | None,
    counts: list[int],
    rng: np.random.Generator,
) -> dict[str, dict[int, float]]:
    """Score every count on the same draws. With no usable draw there are no scores."""
    least = _SEARCH_ROWS_PER_CLASS if settings.scoring == "auc" else 1
    rows = sample_rows(y, settings.search_rows, rng, least)
    Z, y = Z[rows], y[rows]
    unit_of = np.unique(rows if groups is None else groups[rows], return_inverse=True)[1]
    units, draws = unit_of.max() + 1, []
    for _ in range(settings.bootstraps):
        picks = rng.integers(units, size=max(1, round(settings.draw_share * units)))
        draw = np.bincount(picks, minlength=units)[unit_of]
        if np.bincount(y, draw).all() and not draw.all():
            draws.append(draw)

    def score(classifier: Classifier, count: int) -> float:
        results = zip(classifier.bootstrap(Z[:, :count], y, draws), draws, strict=True)
        return float(np.mean([merit(s, y[draw == 0], settings.scoring) for s, draw in results]))

    return {
        name: {count: score(classifier, count) for count in counts if draws}
        for name, classifier in contenders(settings).items()
    }
