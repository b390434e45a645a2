"""The gate's decisions and the memory of rows behind them, without a server."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.retraining import QUICK, is_promoted
from riskline.training.comparison import Challenger, challenge
from riskline.training.schemas import Gate
from riskline.training.seen import UNKNOWN, RowHasher
from riskline_models.recipe import Recipe
from riskline_models.schema import Field, Schema
from riskline_models.training.pipeline import train
from tests.service.customers import customers

KEY = bytes(range(16))
ROTE = {"method": "ppforest", "params": {"trees": 10}}


def fit(frame, **recipe):
    return train(frame, Recipe(**{"target": "left", **QUICK, **recipe}), n_jobs=1)


@cache
def usual():
    return fit(customers(1_500))


def decide(challenger, champion, rule="if_better", *, known=True, **options):
    hasher = RowHasher(champion.model.schema, KEY)
    seen = hasher.remember(champion.cases.frame) if known else UNKNOWN
    gate = Gate(promote=rule, **options)
    return challenge(gate, Challenger.of(challenger), champion.model, seen, hasher)


def recognised(champion, frame):
    hasher = RowHasher(champion.model.schema, KEY)
    return hasher.recognise(hasher.remember(champion.cases.frame), frame)


@pytest.mark.parametrize("with_ids", [True, False])
def test_a_row_is_recognised_however_it_is_exported_again(with_ids):
    table = customers(1_500).with_columns(bill=pl.int_range(1_500).shuffle(1) * 1.37)
    table = table if with_ids else table.drop("customer")
    champion = fit(table[:1_000])
    again = table.with_columns(
        pl.col("tenure") + 1, pl.col("plan").str.to_uppercase(), pl.col("spend").cast(pl.String)
    ).with_columns(pl.selectors.matches("customer").str.to_lowercase())
    again = again.select(reversed(again.columns)).rename(str.title)
    found = recognised(champion, again)
    assert found[:1_000].all()
    assert found[1_000:].mean() <= (0 if with_ids else 0.1)
    assert not recognised(champion, table[1_000:]).any()


def test_ids_match_as_numbers_or_text_and_rows_match_under_new_ids():
    table = customers(600).with_columns(customer=pl.int_range(600) + 10**9)
    champion = fit(table, id_column="customer")
    others = customers(600, seed=1)
    for ids in (
        table["customer"].cast(pl.Float64),
        table["customer"].cast(pl.String).str.zfill(20),
    ):
        assert recognised(champion, others.with_columns(ids)).all()
    assert recognised(champion, table.with_columns(others["customer"])).all()


def test_hashes_depend_on_the_key_and_never_on_a_release():
    schema = Schema(fields=(Field(name="age", type="number", scale="ratio"),), id_column="id")
    frame = pl.DataFrame({"id": ["A-1"], "age": [61]})
    seen = RowHasher(schema, KEY).remember(frame)
    assert (seen.ids.hex(), seen.views[0].hashes.hex()) == ("4c91218a336f9946", "96b1590d2d5743d4")
    assert not RowHasher(schema, bytes(16)).recognise(seen, frame).any()


def test_only_new_rows_are_compared_and_the_figures_are_scikit_learns():
    new = customers(1_000, seed=1)
    challenger = fit(pl.concat([customers(1_500), new]))
    verdict = decide(challenger, usual())
    found, y = verdict.comparison, new["left"] == "Yes"
    assert (verdict.promote, found["basis"], found["new_rows"]) == (
        False,
        "new_rows",
        found["rows"],
    )
    old = usual().model
    theirs = old.score(old.encoder.encode_frame(new))
    ours = challenger.probabilities[1_500:]
    assert found["rows"] == 1_000
    assert found["auc"]["value"] == pytest.approx(roc_auc_score(y, ours) - roc_auc_score(y, theirs))
    assert decide(challenger, usual(), "if_not_worse").promote


@pytest.mark.parametrize("known", [True, False])
def test_a_champion_is_not_judged_on_rows_that_it_learnt_by_heart(known):
    champion = fit(customers(1_500), **ROTE)
    verdict = decide(usual(), champion, known=known)
    assert (verdict.promote, verdict.comparison["basis"]) == (True, "refit")
    assert not decide(champion, usual(), "if_not_worse", known=known).promote
    assert decide(champion, usual(), "if_not_worse", known=known, margin=0.4).promote


def test_a_change_of_cause_among_the_same_people_is_a_win():
    changed = customers(1_500).with_columns(pl.col("spend").reverse(), 71 - pl.col("tenure"))
    verdict = decide(fit(changed), usual())
    assert (verdict.promote, verdict.comparison["basis"]) == (True, "all_rows")


def test_better_calibration_alone_is_a_win():
    champion = fit(customers(1_500), prevalence=0.05)
    verdict = decide(fit(customers(3_000, seed=1)), champion)
    assert verdict.promote
    assert verdict.comparison["auc"]["low"] < 0 < verdict.comparison["brier_skill"]["low"]


def test_few_challengers_pass_by_luck_and_better_ones_do():
    blind = fit(customers(1_500).with_columns(pl.col("spend").shuffle(0)))
    challengers = [fit(customers(3_000, seed)) for seed in range(1, 6)]
    assert all(is_promoted(one, blind) for one in challengers)
    assert sum(is_promoted(challengers[i - 1], one) for i, one in enumerate(challengers)) <= 1
    for seed in range(3):
        shuffled = customers(1_500, seed).with_columns(pl.col("left").shuffle(seed))
        assert not decide(fit(shuffled), usual(), "if_not_worse").promote


@pytest.mark.parametrize(
    ("change", "recipe", "says"),
    [
        (lambda table: table, {"positive": "No"}, "predicts left = No"),
        (lambda table: table.drop("spend"), {}, "spend must be missing"),
        (lambda table: table.with_columns(pl.col("spend") * 100), {}, "spend must be missing"),
    ],
)
def test_a_challenger_that_answers_another_question_waits(change, recipe, says):
    verdict = decide(fit(change(customers(1_500, seed=1)), **recipe), usual(), "if_not_worse")
    assert not verdict.promote
    assert says in verdict.reason


def test_rows_that_the_champion_refuses_are_counted_and_left_out():
    plan = pl.when(pl.int_range(1_500) < 300).then(pl.lit("gold")).otherwise("plan")
    verdict = decide(fit(customers(1_500, 1).with_columns(plan=plan)), usual(), "if_not_worse")
    found = verdict.comparison
    assert (verdict.promote, found["refused_by_champion"], found["rows"]) == (True, 300, 1_200)


def test_a_refit_on_few_rows_does_not_unseat_a_champion_of_many():
    def wide(rows, seed):
        noise = np.random.default_rng(seed).normal(size=(rows, 40))
        return customers(rows, seed).hstack(pl.from_numpy(noise))

    verdict = decide(fit(wide(400, 1)), fit(wide(4_000, 0)), "if_not_worse", known=False)
    assert not verdict.promote
    assert "4,000 rows" in verdict.reason
