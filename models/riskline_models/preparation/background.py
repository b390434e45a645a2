"""Synthetic records that stand in for the training rows inside a bundle."""

import numpy as np

from riskline_models.herding import herd
from riskline_models.numeric import Floats, Mask
from riskline_models.preparation.groups import hash_rows
from riskline_models.preparation.joint import fit_joint, locate, sample_rows
from riskline_models.preparation.levels import FEWEST_PER_LEVEL
from riskline_models.schema import Schema
from riskline_models.scorers.imputation import DRAW

SIZE = 128

_MOST_CANDIDATES = 2_000
_CANDIDATE_CELLS = 200_000
_COMPARED_ROWS = 5_000
_WAVES = 128
_FARTHEST = 4.0


def synthesise(values: Floats, schema: Schema, seed: int) -> Floats:
    """Return records without gaps, ordered so that the first few already resemble the data."""
    random = np.random.default_rng(seed)
    sample = values[sample_rows(values, seed)]
    joint = fit_joint(sample, None, schema, seed)
    width = values.shape[1]
    shape = (min(max(_CANDIDATE_CELLS // width, 4 * SIZE), _MOST_CANDIDATES), width)
    ways = np.full(width, DRAW, np.int64)
    candidates = joint.complete(np.full(shape, np.nan), ways, random.random(shape))
    is_personal = _is_personal(candidates, values)
    if not is_personal.all():
        candidates = candidates[~is_personal]
    real = joint.complete(random.permutation(sample)[:_COMPARED_ROWS], ways, joint.quantiles)
    rows = np.vstack([candidates, real])
    features = _features(rows, locate(rows, joint.starts, joint.points), schema, random)
    features -= features[len(candidates) :].mean(axis=0)
    return np.ascontiguousarray(candidates[herd(features[: len(candidates)], SIZE)])


def _is_personal(candidates: Floats, values: Floats) -> Mask:
    """A row that many share, as in a table of a few yes/no fields, is nobody's in particular."""
    drawn, real = hash_rows(candidates), hash_rows(values)
    hashes, counts = np.unique(real.filter(real.is_in(drawn.implode())), return_counts=True)
    is_real = np.isin(drawn, hashes)
    return is_real if is_real.mean() < 0.05 else np.isin(drawn, hashes[counts < FEWEST_PER_LEVEL])


def _features(
    rows: Floats, positions: Floats, schema: Schema, random: np.random.Generator
) -> Floats:
    """Quantities whose means describe a table: its centre, its spread, and its joint shape."""
    numbers = rows[:, np.equal(schema.code_counts, 0)]
    spread = numbers.std(axis=0)
    numbers = (numbers - numbers.mean(axis=0)) / np.where(spread > 0, spread, 1.0)
    axes = positions.shape[1]
    angles = positions @ random.normal(size=(axes, _WAVES)) * (1.5 / np.sqrt(axes))
    waves = np.cos(angles + random.uniform(0, 2 * np.pi, _WAVES)) * np.sqrt(axes / _WAVES)
    sizes = np.minimum(np.abs(positions), _FARTHEST)
    return np.hstack([positions, numbers, sizes, waves])
