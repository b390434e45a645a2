"""Whether counted records differ from a version's training rows."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from riskline.monitoring.reference import Reference, independent_records, unpack
from riskline.monitoring.tables import Stretch
from riskline_models.evaluation.distribution import OTHER_LEVELS, Histogram
from riskline_models.numeric import Floats, Integers, Mask
from riskline_models.schema import Field

Status = Literal["ok", "drifted", "too_few"]

WINDOW_RECORDS = 500
FEWEST_RECORDS = 50
SIGNIFICANCE = 0.01
SMALLEST_SHIFT = 0.1
_RARE_SHARE = 0.02
_SHARE_FLOOR = 0.001


class FieldDrift(BaseModel):
    field: str
    drifted: bool
    psi: float
    """The population stability index: the size of the shift."""
    p_value: float
    """Corrected for the number of fields."""
    detail: str
    bins: list[str]
    training: list[float]
    live: list[float]


class Shifts(NamedTuple):
    """A row for each period, and a column for each field."""

    independent: Floats
    psi: Floats
    p_values: Floats

    @property
    def drifted(self) -> Mask:
        is_enough = self.independent[:, None] >= FEWEST_RECORDS
        return is_enough & (self.p_values < SIGNIFICANCE) & (self.psi >= SMALLEST_SHIFT)

    def status(self, period: int) -> Status:
        if self.independent[period] < FEWEST_RECORDS or not self.psi.size:
            return "too_few"
        return "drifted" if self.drifted[period].any() else "ok"


def latest_window(stretches: Sequence[Stretch]) -> tuple[Integers, int] | None:
    """Add up the newest stretches until they hold enough records."""
    counts, records = [], 0
    for stretch in stretches:
        counts.append(unpack(stretch.counts))
        if (records := records + stretch.records) >= WINDOW_RECORDS:
            break
    return (np.sum(counts, axis=0), records) if counts else None


def measure_shifts(reference: Reference, counts: Integers, records: Sequence[int]) -> Shifts:
    """`counts` has a row for each period."""
    independent = independent_records(counts, records)
    pairs = list(zip(reference.histograms, reference.places, strict=True))[:-1]
    psi, p_values = np.empty((2, len(counts), len(pairs)))
    for column, (histogram, place) in enumerate(pairs):
        training, live = _shares(histogram, counts[:, place])
        psi[:, column] = stability_index(training, live)
        p_values[:, column] = _g_test(training * histogram["rows"], live * independent[:, None])
    return Shifts(independent, psi, _holm(p_values))


def describe_fields(reference: Reference, counts: Integers, shifts: Shifts) -> list[FieldDrift]:
    """Spell out a single period, drifted fields first and then by the size of the shift."""
    found, drifted = [], shifts.drifted[0]
    fields = zip(reference.schema.fields, reference.histograms, reference.places, strict=False)
    for column, (field, histogram, place) in enumerate(fields):
        training, (live,) = _shares(histogram, counts[None, place])
        bins = _bin_names(field, histogram)
        moved = int(np.where(live > training, _terms(training, live), -1).argmax())
        share = f"{live[moved]:.1%} of records, against {training[moved]:.1%} in training"
        found.append(
            FieldDrift(
                field=field.name,
                drifted=drifted[column].item(),
                psi=shifts.psi[0, column],
                p_value=shifts.p_values[0, column],
                detail=f"{field.name} is {bins[moved]} in {share}",
                bins=bins,
                training=training.round(4).tolist(),
                live=live.round(4).tolist(),
            )
        )
    return sorted(found, key=lambda one: (not one.drifted, -one.psi))


def stability_index(training: Floats, live: Floats) -> Floats:
    return np.asarray(_terms(training, live).sum(axis=-1))


def _terms(training: Floats, live: Floats) -> Floats:
    training, live = np.maximum(training, _SHARE_FLOOR), np.maximum(live, _SHARE_FLOOR)
    return np.asarray((live - training) * np.log(live / training))


def _rare_levels(histogram: Histogram) -> list[int]:
    """Return the levels too rare to test alone. New levels always have their own bin."""
    pairs = enumerate(zip(histogram.get("levels", ()), histogram["shares"], strict=False))
    rare = [code for code, (level, share) in pairs if share < _RARE_SHARE and level != OTHER_LEVELS]
    return rare if len(rare) > 1 else []


def _shares(histogram: Histogram, counts: Integers) -> tuple[Floats, Floats]:
    live = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    both = np.vstack([[*histogram["shares"], histogram["gaps"], 0.0], live])
    if rare := _rare_levels(histogram):
        both = np.column_stack([both[:, rare].sum(axis=1), np.delete(both, rare, axis=1)])
    return both[0], both[1:]


def _bin_names(field: Field, histogram: Histogram) -> list[str]:
    if "levels" in histogram:
        rare = set(_rare_levels(histogram))
        names = ["a rare level"] * bool(rare) + [
            "a new level" if level == OTHER_LEVELS else f'"{level}"'
            for code, level in enumerate(histogram["levels"])
            if code not in rare
        ]
    elif edges := [f"{edge:.6g}" for edge in histogram["edges"]]:
        unit = "days ago" if field.type == "date" else field.unit
        between = (f"{low} to {high}" for low, high in pairwise(edges))
        spans = [f"up to {edges[0]}", *between, f"above {edges[-1]}"]
        names = [f"{span} {unit}".rstrip() for span in spans]
    else:
        names = ["given"]
    refusal = "an unknown level" if field.type == "level" else "out of limits, unreadable"
    return [*names, "empty", f"refused ({refusal} or absent)"]


def _g_test(training: Floats, live: Floats) -> list[float]:
    """Test each row of counts against training's, which are a sample too."""
    table = np.stack(np.broadcast_arrays(training, live))
    bins, sides = table.sum(axis=0), table.sum(axis=2, keepdims=True)
    expected = sides * bins / sides.sum(axis=0)
    ratio = np.divide(table, expected, out=np.ones(table.shape), where=table > 0)
    statistics = 2 * (table * np.log(ratio)).sum(axis=(0, 2))
    return list(map(_chi_squared_tail, statistics.tolist(), ((bins > 0).sum(axis=1) - 1).tolist()))


def _chi_squared_tail(statistic: float, freedom: int) -> float:
    """The finite series for whole degrees of freedom; SciPy would slow the API's start."""
    half, odd = statistic / 2, freedom % 2 / 2
    if freedom < 1 or half <= 0:
        return 1.0
    powers = (step + odd for step in range(freedom // 2))
    terms = (math.exp(power * math.log(half) - half - math.lgamma(power + 1)) for power in powers)
    return min(sum(terms) + (math.erfc(math.sqrt(half)) if odd else 0.0), 1.0)


def _holm(p_values: Floats) -> Floats:
    order = np.argsort(p_values, axis=1)
    scaled = np.take_along_axis(p_values, order, 1) * np.arange(p_values.shape[1], 0, -1)
    adjusted = np.empty_like(p_values)
    np.put_along_axis(adjusted, order, np.minimum(np.maximum.accumulate(scaled, axis=1), 1), 1)
    return adjusted
