"""Leaks, repeated rows and too few events."""

import numpy as np
import polars as pl
import pytest

from riskline_models.errors import TrainingError
from riskline_models.preparation.cases import prepare
from riskline_models.recipe import Recipe
from riskline_models.tables.reading import read_table
from tests.shared import data_file

ROWS = 1_000
RANDOM = np.random.default_rng(0)
SCORE, NOISE, CHANCE = RANDOM.normal(size=ROWS), RANDOM.normal(size=ROWS), RANDOM.random(ROWS)
EVENT = SCORE > 0.8
TABLE = pl.DataFrame({"x": SCORE + NOISE, "y": EVENT})


def reasons(frame, target="y", **recipe):
    cases = prepare(frame, Recipe(target=target, **recipe))
    assert not {entry["column"] for entry in cases.excluded} & set(cases.schema.names)
    return {entry["column"]: entry["reason"] for entry in cases.excluded}


def groups(frame, **recipe):
    return prepare(frame, Recipe(target="y", **recipe)).groups


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (EVENT, "copy"),
        (np.where(EVENT, "gone", "active"), "copy"),
        (~EVENT ^ (CHANCE < 0.004), "complement"),
        (np.where(CHANCE < 0.3, np.nan, EVENT), "copy"),
        (SCORE, "a cut on it"),
        (np.where(EVENT, np.sign(NOISE) * (2 + CHANCE), CHANCE), "a cut on it"),
        (np.where(EVENT, np.where(NOISE > 0, "moved", "price"), "active"), "each of its levels"),
        (np.where(EVENT, NOISE, np.nan), "filled in for one outcome"),
        (np.where(EVENT & (CHANCE < 0.2), NOISE, np.nan), "filled in for one outcome"),
        (np.where(EVENT, np.nan, NOISE), "filled in for one outcome"),
        (np.where(EVENT & (CHANCE < 0.8), np.nan, NOISE), "empty for one outcome"),
        (np.where(EVENT & (NOISE > -0.5), CHANCE, 0), "usual value"),
    ],
)
def test_a_leak_is_left_out_unless_included(cells, reason):
    frame = TABLE.with_columns(it=pl.Series(cells))
    assert reason in reasons(frame)["it"]
    assert not reasons(frame, include=["it"])


@pytest.mark.parametrize(
    "cells",
    [
        SCORE + NOISE / 5,
        EVENT ^ (CHANCE < 0.1),
        np.where(~EVENT & (CHANCE < 0.015), np.nan, NOISE),
        np.where(~EVENT & (CHANCE < 0.015), NOISE, np.nan),
        np.where(np.where(EVENT, 0.9, 0.1) > CHANCE, NOISE, np.nan),
    ],
)
def test_a_strong_or_sparse_column_is_no_leak(cells):
    assert not reasons(TABLE.with_columns(it=pl.Series(cells)))


def test_real_leaks():
    assert "complement" in reasons(read_table(data_file("msf_450")).frame, "PreTerm")["Full_Term"]
    assert list(reasons(read_table(data_file("MASS_birthwt")).frame, "low")) == ["bwt"]
    births = read_table(data_file("natality2014_100k")).frame.head(20_000)
    assert list(reasons(births.with_columns(y=pl.col("combgest") < 37))) == ["combgest"]


@pytest.mark.parametrize(
    "name", ["ecoli3", "page-blocks0", "pima", "segment0", "vehicle2", "vowel0", "yeast-2_vs_4"]
)
def test_the_keel_sets_lose_no_column(name):
    frame = read_table(data_file(f"keel_{name}")).frame
    assert prepare(frame, Recipe(target="Class")).schema.names == frame.columns[:-1]


def test_columns_with_another_role_and_repeated_columns_are_no_inputs():
    frame = TABLE.with_columns(
        twin="x", old=pl.Series(CHANCE), week=pl.Series(NOISE), site=pl.int_range(ROWS) % 9
    )
    left_out = reasons(frame, baseline_column="old", time_column="week", group_column="site")
    assert list(left_out) == ["twin", "old", "week", "site"]
    assert "repeats the column 'x'" in left_out["twin"]


