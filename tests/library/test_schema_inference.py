"""From a table to a schema."""

import json
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from riskline_models.encoding import Encoder
from riskline_models.errors import RecipeError, TrainingError
from riskline_models.preparation.cases import prepare
from riskline_models.preparation.columns import profile
from riskline_models.preparation.target import read_target, resolve_recipe
from riskline_models.recipe import Recipe
from riskline_models.tables.reading import read_table
from tests.shared import TELCO, data_file

ROWS = 600
DAY = date(2024, 6, 30)


def draw(choices, rows=ROWS, seed=1):
    return [choices[i] for i in np.random.default_rng(seed).integers(len(choices), size=rows)]


def table(rows=ROWS, **columns):
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {"x": random.normal(size=rows), **columns, "y": random.integers(2, size=rows)}
    )


def field_of(cells, name="it", **recipe):
    cases = prepare(table(len(cells), **{name: cells}), Recipe(target="y", **recipe))
    return cases.schema.fields[cases.schema.names.index(name)]


def days_before(day, most):
    return [day - timedelta(days=days) for days in draw(range(most))]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("age", draw(range(18, 90)), "number"),
        ("income", np.random.default_rng(0).choice(900_000, ROWS, replace=False), "number"),
        ("paid", draw(range(1_000)), "number"),
        ("visits", draw(["1", "2", "3", "NA", "?"]), "number"),
        ("price", draw([*map(str, range(10)), *["Unknown"] * 15]), "number"),
        ("children", draw(["0", "1", "2", "3+"]), "level"),
        ("code", draw(["01", "02", "10"]), "level"),
        ("zip", draw([10001, 94110, 60601]), "level"),
        ("store_id", draw(range(12)), "level"),
        ("active", draw([True, False]), "level"),
        ("seen", days_before(DAY, 100_000), "date"),
        ("seen", draw(["2024-01-31", "2023-12-01"] * 20 + ["never"]), "date"),
        ("seen", draw([20240131, 20231201]), "date"),
        ("month", draw(["2024-01", "2023-12"]), "date"),
        ("Unnamed: 0", range(ROWS), "identifier"),
        ("n", np.random.default_rng(0).permutation(ROWS), "identifier"),
        ("phone", np.random.default_rng(0).integers(2e9, 9e9, ROWS), "identifier"),
        ("PatientID", draw(range(100)), "identifier"),
        ("case_id", draw(range(100)), "identifier"),
        ("ref", [f"A{row * 7}" for row in range(ROWS)], "identifier"),
        ("note", [f"called about bill number {row % 400}" for row in range(ROWS)], "text"),
        ("tags", [[1]] * ROWS, "text"),
        ("blank", [None] * ROWS, "empty"),
        ("blank", draw(["NA", "?", None]), "empty"),
    ],
)
def test_column_types(name, cells, expected):
    (column,) = profile(pl.DataFrame({name: cells}))
    assert column["type"] == expected
    json.dumps(column, allow_nan=False)
    names = prepare(table(**{name: cells}), Recipe(target="y")).schema.names
    assert (name in names) == (expected in ("number", "level", "date"))


def test_stray_words_are_reported_by_their_row_in_the_file():
    cells = [str(row % 50) for row in range(ROWS)]
    cells[3], cells[41], cells[50] = "refused", "12kg", "NA"
    frame = table(weight=cells).with_columns(y=pl.when(pl.int_range(ROWS) > 0).then("y"))
    assert profile(frame)[1] == {
        "name": "weight",
        "type": "number",
        "gaps": 1,
        "distinct": 50,
        "range": [0, 49],
        "stray_count": 2,
        "strays": [{"row": 4, "word": "refused"}, {"row": 42, "word": "12kg"}],
    }
    cases = prepare(frame, Recipe(target="y"))
    assert "1 row without a target" in cases.warnings[0]
    assert "2 rows (4, 42)" in cases.warnings[1]
    assert cases.rows.tolist() == list(range(1, ROWS))
    assert cases.frame.height == len(cases.y) == len(cases.values)


