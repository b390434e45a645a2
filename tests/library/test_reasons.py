import itertools
import math
import tracemalloc

import numpy as np
import pytest

from riskline.starters.sources import FOLDER
from riskline_models.bundle import read_bundle
from riskline_models.reasons import describe_reason, explain, reasons_for
from tests.library.known_model import FIELDS, draw_cases, model_of, truth


def tangled(X):
    X = np.nan_to_num(X)
    return X[:, 0] * X[:, 1] + np.tanh(X[:, 2] + X[:, 0] * X[:, 3]) + 2 * X[:, 1]


def rows(count, width, seed):
    return np.random.default_rng(seed).integers(-2, 3, (count, width)) / 2


def exact_shapley(model, record):
    width = len(record)
    result = np.zeros(width)
    for members in itertools.product([False, True], repeat=width):
        worth = model.log_odds(np.where(members, record, model.background)).mean()
        for field, is_member in enumerate(members):
            weight = 1 / (width * math.comb(width - 1, sum(members) - is_member))
            result[field] += weight * worth * (1 if is_member else -1)
    return result


@pytest.mark.parametrize(("width", "background"), [(1, 1), (5, 7), (30, 128), (150, 50)])
def test_additive_effects_are_exact(width, background):
    weights = np.random.default_rng(0).normal(size=width) / width
    model = model_of(lambda X: (np.exp(X) * weights).sum(axis=1), rows(background, width, 1))
    values = np.vstack([rows(5, width, 2), model.background[:1]])
    expected = (np.exp(values) - np.exp(model.background).mean(axis=0)) * weights
    np.testing.assert_allclose(explain(model, values)[0], expected, atol=1e-12)


def test_pairwise_interactions_are_exact_on_a_small_background():
    model = model_of(lambda X: X[:, 0] * X[:, 1] - X[:, 1] * X[:, 3] ** 2, rows(16, 4, 1))
    values = rows(10, 4, 2)
    expected = [exact_shapley(model, record) for record in values]
    np.testing.assert_allclose(explain(model, values)[0], expected, atol=1e-12)


def test_other_interactions_are_close_and_an_unused_field_gets_nothing():
    model, values = model_of(tangled, rows(128, 5, 1)), rows(30, 5, 2)
    expected = np.array([exact_shapley(model, record) for record in values])
    contributions, _ = explain(model, values)
    assert np.std(contributions - expected) < 0.1 * np.std(expected)
    assert not contributions[:, 4].any()


@pytest.mark.parametrize("width", [4, 60, 130])
def test_reasons_add_up_and_repeat_in_any_batch(width):
    model, values = model_of(tangled, rows(100, width, 1)), rows(40, width, 2)
    values[::3, 1] = np.nan
    contributions, baseline = explain(model, values)
    assert baseline == model.log_odds(model.background).mean()
    np.testing.assert_allclose(contributions.sum(1) + baseline, model.log_odds(values), atol=1e-12)
    reloaded = model_of(tangled, model.background.copy())
    alone = np.vstack([explain(reloaded, record[None])[0] for record in values])
    assert np.array_equal(alone, contributions)


def test_memory_stays_small_at_500_fields():
    model = model_of(lambda X: X[:, :9].sum(axis=1), rows(128, 500, 1))
    explain(model, rows(1, 500, 2))
    tracemalloc.start()
    explain(model, rows(40, 500, 2))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10e6


def test_reasons_use_the_records_own_names_and_values():
    model = model_of(truth, np.nan_to_num(draw_cases(64)["values"]), FIELDS)
    records = [
        {"age": 20, "plan": "nonesuch", "visits": 1},
        {"AGE": "95", "plan": "C", "visits": None},
    ]
    encoded = model.encoder.encode_records(records)
    refused, reasons = reasons_for(model, encoded)
    assert refused == []
    assert [(r["field"], r["value"]) for r in reasons] == [
        ("age", 95),
        ("plan", "c"),
        ("visits", None),
    ]
    assert reasons_for(model, encoded, rows=[1, 0], top=2) == [reasons[:2], []]
    assert reasons_for(model, encoded, rows=[]) == []


@pytest.mark.parametrize(
    ("value", "contribution", "words"),
    [
        (1.5, 0.741, "dose = 1.5 is associated with higher risk (+0.74)"),
        (None, -0.2, "dose left empty is associated with lower risk (-0.20)"),
        ("low", 0.001, "dose = low makes almost no difference to this estimate"),
    ],
)
def test_a_reason_in_words(value, contribution, words):
    assert describe_reason({"field": "dose", "value": value, "contribution": contribution}) == words


def test_reasons_of_a_real_model_add_up_and_repeat_where_records_have_gaps():
    model = read_bundle((FOLDER / "cardio.riskline").read_bytes())
    values = model.background[:12].copy()
    values[::2, [field.optional for field in model.schema.fields]] = np.nan
    contributions, baseline = explain(model, values)
    np.testing.assert_allclose(contributions.sum(axis=1) + baseline, model.log_odds(values))
    alone = np.vstack([explain(model, row[None])[0] for row in values])
    np.testing.assert_array_equal(alone, contributions)