def test_a_constant_is_optional():
    cases = prepare(TABLE.with_columns(sex=pl.lit("F")), Recipe(target="y"))
    assert cases.schema.fields[1].optional and "never varies" in cases.warnings[0]


@pytest.mark.parametrize("name", ["patient_id", "case_id", "MRN", "CustomerNo"])
def test_rows_with_one_id_share_a_group(name):
    person = np.arange(ROWS) // 5
    frame = TABLE.with_columns(pl.Series(name, person * 3), id=pl.int_range(ROWS))
    assert groups(frame).tolist() == person.tolist()


def test_people_are_told_from_places_under_any_name():
    person = np.arange(ROWS) // 8
    frame = TABLE.with_columns(who=pl.Series([f"n{code}" for code in person]))
    assert groups(frame) is None
    assert groups(frame.with_columns(y=pl.Series(EVENT[person]))).tolist() == person.tolist()


def test_rows_without_an_id_are_not_one_person():
    ids = [f"P{row}" if row % 3 else [None, "NA"][row % 2] for row in range(ROWS)]
    assert groups(TABLE.with_columns(id=pl.Series(ids))) is None


def test_ids_groups_and_copies_are_joined():
    frame = TABLE.with_columns(id=pl.int_range(ROWS), family=pl.int_range(ROWS) // 2)
    moved = frame[0].with_columns(x=pl.lit(0.5), family=pl.lit(1, pl.Int64))
    copied = frame[2].with_columns(id=pl.lit(-1, pl.Int64), family=pl.lit(2, pl.Int64))
    codes = groups(pl.concat([frame, moved, copied]), group_column="family")
    assert np.flatnonzero(codes == codes[0]).tolist() == [0, 1, 2, 3, 4, 5, ROWS, ROWS + 1]


def test_copies_share_a_group_even_with_gaps_and_new_ids():
    frame = TABLE.with_columns(z=pl.Series(np.where(CHANCE < 0.2, np.nan, NOISE)))
    codes = groups(pl.concat([frame, frame]).with_row_index("id"))
    assert codes.tolist() == [*range(ROWS)] * 2


def test_alike_rows_of_a_table_with_few_patterns_are_not_copies():
    assert groups(pl.DataFrame({"a": NOISE > 0, "b": SCORE > 0, "y": CHANCE < 0.3})) is None


def test_look_alikes_do_not_chain_groups_together():
    frame = TABLE.with_columns(site=pl.int_range(ROWS) % 10)
    moved = frame.head(20).with_columns(site=(pl.col("site") + 1) % 10)
    assert len(set(groups(pl.concat([frame, moved]), group_column="site"))) == 10


@pytest.mark.parametrize(("events", "side"), [(7, "with"), (33, "without")])
def test_too_few_events_is_a_refusal_with_the_count_needed(events, side):
    frame = pl.DataFrame({"x": NOISE[:40], "y": np.arange(40) < events})
    with pytest.raises(TrainingError, match=f"{side} the event number 7, and at least 10"):
        prepare(frame, Recipe(target="y"))


def test_forty_rows_with_enough_events_are_accepted():
    frame = pl.DataFrame({"x": NOISE[:40], "y": np.arange(40) < 10})
    assert prepare(frame, Recipe(target="y")).y.sum() == 10


def test_copies_of_an_event_count_once():
    frame = TABLE.with_columns(z=pl.Series(NOISE))
    frame = pl.concat([frame.filter(~pl.col("y")), *[frame.filter("y").head(4)] * 5])
    with pytest.raises(TrainingError, match="different people with the event number 4"):
        prepare(frame, Recipe(target="y"))


def test_too_few_groups_is_a_refusal():
    with pytest.raises(TrainingError, match=r"groups of 'site'.*at least 5"):
        groups(TABLE.with_columns(site=pl.int_range(ROWS) % 2), group_column="site")