@pytest.mark.parametrize(
    "levels",
    [
        ("5-9", "10-14", "18-24", "80+"),
        ("<18", "18 to 64", "65 or more"),
        ("Under $5,000", "$5,000-$19,999", "$20,000+"),
        ("0", "1", "2", "3+"),
        ("0-5 years", "6-10 years", "11+ years"),
        ("1-Highest", "2-High", "3-Good"),
        ("Poor", "Fair", "Good", "Very Good", "Excellent"),
        ("None", "Mild", "Severe"),
    ],
)
def test_plain_orders_are_ordinal(levels):
    field = field_of(draw(levels))
    assert (field.scale, field.levels) == ("ordinal", levels)


@pytest.mark.parametrize(
    "levels", [("red", "green", "blue"), ("1-6 months", "1-2 years", "3+ years"), ("F", "N", "T")]
)
def test_other_levels_are_nominal_and_stay_apart(levels):
    field = field_of(draw(levels))
    assert (field.scale, set(field.levels)) == ("nominal", set(levels))


@pytest.mark.parametrize(
    ("spellings", "levels"),
    [
        (["None", "Basic", "Premium"], {"None", "Basic", "Premium"}),
        (["NA", "Europe", "Asia"], {"NA", "Europe", "Asia"}),
        (["NA", "ZA", "GB"], {"NA", "ZA", "GB"}),
        (["NA", "?", "Basic", "Premium"], {"Basic", "Premium"}),
        (["NA", "None", "Yes", "No"], {"Yes", "No"}),
        (["NA", "M", "F"], {"M", "F"}),
    ],
)
def test_gap_words_that_are_levels(spellings, levels):
    assert set(field_of(draw(spellings)).levels) == levels


def test_a_messy_table_gives_the_clean_tables_cases():
    clean = read_table(data_file(TELCO)).frame.head(1_500)
    random = np.random.default_rng(0)
    synonyms = {"Yes": ["Y", "TRUE", "1"], "No": ["n", "false", "0"], "1": ["yes"], "0": ["No"]}

    def respell(cell):
        options = [cell, cell.upper(), f" {cell.lower()} ", *synonyms.get(cell, [])]
        return options[random.integers(len(options))]

    names = [name for name in clean.columns[1:] if clean[name].n_unique() < 5]
    messy = clean.with_columns(
        *(pl.Series(name, list(map(respell, clean[name].cast(pl.String)))) for name in names),
        pl.col("TotalCharges").cast(pl.String).fill_null("?"),
    )
    expected, cases = (prepare(frame, Recipe(target="churn")) for frame in (clean, messy))
    np.testing.assert_array_equal(cases.values, expected.values)
    np.testing.assert_array_equal(cases.y, expected.y)
    assert cases.schema.code_counts == expected.schema.code_counts
    assert cases.recipe.id_column == "customerID"
    np.testing.assert_array_equal(Encoder(cases.schema).encode_frame(clean).values, cases.values)


def test_rare_levels_are_pooled_and_never_named():
    field = field_of([*draw(["nurse", "clerk"], ROWS - 4), *["astronaut"] * 4])
    assert field.open and field.levels == ("clerk", "nurse")
    assert "astronaut" not in field.model_dump_json()


def test_a_level_is_rare_by_people_and_not_by_rows():
    people = np.arange(ROWS) // 10
    frame = table(patient_id=people, job=np.where(people, "clerk", "astronaut"))
    assert prepare(frame, Recipe(target="y")).schema.fields[1].levels == ("clerk",)


def test_five_thousand_levels():
    cells = draw([f"area {code}" for code in range(5_000)], 20_000)
    field = field_of(cells)
    counts = pl.Series("it", cells).value_counts()
    assert field.open and set(field.levels) == set(counts.filter(pl.col("count") >= 5)["it"])


def test_an_unticked_box_may_be_sent_as_no():
    cases = prepare(table(smoker=draw(["Yes", None])), Recipe(target="y"))
    encoded = Encoder(cases.schema).encode_records([{"x": 0, "smoker": False}])
    assert np.isnan(encoded.values[0, 1]) and not encoded.refused[0]


def test_overrides():
    ordinal = field_of(draw([1, 2, 10]), fields={"IT": {"type": "level", "scale": "ordinal"}})
    assert ordinal.levels == ("1", "2", "10")
    declared = field_of(draw(["b", "A"]), fields={"it": {"levels": ["B", "a", "c"], "unit": "u"}})
    assert (declared.levels, declared.open, declared.unit) == (("B", "a", "c"), False, "u")
    assert field_of(list(range(ROWS)), fields={"it": {"type": "number"}}).type == "number"
    assert field_of(draw(["NA", "x"]), fields={"it": {"levels": ["NA", "x"]}}).code_count == 2


def test_values_outside_declared_limits_become_gaps():
    frame = table(age=[999, *draw(range(18, 90), ROWS - 1)])
    cases = prepare(frame, Recipe(target="y", fields={"age": {"maximum": 120}}))
    assert np.isnan(cases.values[0, 1]) and cases.schema.fields[1].high == 89
    assert "outside its declared limits or levels in 1 row (1)" in cases.warnings[0]


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ({"target": "yy"}, "Did you mean 'y'"),
        ({"exclude": ["nothing"]}, "exclude names the column 'nothing'"),
        ({"positive": "maybe"}, "never holds 'maybe'"),
        ({"target": "colour"}, "set positive"),
        ({"target": "x"}, "needs two"),
        ({"id_column": "y"}, "is the target"),
        ({"include": ["x"], "exclude": ["x"]}, "also excludes"),
        ({"fields": {"x": {"minimum": 100}}}, "outside its declared limits"),
        ({"fields": {"colour": {"maximum": 1}}}, "takes no minimum or maximum"),
        ({"fields": {"colour": {"type": "number"}}}, "holds no number"),
        ({"fields": {"colour": {"levels": ["cyan"]}}}, "none of the declared levels"),
        ({"fields": {"colour": {"scale": "ordinal"}}}, "List them in order"),
        ({"as_of": "colour"}, "more than dates"),
        ({"time_column": "colour"}, "dates or numbers"),
    ],
)
def test_a_recipe_that_does_not_fit_says_why(recipe, message):
    with pytest.raises(RecipeError, match=message):
        prepare(table(colour=draw(["red", "green", "blue"])), Recipe(**{"target": "y"} | recipe))


@pytest.mark.parametrize(
    ("cells", "positive", "expected"),
    [
        (["Yes", "no", "TRUE", "NA", None, "unknown"], None, [1, 0, 1, np.nan, np.nan, np.nan]),
        ([True, False, None], None, [1, 0, np.nan]),
        ([1.0, 0.0, np.nan], "yes", [1, 0, np.nan]),
        (["positive", "negative"], None, [1, 0]),
        (["left", "stayed", "new"], "Left", [1, 0, 0]),
        ([1, 2], 2, [0, 1]),
        (["Yes", "No", "Yse", "lost", "No, moved"], "yes", [1, 0, np.nan, np.nan, 0]),
        ([1, 0, 2], 1, [1, 0, 0]),
        (["Stroke", *["None"] * 5], "stroke", [1, 0, 0, 0, 0, 0]),
    ],
)
def test_targets(cells, positive, expected):
    frame = pl.DataFrame({"y": cells})
    recipe = resolve_recipe(frame, Recipe(target="y", positive=positive))
    np.testing.assert_array_equal(read_target(frame["y"], recipe.positive), expected)


def test_several_outcomes_that_count_as_no_event_are_named():
    cases = prepare(
        table(left=draw(["gone", "here", "new"])), Recipe(target="left", positive="gone")
    )
    assert cases.warnings == ["The outcomes 'here', 'new' all count as no event."]


@pytest.mark.parametrize(
    "dtype",
    [
        pl.Int8,
        pl.UInt64,
        pl.Float32,
        pl.Decimal(9, 2),
        pl.Date,
        pl.Datetime("ms", "Asia/Tokyo"),
        pl.Duration,
        pl.Time,
        pl.Categorical,
        pl.Enum(list("0123")),
        pl.Boolean,
    ],
)
def test_typed_columns_encode_as_their_records_do(dtype):
    cells = pl.Series(draw([0, 1, 2, 3, None]))
    is_text = dtype in (pl.Categorical, pl.Enum)
    frame = table(it=(cells.cast(pl.String) if is_text else cells).cast(dtype))
    cases = prepare(frame, Recipe(target="y", as_of=DAY))
    encoded = Encoder(cases.schema).encode_records(frame.to_dicts(), as_of=DAY)
    np.testing.assert_array_equal(encoded.values, cases.values)
    assert np.isnan(cases.values[:, 1]).sum() == cells.null_count()
    json.dumps(profile(frame), allow_nan=False)


def test_a_target_of_one_and_two_is_not_guessed():
    with pytest.raises(RecipeError, match="set positive"):
        resolve_recipe(pl.DataFrame({"y": [1, 2]}), Recipe(target="y"))


def test_a_table_of_text_says_what_is_wrong():
    frame = table(note=[f"a long note number {row}" for row in range(ROWS)]).drop("x")
    with pytest.raises(TrainingError, match=r"No column is left.*'note': It is free text"):
        prepare(frame, Recipe(target="y"))


def test_dates_are_measured_from_each_rows_own_as_of():
    seen = days_before(DAY, 1_000)
    frame = table(born=[day - timedelta(days=9_000 + day.day) for day in seen], seen=seen)
    cases = prepare(frame, Recipe(target="y", as_of="seen"))
    assert cases.schema.names == ["x", "born"] and cases.schema.as_of_column == "seen"
    assert cases.values[:, 1].tolist() == [9_000 + day.day for day in seen]


def test_without_as_of_the_latest_event_is_assumed_and_named():
    joined = [DAY, *days_before(DAY, 1_000)[1:]]
    frame = table(joined=joined, renews=days_before(date(2199, 1, 1), 900))
    frame = frame.with_columns(cancelled=pl.when(y=1).then(DAY + timedelta(days=300)))
    cases = prepare(frame, Recipe(target="y"))
    assert cases.as_of == DAY and cases.recipe.as_of is None
    assert any("2024-06-30" in warning for warning in cases.warnings)


def test_a_guess_of_as_of_is_doubted_unless_dates_run_up_to_it():
    joined, renewals = days_before(DAY, 1_000), days_before(DAY + timedelta(days=365), 365)
    ordinary = prepare(table(joined=joined, renewal_date=renewals), Recipe(target="y"))
    assert (ordinary.as_of, ordinary.doubt) == (max(joined), None)
    for slip in (DAY + timedelta(days=365), date(2204, 6, 30)):
        frame = table(joined=[slip, *joined[1:]])
        assert "Set as_of" in prepare(frame, Recipe(target="y")).doubt
        assert prepare(frame, Recipe(target="y", as_of=DAY)).doubt is None


def test_dates_after_as_of_are_questioned():
    frame = table(called=[DAY + timedelta(days=3), *days_before(DAY, 1_000)[1:]])
    (warning,) = prepare(frame, Recipe(target="y", as_of=DAY)).warnings
    assert "'called' is later than as_of in 1 row (1)" in warning


def test_births_alone_are_measured_from_today():
    cases = prepare(table(dob=days_before(date(2000, 1, 1), 20_000)), Recipe(target="y"))
    assert datetime.now(UTC).date() - cases.as_of <= timedelta(days=1)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.floats(-1e30, 1e30), min_size=1, max_size=30)
    | st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=30)
    | st.lists(st.text("01. aNny-e", max_size=3), min_size=1, max_size=12)
)
def test_a_value_seen_in_training_is_always_accepted(choices):
    frame = table(100, it=draw(choices, 100))
    cases = prepare(frame, Recipe(target="y"))
    assert not Encoder(cases.schema).encode_records(frame.to_dicts()).refused.any()


@pytest.mark.parametrize(
    ("name", "target"),
    [("cell2celltrain", "Churn"), ("framingham", "TenYearCHD"), ("CVD_cleaned", "Heart_Disease")],
)
def test_few_honest_rows_are_refused_after_a_small_training(name, target):
    frame = read_table(data_file(name)).frame
    for seed in range(3):
        rows = frame.sample(min(frame.height, 10_000), shuffle=True, seed=seed)
        schema = prepare(rows[:500], Recipe(target=target)).schema
        assert Encoder(schema).encode_frame(rows[500:]).refused.mean() < 0.002


def test_gap_words_that_a_dataset_keeps_change_no_case(tmp_path):
    frame = table(
        flag=draw([0, 1, None]),
        size=draw([1.5, 2.25, 30.0, None]),
        seen=draw([*days_before(DAY, 1_000), None]),
        patient_id=[row if row % 9 else None for row in range(ROWS)],
    )
    frame.write_csv(tmp_path / "file", null_value="NA")
    typed, kept = (
        prepare(read_table(tmp_path / "file", for_any_model=keep).frame, Recipe(target="y"))
        for keep in (False, True)
    )
    assert typed.schema == kept.schema
    np.testing.assert_array_equal(typed.values, kept.values)
    np.testing.assert_array_equal(typed.groups, kept.groups)
